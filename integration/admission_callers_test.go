package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestOnlyTheAPIServerGetsLookupsAndEvents(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: teams, namespace: `+r.namespace+`}, data: {private: canary}}`)
	r.enforce(t, strings.Replace(admissionDenies("quotes", "Pod", "context: [{name: teams, configMap: {name: teams, namespace: "+r.namespace+"}}]",
		`preconditions: {all: [{key: "{{ teams.data.private }}", operator: NotEquals, value: ""}]}`), "refused by quotes", `"ask {{ teams.data.private }}"`, 1))
	r.expectKubectl(t, "ask canary", admissionJSON(t, admissionPod("p")), "create", "--dry-run=server", "--namespace="+r.namespace, "--filename=-")

	review := fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", "operation": "CREATE", "namespace": %q,
		"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"}, "object": %s}}`, r.namespace, admissionJSON(t, admissionPod("p")))
	urls := strings.Fields(r.MustKubectl(t, "", "get", admissionWebhooks, "--output=jsonpath={.webhooks[*].clientConfig.url}"))
	check, registered := urls[0], urls[slices.IndexFunc(urls, func(url string) bool { return strings.Contains(url, "/validate") })]
	post := func(url, body string) string {
		_, reply, err := admissionFolder{Service: r.admission, client: env.HTTPClient(t)}.post(t, strings.TrimPrefix(url, r.admission.URL()), body)
		harness.Check(t, err)
		// A denial's message is folded into lines.
		return strings.Join(strings.Fields(strings.ReplaceAll(reply, `\n`, " ")), " ")
	}
	for url, want := range map[string]string{
		"/validate":                  "this caller did not use a registered path",
		"/validate/key-made-up/fail": "this caller did not use a registered path",
		strings.Replace(check, "/check", "/validate", 1): "this caller did not use a registered path",
		"/check": "only the API server may call this route",
	} {
		if got := post(url, review); !strings.Contains(got, want) || strings.Contains(got, "canary") {
			t.Errorf("%s answered %s", url, got)
		}
	}

	// Events are written in order, so any for the reviews above would come before this one.
	post(registered, strings.Replace(review, `"name":"p"`, `"name":"last"`, 1))
	harness.Eventually(t, "the one Event", func() error {
		events := r.MustKubectl(t, "", "get", "events", "--all-namespaces", "--field-selector=involvedObject.name=quotes", `--output=jsonpath={range .items[*]}{.message}{"\n"}{end}`)
		if want := "Pod " + r.namespace + "/last: [deny] fail (blocked); ask canary"; strings.TrimSpace(events) != want {
			return fmt.Errorf("the Events are %q", events)
		}
		return nil
	})
}
