// Package webhookplan decides which webhooks a list of policies needs, and which policies each one runs.
//
// It does no I/O, and equal inputs give equal plans, so every replica works out the same one
// that the leader registers. A webhook may be wider than its policies, and is never narrower but
// for the requests that Exemptions keep away from admission.
package webhookplan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxWebhooks bounds how often the API server sends one request to us in each phase, apart from top-ups.
	maxWebhooks = 10
	// DefaultTimeout is the API server's for a webhook.
	DefaultTimeout = policy.DefaultTimeout
	// MaxTimeout is the longest that it allows.
	MaxTimeout = policy.MaxTimeout
)

// Plan is the webhooks of both phases.
type Plan struct {
	Validating, Mutating []Webhook
	// Gaps has an entry for each policy that names something that is not intercepted.
	Gaps map[*policy.Info]Gaps
}

// Gaps is what a policy names but no webhook intercepts for it.
type Gaps struct {
	// Unserved are kinds and resources that discovery does not list.
	Unserved []string
	// Exempt are resources and namespaces that are never intercepted.
	Exempt []string
	// Unconverted are resources that can arrive in a version that the policy does not list.
	Unconverted []string
}

// Webhook is one entry of a webhook configuration.
type Webhook struct {
	Name string
	// Path lacks the secret that webhookconfig adds.
	Path          string
	IgnoreFailure bool
	// Reinvoked is reinvocationPolicy: IfNeeded.
	Reinvoked      bool
	Timeout        time.Duration
	Rules          []registration.RuleWithOperations
	NamespaceTerms []metav1.LabelSelectorRequirement
	ObjectTerms    []metav1.LabelSelectorRequirement
	Conditions     []registration.MatchCondition
	// Policies are in the order given. No policy is in two webhooks of one phase, of which pinning images is the third.
	Policies []*policy.Info
}

// New plans the webhooks for policies, which are in the order that they run in.
func New(policies []*policy.Info, apis *discovery.Index, exemptions Exemptions) *Plan {
	r := newResolver(apis, exemptions)
	p := &Plan{Gaps: r.gaps}
	p.Validating = validatingWebhooks(r.groupsOf(policies, policy.Validate), exemptions)
	p.Mutating = mutatingWebhooks(r.groupsOf(policies, policy.Mutate), exemptions)
	p.Mutating = append(p.Mutating, imageWebhooks(r.groupsOf(policies, policy.PinImages), exemptions, p.Mutating)...)
	return p
}

// validatingWebhooks puts a digest of all the webhooks in each path. A replica that is called at a path
// of its own plan therefore knows that each of its policies is reached by that policy's webhook.
func validatingWebhooks(groups []*need, exemptions Exemptions) []Webhook {
	hooks, suffixes := make([]Webhook, len(groups)), make([]string, len(groups))
	digest, taken := sha256.New(), names{}
	for i, group := range groups {
		hook, suffix := group.webhook(exemptions), taken.next(group.failurePolicy())
		hook.Name = webhookName(policy.Validate, suffix)
		fmt.Fprintf(digest, "%s %v %v %v %v %v\n", hook.Name, hook.Timeout, describeRules(hook.Rules), hook.NamespaceTerms, hook.ObjectTerms, hook.Conditions)
		hooks[i], suffixes[i] = hook, suffix
	}
	for i := range hooks {
		hooks[i].Path = fmt.Sprintf("/validate/%s/%s", hex.EncodeToString(digest.Sum(nil)[:6]), suffixes[i])
	}
	return hooks
}

// webhook leaves the name and the path to the caller.
func (n *need) webhook(exemptions Exemptions) Webhook {
	return Webhook{
		IgnoreFailure:  n.ignoreFailure,
		Timeout:        n.timeout,
		Rules:          n.rules.render(),
		NamespaceTerms: n.filter.namespaceTerms(exemptions.Namespaces),
		ObjectTerms:    n.filter.object,
		Conditions:     append(exemptions.conditions(n), n.exclusions.condition()...),
		Policies:       n.policies,
	}
}

func (n *need) failurePolicy() string {
	if n.ignoreFailure {
		return "ignore"
	}
	return "fail"
}

func webhookName(phase policy.RuleType, suffix string) string {
	return fmt.Sprintf("%s.plimsoll.svc-%s", phase, suffix)
}

// names counts the suffixes that webhooks have taken.
type names map[string]int

func (n names) next(suffix string) string {
	n[suffix]++
	if n[suffix] > 1 {
		return fmt.Sprintf("%s-%d", suffix, n[suffix])
	}
	return suffix
}
