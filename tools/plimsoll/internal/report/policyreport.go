package report

import (
	"errors"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
)

// clusterReport is the one report that Kyverno's CLI merges all results into.
type clusterReport struct {
	reportHeader
	Results []reportResult     `json:"results"`
	Summary objectscan.Summary `json:"summary"`
}

type reportHeader struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
}

type reportResult struct {
	objectscan.Result
	Resources []admit.Subject  `json:"resources"`
	Timestamp metav1.Timestamp `json:"timestamp"`
}

// PolicyReport writes an OpenReports ClusterReport, as YAML or JSON.
func (a *Applied) PolicyReport(w io.Writer, asJSON bool, now time.Time) error {
	header := reportHeader{"openreports.io/v1alpha1", "ClusterReport", metav1.ObjectMeta{Name: "merged"}}
	if !asJSON {
		list := &yamlList{w: w, key: "results"}
		if err := writeYAML(w, header); err != nil {
			return err
		}
		if err := a.addResults(list, now); err != nil {
			return err
		}
		return errors.Join(list.End(), writeYAML(w, map[string]objectscan.Summary{"summary": a.Totals}))
	}
	listIn := func() (*JSONList, error) {
		return JSONListIn(w, clusterReport{header, []reportResult{}, a.Totals}, 1, "results")
	}
	list, err := listIn()
	if err == nil {
		err = a.addResults(list, now)
	}
	if err != nil {
		return err
	}
	// Only now is the summary known.
	final, err := listIn()
	if err != nil {
		return err
	}
	list.tail = final.tail
	return list.End()
}

func (a *Applied) addResults(list List, now time.Time) error {
	return a.each(func(v *admit.Verdict) error {
		resources := []admit.Subject{v.Subject()}
		for _, result := range v.Results {
			entry := reportResult{Result: objectscan.ResultOf(result), Resources: resources}
			entry.Result.Result = a.outcome(result)
			entry.Timestamp.Seconds = now.Unix()
			if err := list.Add(entry); err != nil {
				return err
			}
		}
		return nil
	})
}
