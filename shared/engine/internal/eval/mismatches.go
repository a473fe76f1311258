package eval

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// asideSteps is what finding the mismatches of one failure may take: about 50 ms.
const asideSteps = 1_000_000

// Mismatches calls find to say why a rule has failed. Call it only under Env.Explain.
//
// find cannot change the verdict. It gets a run with a budget of its own that reaches nothing outside, so no call is
// made twice. A lookup there fails and sets Missing, and what was worked out from it must not be shown.
// If the budget runs out, comparisons give wrong answers, so there are no mismatches.
func (r *Run) Mismatches(find func(aside *Run) []policy.Mismatch) (found []policy.Mismatch) {
	defer func() {
		if recover() != nil {
			found = nil
		}
	}()
	aside := r.aside()
	if found = find(aside); aside.Budget.Err() != nil {
		return nil
	}
	return found
}

func (r *Run) aside() *Run {
	aside := &Run{
		Context: r.Context, Request: r.Request, Budget: r.Budget, Policy: r.Policy, Rule: r.Rule, Supposing: r.Supposing,
		now: r.now, roles: r.roles, namespace: r.namespace, isAside: true,
	}
	aside.Env = &policy.Env{
		Now: r.Env.Now, DefaultRegistry: r.Env.DefaultRegistry, KeepImageNames: r.Env.KeepImageNames,
		Namespace: r.Env.Namespace, Globals: r.Env.Globals, Explain: true,
		ResolveHost: func(context.Context, string) ([]netip.Addr, error) {
			aside.Missing = errNoCluster
			return nil, errNoCluster
		},
	}
	if !r.isAside {
		aside.Budget = budget.New(r.Context)
		_ = aside.Budget.Toll(budget.MaxSteps - asideSteps) // An error comes again with the next step.
	}
	return aside
}

// WithMismatches returns the result with further mismatches, up to the limit.
func WithMismatches(result policy.Result, more []policy.Mismatch) policy.Result {
	if len(more) == 0 {
		return result
	}
	detail := *cmp.Or(result.Detail, &policy.Detail{})
	room := policy.MaxMismatches - len(detail.Mismatches)
	detail.Mismatches = append(detail.Mismatches, more[:min(room, len(more))]...)
	result.Detail = &detail
	return result
}
