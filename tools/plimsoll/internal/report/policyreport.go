package report

import (
	"io"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
)

// clusterReport is the one report that Kyverno's CLI merges all results into.
type clusterReport struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Results []reportResult     `json:"results"`
	Summary objectscan.Summary `json:"summary"`
}

type reportResult struct {
	objectscan.Result
	Resources []reportResource `json:"resources"`
	Timestamp struct {
		Seconds int64 `json:"seconds"`
		Nanos   int   `json:"nanos"`
	} `json:"timestamp"`
}

type reportResource struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// PolicyReport writes an OpenReports ClusterReport, as YAML or JSON.
func (a Applied) PolicyReport(w io.Writer, asJSON bool, now time.Time) error {
	r := clusterReport{APIVersion: "openreports.io/v1alpha1", Kind: "ClusterReport", Results: []reportResult{}, Summary: a.Totals()}
	r.Metadata.Name = "merged"
	for _, v := range a.Verdicts {
		resources := []reportResource{reportResource(v.Subject())}
		for _, result := range v.Results {
			entry := reportResult{Result: objectscan.ResultOf(result), Resources: resources}
			entry.Result.Result = a.outcome(result)
			entry.Timestamp.Seconds = now.Unix()
			r.Results = append(r.Results, entry)
		}
	}
	if asJSON {
		return writeJSON(w, r)
	}
	return writeYAML(w, r)
}
