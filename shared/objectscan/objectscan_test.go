package objectscan

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestWhatIsListed(t *testing.T) {
	apis := discoverytest.Discovery(
		storeclient.APIResource{Version: "v1", Kind: "Event", Plural: "events"},
		storeclient.APIResource{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease", Plural: "leases"},
		storeclient.APIResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Kind: "PolicyReport", Plural: "policyreports"},
	)
	for i, resource := range apis.Resources {
		if resource.Kind != "SubjectAccessReview" {
			apis.Resources[i].Verbs = []string{"list", "delete"}
		}
	}
	const hpa = "horizontalpodautoscalers.autoscaling"
	for _, test := range []struct{ head, resources, want string }{
		{"ClusterPolicy", "kinds: [Pod]", "pods/v1, deployments.apps/v1"},
		{"ClusterPolicy", "kinds: [Secret], namespaces: [a, b]", "secrets in namespace a/v1, secrets in namespace b/v1"},
		{"Policy", "kinds: [Secret, Node]", "secrets in namespace default/v1"},
		{"ClusterPolicy", "kinds: [Secret], operations: [UPDATE, DELETE]", ""},
		{"ClusterPolicy", "kinds: [Pod/exec, Event, PolicyReport, SubjectAccessReview, Unknown]", ""},
		{"ClusterPolicy", "kinds: [Lease]", "leases.coordination.k8s.io/v1"},
		{"ClusterPolicy", "kinds: ['*']", "configmaps/v1, endpoints/v1, namespaces/v1, nodes/v1, pods/v1, secrets/v1, deployments.apps/v1, " + hpa + "/v2"},
		{"ClusterPolicy", "kinds: [HorizontalPodAutoscaler, autoscaling/v1/HorizontalPodAutoscaler]", hpa + "/v1"},
		{"ClusterPolicy", "kinds: [autoscaling/v2/HorizontalPodAutoscaler, autoscaling/v1/HorizontalPodAutoscaler]", hpa + "/v2+v1"},
	} {
		entry := catalogtest.Entries(t, fmt.Sprintf("apiVersion: kyverno.io/v1\nkind: %s\nmetadata: {name: p}\n"+
			"spec: {rules: [{name: r, match: {any: [{resources: {%s}}]}, validate: {deny: {}}}]}", test.head, test.resources))[0]
		if entry.Problem != nil {
			t.Fatal(entry.Problem)
		}
		var got []string
		for _, resource := range Plan([]*policy.Info{entry.Policy.Info()}, discovery.NewIndex(apis), Targets) {
			for _, listing := range resource.Listings {
				got = append(got, strings.Join(append([]string{listing.String() + "/" + resource.Version}, resource.OtherVersions...), "+"))
			}
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", test.head, test.resources, strings.Join(got, ", "), test.want)
		}
	}
}

func TestASecretIsNotQuoted(t *testing.T) {
	secret := &policy.Request{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Object: map[string]any{
		"data": map[string]any{"short": "aHVudA==", "long": "aHVudGVyMgo=", "flag": "bm8=", "lines": "YSZiCmM="},
	}}
	results := []Result{
		{Result: policy.Fail, Message: `no: hunter2, aHVudGVyMgo=, a\u0026b\nc and hunt`, Properties: map[string]string{"seen": "hunter2"}},
		{Result: policy.Error, Message: `cannot parse "hunter"...`},
	}
	Redact(secret, results)
	const want = "no: [redacted], [redacted], [redacted] and [redacted] map[seen:[redacted]] the rule gave an error, whose text is withheld because it may quote a Secret or a key\n"
	if got := fmt.Sprintln(results[0].Message, results[0].Properties, results[1].Message); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnInlineKeyIsNotQuoted(t *testing.T) {
	parent := &policy.Request{Resource: schema.GroupVersionResource{Group: "deploy.razee.io", Resource: "encryptedresources"}, Object: map[string]any{
		"spec": map[string]any{"auth": map[string]any{"privateKey": "QUdFLUtFWQ==", "passphrase": "aHVudGVyMg=="}},
	}}
	results := []Result{{Result: policy.Fail, Message: "no inline QUdFLUtFWQ== with hunter2"}}
	Redact(parent, results)
	if results[0].Message != "no inline [redacted] with [redacted]" {
		t.Errorf("got %s", results[0].Message)
	}
}

func TestSeverityIsOneThatTheAPIsAllow(t *testing.T) {
	for written, want := range map[string]string{"High": "high", "info": "info", "urgent": "", "": ""} {
		if got := Severity(&policy.Info{Annotations: map[string]string{"policies.kyverno.io/severity": written}}); got != want {
			t.Errorf("%q: got %q, want %q", written, got, want)
		}
	}
}
