package webhookplan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

type request struct {
	resource               storeclient.APIResource
	subresource, namespace string
	operation              policy.Operation
	labels                 labels.Set
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomPolicy(r *rand.Rand, name string) *policy.Info {
	info := &policy.Info{Name: name, IgnoreErrors: r.IntN(3) == 0, Timeout: pick(r, 0, 0, 0, 5*time.Second), Namespace: pick(r, "", "", "", "a", "b")}
	info.Reinvocation = pick(r, policy.Idempotent, policy.Idempotent, policy.ReinvokeIfNeeded, policy.Cumulative, policy.ReinvokeNever)
	for range 1 + r.IntN(3) {
		target := kind(pick(r, "Pod", "Pod", "Pod/exec", "Pod/*", "*", "*/*", "*/status", "Secret", "Node", "Namespace", "Dep*", "HorizontalPodAutoscaler"))
		target.Version = pick(r, "*", "*", "v1")
		target.Operations = policy.Operations()[r.IntN(2) : 2+r.IntN(3)]
		target.Scope = pick(r, policy.AnyScope, policy.AnyScope, policy.Namespaced, policy.Cluster)
		target.Namespaces = pick(r, nil, nil, []string{"a"}, []string{"b", "c"})
		target.ExceptNamespaces = pick(r, nil, nil, []string{"a"}, []string{"a", "c"})
		if r.IntN(3) == 0 {
			labelled("tier", pick(r, "1", "2"))(&target)
		}
		info.Rules = append(info.Rules, policy.Rule{Type: pick(r, policy.Validate, policy.Mutate), Targets: []policy.Target{target}})
	}
	return info
}

func randomRequest(r *rand.Rand) request {
	q := request{resource: pick(r, discoverytest.Discovery().Resources...), operation: pick(r, policy.Operations()...), labels: labels.Set{"tier": pick(r, "1", "2")}}
	q.subresource = pick(r, append(q.resource.Subresources, storeclient.Subresource{})...).Name
	if q.resource.Namespaced || q.resource.Kind == "Namespace" {
		q.namespace = pick(r, "a", "b", "c", "d")
	}
	return q
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Matches(set)
}

// wants is what the documentation of policy.Target says.
func (q request) wants(t *testing.T, info *policy.Info, phase policy.RuleType) bool {
	if phase == policy.Mutate && q.operation == policy.Delete || info.Namespace != "" && (!q.resource.Namespaced || q.namespace != info.Namespace) {
		return false
	}
	return slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool {
		target := rule.Targets[0]
		return rule.Type == phase && slices.Contains(target.Operations, q.operation) &&
			wildcard.Match(target.Kind, q.resource.Kind) && wildcard.Match(target.Version, q.resource.Version) &&
			wildcard.Match(target.Subresource, q.subresource) &&
			(target.Scope == policy.AnyScope || q.resource.Namespaced == (target.Scope == policy.Namespaced)) &&
			(q.namespace == "" || !slices.Contains(target.ExceptNamespaces, q.namespace) && (target.Namespaces == nil || slices.Contains(target.Namespaces, q.namespace))) &&
			selects(t, target.ObjectSelector, q.labels)
	})
}

// reaches is how the API server matches a webhook.
func (q request) reaches(t *testing.T, hook Webhook) bool {
	is := func(pattern, name string) bool { return pattern == "*" || pattern == name }
	return selects(t, &metav1.LabelSelector{MatchExpressions: hook.ObjectTerms}, q.labels) &&
		(q.namespace == "" || selects(t, &metav1.LabelSelector{MatchExpressions: hook.NamespaceTerms}, labels.Set{namespaceNameLabel: q.namespace})) &&
		slices.ContainsFunc(hook.Rules, func(rule registration.RuleWithOperations) bool {
			return slices.Contains(rule.Operations, registration.OperationType(q.operation)) &&
				is(rule.APIGroups[0], q.resource.Group) && is(rule.APIVersions[0], q.resource.Version) &&
				(*rule.Scope == registration.AllScopes || q.resource.Namespaced == (*rule.Scope == registration.NamespacedScope)) &&
				slices.ContainsFunc(rule.Resources, func(name string) bool {
					resource, subresource, _ := strings.Cut(name, "/")
					return is(resource, q.resource.Plural) && is(subresource, q.subresource)
				})
		})
}

func TestEveryPolicyRunsOnceAndInOrder(t *testing.T) {
	r, matched := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 100 {
		var policies []*policy.Info
		for i := range 1 + r.IntN(60) {
			policies = append(policies, randomPolicy(r, fmt.Sprintf("%02d", i)))
		}
		l := New(policies, discoverytest.Index(), Exemptions{})
		if !slices.Equal(outlines(l), outlines(New(policies, discoverytest.Index(), Exemptions{}))) {
			t.Fatalf("round %d: the same input gave two plans", round)
		}
		for phase, hooks := range map[policy.RuleType][]Webhook{policy.Validate: l.Validating, policy.Mutate: l.Mutating} {
			hooks = slices.DeleteFunc(slices.Clone(hooks), func(hook Webhook) bool { return hook.Path == TopUpPath })
			checkCalls(t, hooks, phase)
			requests := rand.New(rand.NewPCG(uint64(round), 3))
			for range 30 {
				q := randomRequest(requests)
				matched += checkRequest(t, q, policies, hooks, phase)
				if phase == policy.Mutate {
					checkMutations(t, q, append(slices.Clip(policies), randomPolicy(requests, "new")), l.Mutating)
				}
			}
		}
	}
	if matched < 3000 {
		t.Errorf("only %d policies matched a request, so the test shows little", matched)
	}
}

func checkCalls(t *testing.T, hooks []Webhook, phase policy.RuleType) {
	if len(hooks) > maxWebhooks {
		t.Fatalf("%d webhooks", len(hooks))
	}
	for _, hook := range hooks {
		for _, info := range hook.Policies {
			stricter := phase == policy.Mutate && info.IgnoreErrors
			if hook.IgnoreFailure != info.IgnoreErrors && !stricter || hook.Timeout < info.Timeout {
				t.Fatalf("policy %s is in %s", info.Name, outline(hook))
			}
		}
	}
}

func checkRequest(t *testing.T, q request, policies []*policy.Info, hooks []Webhook, phase policy.RuleType) (matched int) {
	names := func(policies []*policy.Info) (names []string) {
		for _, info := range policies {
			if q.wants(t, info, phase) {
				names = append(names, info.Name)
			}
		}
		return names
	}
	var ran []string
	for _, hook := range hooks {
		if q.reaches(t, hook) {
			ran = append(ran, names(hook.Policies)...)
		}
	}
	if phase == policy.Validate {
		slices.Sort(ran)
	}
	if want := names(policies); !slices.Equal(ran, want) {
		t.Fatalf("%s of %+v ran %v, want %v", phase, q, ran, want)
	}
	return len(ran)
}

// checkMutations calls the webhooks on a replica that has one more policy than they were made for.
func checkMutations(t *testing.T, q request, policies []*policy.Info, hooks []Webhook) {
	hooks = slices.DeleteFunc(slices.Clone(hooks), func(hook Webhook) bool { return !q.reaches(t, hook) })
	for _, info := range policies {
		if !q.wants(t, info, policy.Mutate) {
			continue
		}
		applied, reinvoked := 0, false
		for i, hook := range hooks {
			part := PartsAt(hook.Path)(info)
			reinvoked = reinvoked || hook.Reinvoked && part != engine.Omit
			if part != engine.Apply && part != engine.ApplyOnce {
				continue
			}
			applied++
			followed := slices.ContainsFunc(hooks[i+1:], func(later Webhook) bool { return later.Path != TopUpPath })
			if hook.Reinvoked && (!info.Reinvocation.Repeatable() || followed && info.Name != "new" && info.Reinvocation != policy.ReinvokeIfNeeded) {
				t.Fatalf("policy %s can be repeated by %s", info.Name, outline(hook))
			}
		}
		if applied > 1 || info.Name != "new" && (applied == 0 || reinvoked == (info.Reinvocation == policy.ReinvokeNever)) {
			t.Fatalf("policy %s is applied %d times to %+v; reinvoked is %t", info.Name, applied, q, reinvoked)
		}
	}
}
