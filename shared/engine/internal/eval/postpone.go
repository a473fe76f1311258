package eval

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// Auditor is an Evaluator that can tell when its result has no bearing on the answer.
type Auditor interface {
	// OnlyAudits reports whether no result of the rule would refuse this request or give a warning.
	OnlyAudits(run *Run) bool
}

// Postponing is a context in which a rule that only audits does not wait for a lookup. It is noted, to be judged later.
type Postponing struct {
	context.Context

	Rules []Postponed
}

// Postponed is a rule whose result is not known yet.
type Postponed struct {
	Policy      *Program
	Attachments []Attachment
	// Index is the rule's among the policy's.
	Index int
}

// NewPostponing returns a context for one Run.
func NewPostponing(ctx context.Context) *Postponing { return &Postponing{Context: ctx} }

type postponingKey struct{}

// Value implements context.Context.
func (p *Postponing) Value(key any) any {
	if key == (postponingKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// Has reports whether a rule was postponed.
func (p *Postponing) Has(rule *policy.Rule) bool {
	return slices.ContainsFunc(p.Rules, func(one Postponed) bool { return &one.Policy.Rules[one.Index] == rule })
}

// Asking returns the context for a lookup by the current rule.
func (r *Run) Asking() *waiting.Asker {
	asker := r.askingNow()
	asker.Postponer = r
	return asker
}

// askingNow is for a lookup whose answer, or error, all the rules of the request share.
func (r *Run) askingNow() *waiting.Asker {
	return &waiting.Asker{Context: r.Context, Policy: &r.Policy.Info, Rule: r.Rule, Namespace: r.Request.Namespace, Arrived: r.Request.Arrived}
}

// Postpone implements waiting.Postponer.
func (r *Run) Postpone() bool {
	postponing, allowed := r.Context.Value(postponingKey{}).(*Postponing)
	// Under applyRules: One, a rule's result decides whether the next runs.
	if !allowed || r.Policy.ApplyOne || r.Rule == nil || r.Rule.Type != policy.Validate {
		return false
	}
	if postponing.Has(r.Rule) {
		return true
	}
	for i := range r.Policy.Rules {
		if &r.Policy.Rules[i] != r.Rule {
			continue
		}
		if auditor, ok := r.Evaluator(i).(Auditor); ok && !r.maySeeOwnEffect() && auditor.OnlyAudits(r) {
			postponing.Rules = append(postponing.Rules, Postponed{r.Policy, r.Attachments, i})
			return true
		}
	}
	return false
}

// maySeeOwnEffect reports whether the policy could read something else once the request is stored. A rule that keeps
// hosts unique would then find its own.
func (r *Run) maySeeOwnEffect() bool {
	// An access review reads roles and bindings.
	if r.Policy.ReadsAnyKind || r.Request.Resource.Group == "rbac.authorization.k8s.io" || slices.ContainsFunc(r.Policy.Lookups, r.mayChange) {
		return true
	}
	if r.Policy.MayReadGlobals {
		for _, entry := range r.Globals {
			if slices.ContainsFunc(entry.Lookups, r.mayChange) {
				return true
			}
		}
	}
	return false
}

func (r *Run) mayChange(read policy.Reach) bool {
	// A deletion takes other objects with it.
	if read.Resource == "" || read.Resource == "*" || r.Request.Operation == policy.Delete {
		return true
	}
	if read.Name != "" && r.Request.Name != "" && read.Name != r.Request.Name {
		return false
	}
	query := policy.Query{Resource: schema.GroupVersionResource{Group: read.Group, Resource: read.Resource}, Name: read.Name}
	return !query.For(r.Request, &r.Policy.Info).AsOf.IsZero()
}
