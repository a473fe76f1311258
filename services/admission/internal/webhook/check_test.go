package webhook

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

func yamlToJSON(t *testing.T, text string) string {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// outcomeOf is "allowed", or the message of a refusal.
func outcomeOf(got answer) string {
	if got.Allowed {
		return "allowed"
	}
	return got.Status.Message
}

type noRights struct{}

func (noRights) May(context.Context, authorcheck.User, string, kube.Ref) (bool, error) {
	return false, nil
}

func TestLooseningAndLeavingAPolicy(t *testing.T) {
	const (
		pods      = "match: {resources: {kinds: [Pod]}}"
		verifies  = "{name: signed, " + pods + ", verifyImages: [{imageReferences: ['*'], key: /a/file}]}"
		misspelt  = "{name: typo, " + pods + ", validate: {patern: {}}}"
		validates = "{name: denies, " + pods + ", validate: {deny: {}}}"
		generates = "{name: makes, " + pods + ", generate: {apiVersion: v1, kind: Secret, namespace: shop, name: a, data: {}}}"
		enforce   = "validationFailureAction: Enforce"
		ignored   = "labels: {plimsoll.io/ignore: 'true'}"
		mayNot    = "may not create secrets"
	)
	policyOf := func(metadata, spec string, rules ...string) string {
		return yamlToJSON(t, fmt.Sprintf("{apiVersion: kyverno.io/v1, kind: ClusterPolicy, spec: {rules: [%s], %s}, metadata: {name: p, %s}}", strings.Join(rules, ", "), spec, metadata))
	}
	broken, mixed := policyOf("", enforce, verifies), policyOf("", enforce, validates, generates)
	r := newRig(t)
	r.config.Cluster = noRights{}
	for name, c := range map[string]struct{ old, next, want string }{
		"Audit":                   {broken, policyOf("", "validationFailureAction: Audit", verifies), "allowed"},
		"Ignore":                  {broken, policyOf("", enforce+", failurePolicy: Ignore", verifies), "allowed"},
		"admission off":           {broken, policyOf("", enforce+", admission: false", verifies), "allowed"},
		"one of two broken rules": {policyOf("", enforce, misspelt, verifies), broken, "allowed"},
		"a namespace excluded":    {broken, policyOf("", enforce, strings.Replace(verifies, pods, pods+", exclude: {any: [{resources: {namespaces: [a]}}]}", 1)), "allowed"},
		"a selector":              {broken, policyOf("", enforce, strings.Replace(verifies, "[Pod]", "[Pod], selector: {matchLabels: {a: b}}", 1)), "allowed"},
		"a match condition":       {broken, policyOf("", enforce+", webhookConfiguration: {matchConditions: [{name: a, expression: 'false'}]}", verifies), "allowed"},
		"images left out":         {broken, policyOf("", enforce, strings.Replace(verifies, "['*']", "['*'], skipImageReferences: [a]", 1)), "allowed"},
		"another kind":            {broken, policyOf("", enforce, strings.Replace(verifies, "[Pod]", "[Pod, Service]", 1)), "is invalid"},
		"a broken exclusion":      {broken, policyOf("", enforce, strings.Replace(verifies, pods, pods+", exclude: {any: [{resources: {namespace: [a]}}]}", 1)), "is invalid"},
		"another broken rule":     {broken, policyOf("", enforce, verifies, misspelt), "is invalid"},
		"back to Enforce":         {policyOf("", "", verifies), broken, "is invalid"},
		"broken under Audit":      {policyOf("", enforce, validates), policyOf("", "", validates, misspelt), "is invalid"},

		"Audit without the rights":        {mixed, policyOf("", "", validates, generates), "allowed"},
		"Audit with another target":       {mixed, policyOf("", "", validates, strings.Replace(generates, "name: a", "name: b", 1)), mayNot},
		"a repair that starts generating": {policyOf("", "", verifies, generates), policyOf("", "", generates), mayNot},
		"released from a hold":            {policyOf("annotations: {plimsoll.io/held: a}", "", generates), policyOf("", "", generates), mayNot},

		"left to another engine":  {broken, policyOf(ignored, enforce, verifies, misspelt), "allowed"},
		"taken back while broken": {policyOf(ignored, enforce, verifies), broken, "is invalid"},
		"taken back under Audit":  {policyOf(ignored, enforce, verifies), policyOf("", "", verifies), "is invalid"},
		"taken back as it is":     {policyOf(ignored, "", generates), policyOf("", "", generates), mayNot},
	} {
		got := outcomeOf(r.ask(webhookplan.CheckPath, reviewOf("UPDATE", "ClusterPolicy", c.next, `"oldObject":`+c.old)))
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestANewBadSettingIsRefused(t *testing.T) {
	r := newRig(t)
	r.current.Settings = &settings.Settings{ConfigMap: kube.ObjectRef{Namespace: "shop", Name: "web"}}
	for _, c := range []struct{ old, next, want string }{
		{`{}`, `{"resourceFilters":"[Pod"}`, `invalid settings: resourceFilters: expected [kind,namespace,name] at "[Pod"`},
		{`{"resourceFilters":"[Pod"}`, `{"resourceFilters":"[Pod","excludeGroups":"a"}`, "allowed"},
		{`{}`, `{"newKey":"1","maxContextSize":"1"}`, "allowed"},
	} {
		got := r.ask(webhookplan.CheckPath, reviewOf("UPDATE", "ConfigMap", `{"data":`+c.next+`}`, `"oldObject":{"data":`+c.old+`}`))
		if outcomeOf(got) != c.want || got.Allowed && len(got.Warnings) == 0 {
			t.Errorf("%s: got %q with warnings %q", c.next, outcomeOf(got), got.Warnings)
		}
	}
}

func TestTheDefaultFiltersProtectOnlyControllers(t *testing.T) {
	const controller, tenant = `{"username":"system:kube-controller-manager"}`, `{"username":"ann"}`
	denies := func(kind string) string {
		return "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec: {validationFailureAction: Enforce, rules: [{name: r, match: {resources: {kinds: ['" + kind + "']}}, validate: {deny: {}}}]}"
	}
	const (
		replicaSet = `"namespace":"shop","kind":{"group":"apps","version":"v1","kind":"ReplicaSet"},"resource":{"group":"apps","version":"v1","resource":"replicasets"}`
		binding    = `"namespace":"shop","kind":{"version":"v1","kind":"Binding"},"resource":{"version":"v1","resource":"pods"},"subResource":"binding"`
		public     = `"namespace":"kube-public","kind":{"version":"v1","kind":"ConfigMap"},"resource":{"version":"v1","resource":"configmaps"}`
		pod        = `"namespace":"shop","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"}`
	)
	for _, c := range []struct {
		kind, request, user string
		hidden              bool
	}{
		{"Pod", replicaSet, controller, true},
		{"*", replicaSet, controller, true},
		{"ReplicaSet", replicaSet, controller, false},
		{"Pod", replicaSet, tenant, false},
		{"Pod", pod, controller, false},
		{"Pod/*", binding, tenant, true},
		{"Pod/binding", binding, tenant, false},
		{"ConfigMap", public, controller, true},
		{"ConfigMap", public, tenant, false},
	} {
		r := newRig(t, denies(c.kind))
		review := `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE","name":"web",` +
			`"object":{"spec":{"template":{}}},"userInfo":` + c.user + `,` + c.request + `}}`
		if got := r.ask("/validate", review); got.Allowed != c.hidden {
			t.Errorf("a rule for %s, %s and %s: got %s", c.kind, c.user, c.request, outcomeOf(got))
		}
		r.current.Settings = settings.Parse(map[string]string{"resourceFilters": ""})
		if r.ask("/validate", review).Allowed {
			t.Errorf("a rule for %s and %s: allowed although resourceFilters is set", c.kind, c.request)
		}
	}
}
