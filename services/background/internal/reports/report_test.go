package reports

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAHugeReportKeepsItsFailuresAndItsSummary(t *testing.T) {
	results := make([]objectscan.Result, 1000)
	for i := range results {
		results[i] = objectscan.Result{Policy: fmt.Sprint(i), Result: policy.Pass, Message: strings.Repeat("€", 10_000)}
	}
	results[999].Result = policy.Fail
	report, err := New(kube.ObjectRef{APIVersion: "v1", Kind: "Node", Name: "a", UID: "1"}, results)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := report.Encode(WGPolicy(), time.Now())
	var got struct {
		Metadata metav1.ObjectMeta
		Summary  objectscan.Summary
		Results  []objectscan.Result
	}
	if err != nil || json.Unmarshal(encoded, &got) != nil {
		t.Fatalf("%v: %.200s", err, encoded)
	}
	last := got.Results[len(got.Results)-1]
	if len(encoded) > maxResultsBytes+4096 || last.Result != policy.Fail || !strings.HasSuffix(last.Message, "€...") ||
		got.Summary != (objectscan.Summary{Pass: 999, Fail: 1}) || got.Metadata.Annotations[omittedAnnotation] != fmt.Sprint(1000-len(got.Results)) {
		t.Errorf("%d bytes and %d results, the last a %s; %s; %v", len(encoded), len(got.Results), last.Result, got.Summary, got.Metadata.Annotations)
	}
}

func TestRead(t *testing.T) {
	const (
		owner   = `"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "uid": "1"}]`
		digest  = `"annotations": {"plimsoll.io/digest": "ff"}`
		managed = `"managedFields": [{"manager": %q, "fieldsV1": {"f:results": {}}}, {"manager": "plimsoll-background", "fieldsV1": {"f:scope": {}}}]`
	)
	for metadata, want := range map[string]string{
		owner + "," + digest + "," + fmt.Sprintf(managed, Manager):        "Deployment.apps 255",
		owner + "," + digest + "," + fmt.Sprintf(managed, "kubectl-edit"): "Deployment.apps 1",
		owner:                                   "Deployment.apps 1",
		digest:                                  " 1",
		strings.Replace(owner, `"1"`, `"2"`, 1): "someone else's",
	} {
		stored, err := Read([]byte(`{"metadata": {"name": "1", "labels": {"app.kubernetes.io/managed-by": "kyverno"}, ` + metadata + `}}`))
		got := "someone else's"
		if stored != nil {
			got = fmt.Sprintf("%s %d", stored.Subject, stored.Digest)
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q (%v), want %q", metadata, got, err, want)
		}
	}
}
