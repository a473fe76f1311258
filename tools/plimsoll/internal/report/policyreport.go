package report

import (
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
)

// clusterReport is the one report that Kyverno's CLI merges all results into.
type clusterReport struct {
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Metadata   metav1.ObjectMeta  `json:"metadata"`
	Results    []reportResult     `json:"results"`
	Summary    objectscan.Summary `json:"summary"`
}

type reportResult struct {
	objectscan.Result
	Resources []admit.Subject  `json:"resources"`
	Timestamp metav1.Timestamp `json:"timestamp"`
}

// PolicyReport writes an OpenReports ClusterReport, as YAML or JSON.
func (a Applied) PolicyReport(w io.Writer, asJSON bool, now time.Time) error {
	r := clusterReport{APIVersion: "openreports.io/v1alpha1", Kind: "ClusterReport", Results: []reportResult{}, Summary: a.Totals()}
	r.Metadata.Name = "merged"
	for _, v := range a.Verdicts {
		resources := []admit.Subject{v.Subject()}
		for _, result := range v.Results {
			entry := reportResult{Result: objectscan.ResultOf(result), Resources: resources}
			entry.Result.Result = a.outcome(result)
			entry.Timestamp.Seconds = now.Unix()
			r.Results = append(r.Results, entry)
		}
	}
	if asJSON {
		return WriteJSON(w, r)
	}
	return writeYAML(w, r)
}
