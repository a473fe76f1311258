package engine_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func tenantDocument(t *testing.T, i int, action string) []byte {
	return enginetest.JSON(t, fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p%[1]d, namespace: n%[1]d}, spec: {failurePolicy: %[2]s,
		rules: [{name: r%[1]d, match: {resources: {kinds: [Pod]}}, validate: {failureAction: Enforce, message: no %[1]d, deny: {}}}]}}`, i, action))
}

func podIn(t *testing.T, namespace string) *policy.Request {
	return enginetest.Create(t, "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: "+namespace+"}}")
}

func adopt(cache *engine.Cache, document []byte) *engine.Policy {
	compiled, _ := engine.Builtin().CompileStored(document)
	return cache.Adopt(compiled, engine.Builtin(), document)
}

func TestOnlyTheNamespacesUsedLastStayCompiled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		size := adopt(nil, tenantDocument(t, 0, "Fail")).Size(len(tenantDocument(t, 0, "Fail")))
		cache := engine.NewCache(2 * size)
		var policies []*engine.Policy
		for i := range 4 {
			policies = append(policies, adopt(cache, tenantDocument(t, i, "Fail")))
		}
		set := engine.NewSet(policies)
		judge := func(tenant, wantCompiled int, wantRecompiled uint64) {
			t.Helper()
			var together sync.WaitGroup
			for range 4 {
				request := podIn(t, fmt.Sprint("n", tenant))
				together.Go(func() {
					if got := set.Validate(t.Context(), request, &policy.Env{}); len(got) != 1 || got[0].Message != fmt.Sprint("no ", tenant) || got[0].Policy != policies[tenant].Info() {
						t.Errorf("tenant %d got %+v", tenant, got)
					}
				})
			}
			together.Wait()
			if bytes, recompiled := cache.Usage(); bytes != wantCompiled*size || recompiled != wantRecompiled {
				t.Errorf("after tenant %d, %d policies are compiled and %d were compiled again", tenant, bytes/size, recompiled)
			}
		}
		judge(1, 2, 0)
		judge(2, 2, 1)
		// Those that have only just been used stay.
		judge(3, 3, 2)
		judge(1, 3, 2)
		time.Sleep(time.Second)
		judge(0, 2, 3)
		judge(1, 2, 3)
		runtime.KeepAlive(policies)
	})
}

func TestASelectionCompilesNothingAndLeavesOutNoTenant(t *testing.T) {
	cache := engine.NewCache(0)
	set := engine.NewSet([]*engine.Policy{adopt(cache, tenantDocument(t, 0, "Fail"))})
	own, other := set.Selection(podIn(t, "n0")), set.Selection(podIn(t, "n1"))
	if _, recompiled := cache.Usage(); own != nil || other == nil || recompiled != 0 {
		t.Errorf("the tenant gets %v and another %v, after %d compilations", own, other, recompiled)
	}
}

func TestAStandInIsCompiledOnUseToo(t *testing.T) {
	set := engine.NewSet([]*engine.Policy{adopt(engine.NewCache(0), tenantDocument(t, 0, "Misspelt"))})
	if got := set.Validate(t.Context(), podIn(t, "n0"), &policy.Env{}); len(got) != 1 || got[0].Outcome != policy.Error || !got[0].Blocks() {
		t.Errorf("got %+v", got)
	}
}

func TestTenantsShareTheirTargets(t *testing.T) {
	cache := engine.NewCache(0)
	a, b := adopt(cache, tenantDocument(t, 1, "Fail")).Info(), adopt(cache, tenantDocument(t, 2, "Fail")).Info()
	if &a.Rules[1].Targets[0] != &b.Rules[1].Targets[0] || a.Footprint != b.Footprint || !a.Footprint.IsSet() {
		t.Error("policies that differ only in names share nothing")
	}
	if a.Footprint != adopt(engine.NewCache(0), tenantDocument(t, 3, "Fail")).Info().Footprint {
		t.Error("another process gives another footprint")
	}
	if a.Footprint == adopt(cache, tenantDocument(t, 1, "Ignore")).Info().Footprint {
		t.Error("the footprint leaves out the failurePolicy")
	}
}

// An explanation tries every exception, so it shows what the index must give.
func TestExceptionsAreIndexedByTheNamespacesThatTheySpellOut(t *testing.T) {
	matching := func(match string) string {
		return `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: x}, spec: {exceptions: [{policyName: p, ruleNames: ["*"]}], match: ` + match + `}}`
	}
	where := func(expression string) string {
		return fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: x},
			spec: {policyRefs: [{kind: ValidatingPolicy, name: v}], matchConditions: [{name: c, expression: %q}]}}`, expression)
	}
	policies := []string{
		`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]}}`,
		`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: v}, spec: {validations: [{expression: "false"}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}`,
		`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: z, namespace: x},
			spec: {exceptions: [{policyName: p, ruleNames: ["*"]}], match: {any: [{resources: {namespaces: ["b*"]}}]}}}`,
	}
	for exception, want := range map[string][]string{
		matching("{any: [{resources: {namespaces: [b, a]}}, {resources: {namespaces: [a]}}]}"): {"a", "b"},
		matching("{all: [{resources: {kinds: [Pod]}}, {resources: {namespaces: [a]}}]}"):       {"a"},
		matching("{any: [{resources: {namespaces: [a]}}, {resources: {names: [web]}}]}"):       nil,
		matching("{any: [{resources: {namespaces: [a, '?']}}]}"):                               nil,
		where("request.namespace == 'a'"):                                                      {"a"},
		where(`object.metadata.namespace in ["b", 'a'] && request.name != ''`):                 {"a", "b"},
		where("request.namespace == 'a' && false || true"):                                     nil,
		where("request.namespace == 'a' && true ? false : true"):                               nil,
		where("request.namespace == 'a' == false"):                                             nil,
		where("request.namespace in ['a'] + ['c']"):                                            nil,
		where("request.namespace != 'a'"):                                                      nil,
	} {
		if got := enginetest.Compile(t, exception).AttachesIn(); !slices.Equal(got, want) {
			t.Errorf("%s is for %v, want %v", exception, got, want)
		}
		set := enginetest.Set(t, append(slices.Clone(policies), exception)...)
		for _, namespace := range []string{"a", "b", "c"} {
			messages := func(env *policy.Env) (all []string) {
				for _, result := range set.Validate(t.Context(), podIn(t, namespace), env) {
					if result.Outcome != policy.NoMatch {
						all = append(all, result.Message)
					}
				}
				return all
			}
			if got, want := messages(&policy.Env{}), messages(&policy.Env{Explain: true}); !slices.Equal(got, want) {
				t.Errorf("%s in %s gives %q, want %q", exception, namespace, got, want)
			}
		}
	}
}
