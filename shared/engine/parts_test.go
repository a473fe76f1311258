package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	addsLabel    = `patchStrategicMerge: {metadata: {labels: {tier: a}}}`
	addsSidecar  = `patchesJson6902: '[{op: add, path: /spec/containers/-, value: {name: sidecar, image: r/sidecar}}]'`
	extendsLabel = `patchStrategicMerge: {metadata: {labels: {tier: "{{ request.object.metadata.labels.tier }}b"}}}`
	prefixes     = `foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "p/{{ element.image }}"}]}}}]`
	setsRegistry = `foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "r/{{ element.name }}"}]}}}]`
	mirrors      = `foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "r/{{ trim_prefix(element.image, 'r/') }}"}]}}}]`
)

func mutating(name, mutate string, spec ...string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s}, spec: {
		rules: [{name: r, match: {resources: {kinds: [Pod]}}, mutate: {%s}}], %s}}`, name, mutate, append(spec, "background: false")[0])
}

func TestWhatASecondRunCouldDo(t *testing.T) {
	for mutate, want := range map[string]policy.Reinvocation{
		addsLabel: policy.Idempotent, setsRegistry: policy.Idempotent,
		`patchStrategicMerge: {metadata: {labels: {by: "{{ request.userInfo.username }}", copy: "{{ request.object.metadata.labels.app }}"}}}`: policy.Idempotent,
		`patchesJson6902: '[{op: add, path: /spec/hostPID, value: false}]'`:                                                                    policy.Idempotent,

		addsSidecar: policy.Cumulative, extendsLabel: policy.Cumulative, prefixes: policy.Cumulative, mirrors: policy.Cumulative,
		`patchStrategicMerge: {metadata: {labels: {tier: "{{ @ }}b"}}}`:                   policy.Cumulative,
		`patchStrategicMerge: {spec: {containers: [{name: "{{ random('[a-z]{4}') }}"}]}}`: policy.Cumulative,

		`patchesJson6902: '[{op: remove, path: /spec/tolerations/0}]'`: policy.ReinvokeNever,
	} {
		if got := enginetest.Compile(t, mutating("p", mutate)).Info().Reinvocation; got != want {
			t.Errorf("%s: got %d, want %d", mutate, got, want)
		}
	}
	if got := enginetest.Compile(t, mutating("p", addsLabel, "applyRules: One")).Info().Reinvocation; got != policy.ReinvokeNever {
		t.Errorf("applyRules: One: got %d", got)
	}
}

func TestATopUpReachesWhatWasAddedAndRepeatsNothing(t *testing.T) {
	const app, sidecar = `{name: app, image: r/app}`, `{name: sidecar, image: r/sidecar}`
	pod := func(tier, containers string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {tier: ` + tier + `}}, spec: {containers: [` + containers + `]}}`
	}
	for name, c := range map[string]struct {
		mutations    []string
		object, want string
	}{
		"an append":                {[]string{addsSidecar}, pod("a", app+","+sidecar), pod("a", app+","+sidecar)},
		"a prefix":                 {[]string{prefixes}, pod("a", `{name: app, image: p/app}`), pod("a", `{name: app, image: p/app}`)},
		"what a later rule edited": {[]string{addsLabel, extendsLabel}, pod("ab", app), pod("ab", app)},
		"an injected container": {
			[]string{mirrors, addsSidecar},
			pod("a", app+","+sidecar+`, {name: proxy, image: proxy}`), pod("a", app+","+sidecar+`, {name: proxy, image: r/proxy}`),
		},
	} {
		var documents []string
		for i, mutate := range c.mutations {
			documents = append(documents, mutating(fmt.Sprint("p", i), mutate))
		}
		got, results := enginetest.Set(t, documents...).MutateParts(t.Context(), enginetest.Create(t, c.object), &policy.Env{}, func(*policy.Info) engine.Part { return engine.TopUp })
		if diff := cmp.Diff(enginetest.Value(t, c.want), any(got)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if c.object == c.want && len(results) > 0 {
			t.Errorf("%s: reported %s again", name, enginetest.Outcomes(results))
		}
	}
}

type countedPosts struct{ sent *int }

func (c countedPosts) Send(context.Context, policy.HTTPCall) (policy.HTTPAnswer, error) {
	*c.sent++
	return policy.HTTPAnswer{Status: 200, Body: "r/sidecar"}, nil
}

func TestATopUpLeavesTheFirstResultAsItIs(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop%s}, spec: {tolerations: [%s], containers: [%s]}}`
	const marked, forged = `, annotations: {plimsoll.io/mutated-once: ClusterPolicy/p}`, `, annotations: {a: b, plimsoll.io/mutated-once: ClusterPolicy/p}`
	const app = "{name: app, image: r/team/app}"
	for name, c := range map[string]struct {
		mutate, sent, want string
		posts              int
	}{
		"a rule that settles after two runs": {
			mutate: strings.Replace(prefixes, "p/{{ element.image }}", "{{ regex_replace_all('^[^/]+/', element.image, '') }}", 1),
			sent:   fmt.Sprintf(pod, "", "", app), want: fmt.Sprintf(pod, marked, "", "{name: app, image: team/app}"),
		},
		"a removal by index": {
			mutate: `patchesJson6902: '[{op: remove, path: /spec/tolerations/0}, {op: test, path: /metadata/name, value: "{{ request.name }}"}]'`,
			sent:   fmt.Sprintf(pod, "", "{key: a}, {key: b}", app), want: fmt.Sprintf(pod, marked, "{key: b}", app),
		},
		"an append that posts": {
			mutate: `foreach: [{list: '[request.name]', context: [{name: answer, apiCall: {method: POST, service: {url: 'https://a.example'}}}], ` +
				strings.Replace(addsSidecar, "r/sidecar", `"{{ answer }}"`, 1) + `}]`,
			sent: fmt.Sprintf(pod, "", "", app), want: fmt.Sprintf(pod, "", "", app+", {name: sidecar, image: r/sidecar}"), posts: 1,
		},
		"a mark from the requester": {mutate: mirrors, sent: fmt.Sprintf(pod, forged, "", app), want: fmt.Sprintf(pod, ", annotations: {a: b}", "", app)},
	} {
		posts := 0
		set, request, env := enginetest.Set(t, mutating("p", c.mutate)), enginetest.Create(t, c.sent), &policy.Env{HTTP: countedPosts{&posts}}
		for _, part := range []engine.Part{engine.ApplyOnce, engine.TopUp, engine.TopUp} {
			request.Object, _ = set.MutateParts(t.Context(), request, env, func(*policy.Info) engine.Part { return part })
		}
		if diff := cmp.Diff(enginetest.Value(t, c.want), any(request.Object)); diff != "" || posts != c.posts {
			t.Errorf("%s: %d POSTs, and %s", name, posts, diff)
		}
	}
}

func TestATemplateIsLeftToARuleThatWouldChangeItsPodsAgain(t *testing.T) {
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: {containers: [{name: app, image: app}]}}}}`
	for mutate, want := range map[string]string{
		prefixes: "skip", mirrors: "pass", addsLabel: "pass",
		`patchStrategicMerge: {metadata: {labels: {id: "{{ random('[a-z]{16}') }}"}}}`: "skip",
	} {
		request := enginetest.Create(t, deployment)
		got, results := enginetest.Set(t, mutating("p", mutate)).MutateParts(t.Context(), request, &policy.Env{}, engine.ApplyAll)
		if outcomes := enginetest.Outcomes(results); outcomes != want || cmp.Equal(got, request.Object) != (want == "skip") {
			t.Errorf("%s: gave %s, and %v", mutate, outcomes, got)
		}
	}
}

func TestAControllersMetadataIsOnlyAddedTo(t *testing.T) {
	replicaSet := func(fields string) string {
		return `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, ownerReferences: [{controller: true}], labels: {` + fields + `}, annotations: {` + fields + `}}}`
	}
	got := enginetest.Create(t, replicaSet("a: theirs")).KeepFixedFields(enginetest.Create(t, replicaSet("a: ours, b: ours")).Object)
	if diff := cmp.Diff(enginetest.Value(t, replicaSet("a: theirs, b: ours")), any(got)); diff != "" {
		t.Error(diff)
	}
}

type hungAPI struct{}

func (hungAPI) Call(ctx context.Context, _, _ string, _ any) (any, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestASlowMutationLeavesOthersTheirTime(t *testing.T) {
	slow := `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: slow}, spec: {failurePolicy: Ignore, webhookTimeoutSeconds: 2,
		rules: [{name: r, match: {resources: {kinds: [Pod]}}, context: [{name: v, apiCall: {urlPath: /version}}],
		mutate: {patchStrategicMerge: {metadata: {labels: {v: "{{ v }}"}}}}}]}}`
	set, request := enginetest.Set(t, slow, mutating("next", addsLabel)), enginetest.Create(t, enginetest.Pod("hostname: a"))
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Second)
		defer cancel()
		began := time.Now()
		_, results := set.MutateParts(ctx, request, &policy.Env{API: hungAPI{}}, func(*policy.Info) engine.Part { return engine.Apply })
		if took := time.Since(began); took != 1800*time.Millisecond || len(results) != 2 || results[1].Outcome != policy.Pass {
			t.Errorf("took %s, and gave %s", took, enginetest.Outcomes(results))
		}
	})
}

// slowAtFirst answers every lookup but the first.
type slowAtFirst struct{ asked bool }

func (s *slowAtFirst) wait(ctx context.Context) error {
	if !s.asked {
		s.asked = true
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *slowAtFirst) RolesOf(ctx context.Context, _ policy.User) (policy.BoundRoles, error) {
	return policy.BoundRoles{}, s.wait(ctx)
}

func (s *slowAtFirst) Read(ctx context.Context, _ policy.Query) (map[string]any, error) {
	return map[string]any{}, s.wait(ctx)
}

func TestOnePolicysTimeoutIsNotTheNextOnesError(t *testing.T) {
	for _, exclude := range []string{"clusterRoles: [admin]", "resources: {namespaceSelector: {matchLabels: {a: b}}}"} {
		within := func(seconds int) string {
			return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p%d}, spec: {webhookTimeoutSeconds: %[1]d,
				rules: [{name: r, match: {resources: {kinds: [Pod]}}, exclude: {any: [{%s}]}, mutate: {%s}}]}}`, seconds, exclude, addsLabel)
		}
		set, request := enginetest.Set(t, within(2), within(5)), enginetest.Create(t, enginetest.Pod("hostname: a"))
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
			defer cancel()
			source := &slowAtFirst{}
			_, results := set.MutateParts(ctx, request, &policy.Env{Roles: source, Objects: source}, func(*policy.Info) engine.Part { return engine.Apply })
			if len(results) != 2 || results[0].Outcome != policy.Error || results[1].Outcome != policy.Pass {
				t.Errorf("%s: got %s", exclude, enginetest.Outcomes(results))
			}
		})
	}
}

func TestFieldsThatMutationLeavesAlone(t *testing.T) {
	const owned = `ownerReferences: [{kind: Deployment, controller: true}]`
	object := func(kind, metadata, podSpec string) string {
		group := map[string]string{"Job": "batch"}[kind]
		if group == "" {
			group = "apps"
		}
		return fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: web, namespace: shop, %s}, spec: {template: {spec: {%s}}}}`, group, kind, metadata, podSpec)
	}
	const mutatedSpec = "hostname: ours, nodeSelector: {pool: ours}"
	for name, c := range map[string]struct{ kind, metadata, old, sent, want string }{
		"a Deployment's ReplicaSet":    {"ReplicaSet", owned, "", "hostname: a", "hostname: a"},
		"a ReplicaSet that is scaled":  {"ReplicaSet", owned, "hostname: a", "hostname: a", "hostname: a"},
		"a ReplicaSet of its own":      {"ReplicaSet", "labels: {}", "", "hostname: a", mutatedSpec},
		"a CronJob's new Job":          {"Job", owned, "", "hostname: a", mutatedSpec},
		"an older Job":                 {"Job", "labels: {}", "hostname: a", "hostname: a", "hostname: a"},
		"a suspended Job that is sent": {"Job", "labels: {}", "hostname: a", "hostname: a, nodeSelector: {pool: b}", "hostname: a, nodeSelector: {pool: ours}"},
	} {
		request := enginetest.Create(t, object(c.kind, c.metadata, c.sent))
		if c.old != "" {
			request = enginetest.Update(t, object(c.kind, c.metadata, c.old), object(c.kind, c.metadata, c.sent))
		}
		mutated, _ := enginetest.Set(t, mutating("p", "patchStrategicMerge: {spec: {"+mutatedSpec+"}}")).Mutate(t.Context(), request, &policy.Env{})
		if diff := cmp.Diff(enginetest.Value(t, object(c.kind, c.metadata, c.want)), any(request.KeepFixedFields(mutated))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
