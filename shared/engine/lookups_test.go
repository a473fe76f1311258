package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// lookingUp is a policy for Pods and Services that loads one context entry, and passes.
func lookingUp(source string) string {
	return enginetest.ClusterPolicy(`validationFailureAction: Enforce, rules: [{name: r, match: {resources: {kinds: [Pod, Service]}}, context: [{name: v, ` + source + `}],
		validate: {deny: {conditions: [{key: "={{ v }}", operator: Equals, value: never}]}}}]`)
}

// evaluating is a policy for Pods that evaluates one expression, and passes.
func evaluating(expression string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]},
		validations: [{expression: "dyn(` + expression + `) != 'never'"}]}}`
}

func globalEntry(source string) string {
	return `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {` + source + `}}`
}

func TestAReadOfWhatThePolicyAdmitsMustBeCurrent(t *testing.T) {
	for name, test := range map[string]struct {
		documents []string
		current   bool
	}{
		"apiCall":                  {[]string{lookingUp(`apiCall: {urlPath: /api/v1/pods}`)}, true},
		"another kind of the rule": {[]string{lookingUp(`apiCall: {urlPath: /api/v1/services}`)}, true},
		"a get of that other kind": {[]string{lookingUp(`apiCall: {urlPath: /api/v1/namespaces/shop/services/a, default: none}`)}, false},
		"an unrelated kind":        {[]string{lookingUp(`apiCall: {urlPath: /api/v1/nodes}`)}, false},
		"resource.List":            {[]string{evaluating(`resource.List('v1', 'pods', 'shop')`)}, true},
		"resource.Get":             {[]string{evaluating(`resource.Get('v1', 'pods', 'shop', 'twin')`)}, true},
		"an entry's resource":      {[]string{evaluating(`globalContext.Get('g')`), globalEntry(`kubernetesResource: {version: v1, resource: pods}`)}, true},
		"an entry's apiCall":       {[]string{lookingUp(`globalReference: {name: g}`), globalEntry(`apiCall: {urlPath: /api/v1/pods}`)}, true},
	} {
		set, request := enginetest.Set(t, test.documents...), enginetest.Create(t, enginetest.Pod(""))
		// The first is a scan. The second request shows that an entry's refreshInterval does not apply.
		for _, request.Arrived = range []time.Time{{}, time.Unix(1, 0), time.Unix(2, 0)} {
			cluster, want := enginetest.NewCluster(t), time.Time{}
			if test.current {
				want = request.Arrived
			}
			results := set.Validate(t.Context(), request, cluster.Env())
			if enginetest.Outcomes(results) != "pass" || len(cluster.Queries) != 1 || !cluster.Queries[0].AsOf.Equal(want) {
				t.Errorf("%s: %s after %+v, want one query as of %v", name, enginetest.Verdicts(results), cluster.Queries, want)
			}
		}
	}
}

func TestADryRunChangesNothing(t *testing.T) {
	const (
		configMaps = "/api/v1/namespaces/shop/configmaps"
		reviews    = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
		proxy      = "/api/v1/namespaces/shop/services/a/proxy/tickets"
		service    = "https://tickets.example/new"
	)
	readOnly := func(document string) string {
		return strings.Replace(document, "{name: p}", `{name: p, annotations: {plimsoll.io/read-only-posts: "true"}}`, 1)
	}
	for name, test := range map[string]struct {
		documents []string
		// dry is empty if nothing may be sent.
		real, dry string
	}{
		"resource.Post":      {[]string{evaluating(`resource.Post('v1', 'configmaps', 'shop', object)`)}, configMaps, configMaps + "?dryRun=All"},
		"apiCall":            {[]string{lookingUp(`apiCall: {method: POST, urlPath: "` + configMaps + `?dryRun="}`)}, configMaps + "?dryRun=", configMaps + "?dryRun=All"},
		"an annotated write": {[]string{readOnly(lookingUp(`apiCall: {method: POST, urlPath: ` + configMaps + `}`))}, configMaps, configMaps + "?dryRun=All"},
		"an access review":   {[]string{lookingUp(`apiCall: {method: POST, urlPath: ` + reviews + `}`)}, reviews, reviews},
		"a proxy":            {[]string{lookingUp(`apiCall: {method: POST, urlPath: ` + proxy + `}`)}, proxy, ""},
		"a service":          {[]string{lookingUp(`apiCall: {method: POST, service: {url: "` + service + `"}, default: never}`)}, service, ""},
		"http.Post":          {[]string{evaluating(`http.Post('` + service + `', object)`)}, service, ""},
		"http.Get":           {[]string{evaluating(`http.Get('` + service + `')`)}, service, service},
		"an annotated query": {[]string{readOnly(evaluating(`http.Post('` + service + `', object)`))}, service, service},
		"an entry's refresh": {[]string{lookingUp(`globalReference: {name: g}`), globalEntry(`apiCall: {method: POST, service: {url: "` + service + `"}}`)}, service, service},
	} {
		for _, mode := range []string{"a request", "a dry run", "an evaluation"} {
			cluster, request, want := enginetest.NewCluster(t), enginetest.Create(t, enginetest.Pod("")), test.dry
			env := cluster.Env()
			cluster.Answer, request.DryRun, env.DryRun = "fine", mode == "a dry run", mode == "an evaluation"
			if mode == "a request" {
				want = test.real
			}
			decision := engine.Decide(request, enginetest.Set(t, test.documents...).Validate(t.Context(), request, env))
			sent := ""
			for _, call := range cluster.Calls {
				sent += call.URL
			}
			// Only a dry run, which the real request follows, is allowed without an answer.
			allowed := want != "" || request.DryRun
			explained := strings.Contains(strings.Join(strings.Fields(decision.Message+strings.Join(decision.Warnings, " ")), " "), policy.ReadOnlyPostsAnnotation)
			if sent != want || decision.Allowed != allowed || explained != (want == "") {
				t.Errorf("%s in %s: sent %q, want %q; the decision is %+v", name, mode, sent, want, decision)
			}
		}
	}
}
