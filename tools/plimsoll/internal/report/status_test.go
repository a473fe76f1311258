package report_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

func TestStatusShowsWhatIsDegraded(t *testing.T) {
	status := report.Status{GetStatusResponse: &policyv1.GetStatusResponse{}}
	if err := protojson.Unmarshal([]byte(`{"version": "v1", "snapshot": {"revision": "ab"}, "stores": [{
		"address": "a:1", "sourceAge": "1s", "watches": 2, "bytes": 3145728, "services": [
			{"name": "admission", "address": "b:2", "snapshotAge": "2s", "subscriptions": [
				{"resource": "configmaps", "namespace": "shop", "names": ["x"], "nameCount": 3, "state": "ready", "age": "2s", "objects": 3, "bytes": 2048,
					"causes": ["P a", "P b", "P c", "P d"]},
				{"group": "apps", "resource": "deployments", "state": "forbidden", "message": "may not list", "causes": ["P e"]}]},
			{"name": "cleanup", "snapshotAge": "90s"}]}]}`), status); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	p := terminal.NewPrinter(&text, false)
	status.Text(p)
	const want = `admission v1, policies: revision ab

SERVICE    ADDRESS  AGE    OBJECTS  BYTES    STATE
store      a:1      1.0s            3.0 MiB  watches: 2
admission  b:2      2.0s   3        2.0 KiB  subscriptions: 2, degraded: 1
cleanup             1m30s                    has left this store

admission b:2
  RESOURCE          SELECTION             STATE      OBJECTS  BYTES    CAUSE
  configmaps        x and 2 more in shop  ready      3        2.0 KiB  P a, P b, P c and 1 more
  deployments.apps  all                   forbidden  0        0 B      P e
  deployments.apps: may not list
`
	if err := p.Flush(); err != nil || text.String() != want {
		t.Errorf("%v\n%s", err, cmp.Diff(want, text.String()))
	}
	admission := status.GetStores()[0].GetServices()[0]
	degraded := status.Healthy()
	admission.Subscriptions = admission.GetSubscriptions()[:1]
	if degraded || !status.Healthy() {
		t.Errorf("healthy with the forbidden subscription: %t; without it: %t", degraded, status.Healthy())
	}
}

func TestStatusShowsTheImageVerifier(t *testing.T) {
	for problem, want := range map[string]string{"": "image-verifier v:1 reachable", "it is away": "image-verifier v:1 it is away"} {
		status := report.Status{GetStatusResponse: &policyv1.GetStatusResponse{
			Snapshot: &policyv1.Snapshot{}, ImageVerifier: &policyv1.ImageVerifierStatus{Address: "v:1", Error: problem},
			Stores: []*policyv1.StoreStatus{{SourceAge: durationpb.New(0)}},
		}}
		var text strings.Builder
		p := terminal.NewPrinter(&text, false)
		status.Text(p)
		if err := p.Flush(); err != nil || !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) || status.Healthy() != (problem == "") {
			t.Errorf("%v; healthy: %t\n%s", err, status.Healthy(), text.String())
		}
	}
}
