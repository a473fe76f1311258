package webhook

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

func TestVerdictsAndEvents(t *testing.T) {
	const audited = "ValidatingPolicy audit: PolicyViolation: Pod shop/web: fail; not so"
	deny := catalogtest.Validating("deny", "pods, secrets, events", "false")
	audit := catalogtest.Validating("audit", "pods", "false", "validationActions: [Audit, Warn]")
	pass := catalogtest.Validating("pass", "pods", "true")
	for name, test := range map[string]struct {
		policy, review   string
		settings         map[string]string
		denial           string
		warnings, events []string
	}{
		"allowed": {policy: pass, review: reviewOf("CREATE", "Pod", plainPod)},
		"allowed, with success Events": {
			policy: pass, review: reviewOf("CREATE", "Pod", plainPod), settings: map[string]string{"generateSuccessEvents": "true"},
			events: []string{"ValidatingPolicy pass: PolicyApplied: Pod shop/web: pass"},
		},
		"denied": {
			policy: deny, review: reviewOf("CREATE", "Pod", plainPod), denial: "Policy deny failed: not so",
			events: []string{"ValidatingPolicy deny: PolicyViolation: Pod shop/web: fail (blocked); not so"},
		},
		"audited": {
			policy: audit, review: reviewOf("CREATE", "Pod", plainPod), warnings: []string{"Policy audit failed: not so"},
			events: []string{audited, "Pod web: PolicyViolation: policy audit: fail; not so"},
		},
		"dry run":  {policy: deny, review: reviewOf("CREATE", "Pod", plainPod, `"dryRun":true`), denial: "Policy deny failed: not so"},
		"an Event": {policy: deny, review: reviewOf("CREATE", "Event", "{}"), denial: "Policy deny failed: not so"},
		"a Secret": {
			policy: deny, review: reviewOf("CREATE", "Secret", "{}"), denial: "Policy deny failed: not so",
			events: []string{"ValidatingPolicy deny: PolicyViolation: Secret shop/web: fail (blocked)"},
		},
		"an EncryptedResource": {
			policy: catalogtest.Validating("deny", "encryptedresources", "false"), review: reviewOf("CREATE", "EncryptedResource", "{}"), denial: "Policy deny failed: not so",
			events: []string{"ValidatingPolicy deny: PolicyViolation: EncryptedResource shop/web: fail (blocked)"},
		},
		"filtered": {policy: deny, review: reviewOf("CREATE", "Pod", plainPod), settings: map[string]string{"resourceFilters": "[Pod,shop,*]"}},
		"terminating": {
			policy: deny, denial: "Policy deny failed: not so",
			review: reviewOf("UPDATE", "Pod", `{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"}}`, `"dryRun":true`, `"oldObject":`+plainPod),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.policy)
			r.current.Settings = settings.Parse(test.settings)
			got := r.ask("/validate", test.review)
			if got.Allowed != (test.denial == "") || !got.Allowed && got.Status.Message != test.denial || !slices.Equal(got.Warnings, test.warnings) {
				t.Errorf("got %+v", got)
			}
			if diff := cmp.Diff(test.events, r.events); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSubresourcesKnowTheirParentKind(t *testing.T) {
	r := newRig(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce, background: false,
  rules: [{name: r, match: {any: [{resources: {kinds: ["End*ts/status"]}}]}, validate: {allowExistingViolations: false, deny: {}}}]}}`)
	review := strings.Replace(reviewOf("UPDATE", "Endpoints", "{}", `"subResource":"status"`, `"oldObject":{}`), "endpointss", "endpoints", 1)
	if r.ask("/validate", review).Allowed {
		t.Error("the rule did not match")
	}
}

func TestMutation(t *testing.T) {
	const (
		label     = `{"op":"add","path":"/metadata/labels","value":{"seen":"yes"}}`
		scheduler = `{"op":"add","path":"/spec/schedulerName","value":"ours"}`
	)
	pod := func(metadata, spec string) string {
		return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"%s},"spec":{"hostname":"a"%s}}`, metadata, spec)
	}
	held := `"oldObject":` + pod(`,"finalizers":["a/b"]`, "")
	r := newRig(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod]}}]},
  mutate: {patchStrategicMerge: {metadata: {labels: {seen: "yes"}}, spec: {schedulerName: ours}}}}]}}`)

	for name, test := range map[string][2]string{
		"create":                         {reviewOf("CREATE", "Pod", pod("", "")), "[" + label + "," + scheduler + "]"},
		"dry run":                        {reviewOf("CREATE", "Pod", pod("", ""), `"dryRun":true`), "[" + label + "," + scheduler + "]"},
		"second pass":                    {reviewOf("CREATE", "Pod", pod(`,"labels":{"seen":"yes"}`, `,"schedulerName":"ours"`)), ""},
		"delete":                         {reviewOf("DELETE", "Pod", "null", held), ""},
		"finalizer removed":              {reviewOf("UPDATE", "Pod", pod("", ""), held), ""},
		"finalizer removed, annotated":   {reviewOf("UPDATE", "Pod", pod(`,"annotations":{"plimsoll.io/live-reads":"true"}`, ""), held), "[" + label + "]"},
		"finalizer removed, spec edited": {reviewOf("UPDATE", "Pod", pod("", `,"priority":1`), held), "[" + label + "," + scheduler + "]"},
	} {
		got := r.ask("/mutate", test[0])
		if !got.Allowed || string(got.Patch) != test[1] || (got.PatchType == "JSONPatch") != (test[1] != "") {
			t.Errorf("%s: allowed is %v with the patch %s of type %q, want %s", name, got.Allowed, got.Patch, got.PatchType, test[1])
		}
	}
}

func TestPolicyCheck(t *testing.T) {
	asJSON := func(text string) string {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return string(encoded)
	}
	r := newRig(t)
	r.current.Settings = settings.Parse(map[string]string{"resourceFilters": "[*,*,*]"})
	good := asJSON(catalogtest.Validating("p", "pods", "true"))
	broken := asJSON(catalogtest.Validating("p", "pods", "true", "failurePolicy: Maybe"))
	withMetadata := func(more string) string { return strings.Replace(broken, `"name":"p"`, `"name":"p",`+more, 1) }

	got := r.ask(webhookplan.CheckPath, reviewOf("CREATE", "ValidatingPolicy", broken))
	details, _ := json.Marshal(got.Status.Details)
	const want = `{"name":"p","kind":"ValidatingPolicy","causes":[{"reason":"FieldValueNotSupported",` +
		`"message":"Unsupported value: \"Maybe\": supported values: \"Fail\", \"Ignore\"","field":"spec.failurePolicy"}]}`
	if got.Allowed || got.Status.Code != 422 || string(details) != want {
		t.Errorf("got %+v with %s", got, details)
	}

	for name, test := range map[string]struct {
		review  string
		allowed bool
	}{
		"valid":     {reviewOf("CREATE", "ValidatingPolicy", good), true},
		"broken":    {reviewOf("UPDATE", "ValidatingPolicy", broken, `"oldObject":`+good), false},
		"labelled":  {reviewOf("UPDATE", "ValidatingPolicy", withMetadata(`"labels":{"a":"b"}`), `"oldObject":`+broken), true},
		"annotated": {reviewOf("UPDATE", "ValidatingPolicy", withMetadata(`"annotations":{"plimsoll.io/live-reads":"true"}`), `"oldObject":`+broken), false},
		"deleted":   {reviewOf("DELETE", "ValidatingPolicy", "null", `"oldObject":`+broken), true},
	} {
		if got := r.ask(webhookplan.CheckPath, test.review); got.Allowed != test.allowed {
			t.Errorf("%s: got %+v", name, got)
		}
	}

	for namespace, want := range map[string][]string{
		"trusted": {`no ValidatingPolicy is named "p"`},
		"shop":    {`this PolicyException has no effect: namespace "shop" is not in admission's --exception-namespaces`},
	} {
		exception := asJSON(`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: ` + namespace + `},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: p}], matchConditions: [{name: c, expression: "true"}]}}`)
		if got := r.ask(webhookplan.CheckPath, reviewOf("CREATE", "PolicyException", exception)); !got.Allowed || !slices.Equal(got.Warnings, want) {
			t.Errorf("an exception in %s: got %+v", namespace, got)
		}
	}
}
