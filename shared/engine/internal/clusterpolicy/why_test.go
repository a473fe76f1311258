package clusterpolicy_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestAMismatchShowsBothSides(t *testing.T) {
	cluster := enginetest.NewCluster(t, shop)
	cluster.ClusterBound = []string{"view"}
	env := cluster.Env()
	env.Explain = true
	request := enginetest.Create(t, `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}, annotations: {a: b}}}`)
	request.User.Groups = []string{"dev"}
	for filter, want := range map[string]string{
		`resources: {kinds: [Pod], namespaces: [bank, "p*"]}`:                      "namespaces wants [bank, p*], got shop",
		`resources: {kinds: [Pod], annotations: {c: d}}`:                           "annotations wants [c=d], got the keys [a]",
		`resources: {kinds: [Pod], selector: {matchLabels: {app: db, "t*": "*"}}}`: "selector wants [t*=*, app=db], got [app=web]",
		`resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: dev}}}`: "namespaceSelector wants [tier=dev], got [tier=prod]",
		`resources: {kinds: [Pod]}, subjects: [{kind: Group, name: ops}]`:          "subjects wants groups [ops], got users [alice] groups [dev]",
		`resources: {kinds: [Pod]}, roles: ["shop:editor"]`:                        "roles wants [shop:editor], got none",
		`resources: {kinds: [Pod]}, clusterRoles: [admin]`:                         "clusterRoles wants [admin], got [view]",
	} {
		results := enginetest.Set(t, denying(`match: {`+filter+`}`)).Validate(t.Context(), request, env)
		expect(t, filter, results[0].Message, "not selected by match: "+want)
	}
	excluding := denying(`match: {resources: {kinds: [Pod]}}, exclude: {any: [{resources: {names: [db]}}, {resources: {kinds: [Pod], namespaces: ["s*"]}}]}`)
	expect(t, "exclude", enginetest.Set(t, excluding).Validate(t.Context(), request, env)[0].Message, "selected by exclude: any[1] kinds [Pod] and namespaces [s*]")
}

func TestAFailedPatternShowsBothSides(t *testing.T) {
	env := enginetest.NewCluster(t).Env()
	env.Explain = true
	request := enginetest.Create(t, enginetest.Pod(`a/b: 1, containers: [{image: "a:1"}, {image: b}]`))
	for spec, want := range map[string]string{
		`containers: [{=(image): "*:*"}]`: "[{wanted at /spec/containers/1/image/ *:*} {found at /spec/containers/1/image/ b}]",
		`X(a/b): "null"`:                  "[{wanted at /spec/a/b/ <nil>} {found at /spec/a/b/ 1}]",
		`lost: {a: 1}`:                    "[{wanted at /spec/lost/ map[a:1]} {found at /spec/lost/ <nil>}]",
	} {
		results := enginetest.Set(t, enginetest.PodRule(`validate: {pattern: {spec: {`+spec+`}}}`)).Validate(t.Context(), request, env)
		expect(t, spec, fmt.Sprint(results[0].Detail.Values), want)
	}
}
