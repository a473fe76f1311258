package eval

import (
	"cmp"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Resources returns one version of each resource that a reach names.
func (r *Run) Resources(reach policy.Reach) ([]policy.Resource, error) {
	if r.Env.Existing == nil {
		return nil, errNoCluster
	}
	return r.Env.Existing.Resources(reach)
}

// EachExisting visits the objects that a rule clones or mutates. For a namespaced policy, a query
// without a namespace is limited to the policy's own.
func (r *Run) EachExisting(resource policy.Resource, query policy.Query, subresource string, visit func(map[string]any) error) error {
	query.Resource = resource.GroupVersionResource
	if !resource.Namespaced {
		query.Namespace = ""
	} else if query.Namespace == "" {
		query.Namespace = r.Policy.Namespace
	}
	if err := r.confineWrite(query); err != nil {
		return err
	}
	if err := r.Budget.Step(stepsPerCall); err != nil {
		return err
	}
	return r.Env.Existing.Each(r.Context, query, subresource, visit)
}

// confineWrite is the one check on what a namespaced policy copies and writes, made after substitution.
func (r *Run) confineWrite(query policy.Query) error {
	if own := r.Policy.Namespace; own != "" && query.Namespace != own {
		return fmt.Errorf("%w, %q: it cannot reach %s %s", ErrConfined, own, query.Resource.Resource, describeScope(query.Namespace))
	}
	return checkQuery(query)
}

// ReportTarget reports what mutate makes of one existing object. Each gets a whole budget, and
// spends none of the policy's, since no author can know how many there will be.
func (r *Run) ReportTarget(change policy.Change, mutate func() (after map[string]any, result policy.Result)) {
	outer := *r.Budget
	defer func() { *r.Budget = outer }()
	*r.Budget = *budget.New(r.Context)
	after, result := mutate()
	if result.Outcome == "" {
		return
	}
	if after != nil && identify(after) != identify(change.Before) {
		after, result = nil, policy.Result{Outcome: policy.Error, Message: "a mutation cannot change its target's apiVersion, kind, namespace or name"}
	}
	detail := *cmp.Or(result.Detail, &policy.Detail{})
	change.After = after
	detail.Before, detail.After, detail.Target = nil, nil, &change
	result.Detail = &detail
	r.Report(result)
}

// ReachesOf returns what lookups read.
func ReachesOf(queries []policy.Query) []policy.Reach {
	reaches := make([]policy.Reach, len(queries))
	for i, q := range queries {
		reaches[i] = policy.Reach{Group: q.Resource.Group, Version: q.Resource.Version, Resource: q.Resource.Resource, Namespace: q.Namespace, Name: q.Name}
	}
	return reaches
}

// ForTarget returns a run of the same rule, on the same budget, whose request describes a target in place of the trigger.
func (r *Run) ForTarget(request *policy.Request) *Run {
	return &Run{Context: r.Context, Env: r.Env, Request: request, Budget: r.Budget, Policy: r.Policy, Rule: r.Rule, Globals: r.Globals, now: r.Now()}
}

// TakeNotes adds what was noted in a run from ForTarget to the explanation of the next result.
func (r *Run) TakeNotes(from *Run) { r.notes = append(r.notes, from.notes...) }
