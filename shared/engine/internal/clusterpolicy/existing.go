package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// targetMutation is the body of a mutate rule with targets. It gives a result for each.
type targetMutation struct {
	targets []mutationTarget
	edit    edit
}

type mutationTarget struct {
	refTemplate
	selector      *template.Template
	context       []contextEntry
	preconditions *condition.Conditions
}

func (c *compiler) targetMutation(r *rule, w *kyverno.Mutation, shared settings, path *field.Path) {
	r.ruleType, r.effect = policy.MutateExisting, &policy.Effect{Existing: *cmp.Or(w.MutateExistingOnPolicyUpdate, &shared.mutateExisting)}
	m := &targetMutation{targets: make([]mutationTarget, len(w.Targets))}
	for i := range w.Targets {
		written, at := &w.Targets[i], path.Child("targets").Index(i)
		c.require(written.Kind, at.Child("kind"))
		m.targets[i] = mutationTarget{
			refTemplate:   c.refTemplate(written.ObjectName, at),
			selector:      c.selectorTemplate(written.Selector, at.Child("selector")),
			context:       c.context(written.Context, at.Child("context")),
			preconditions: condition.Compile(c, written.Preconditions.Value(), at.Child("preconditions")),
		}
		r.effect.Writes = append(r.effect.Writes, m.targets[i].reach())
	}
	m.edit = c.edit(w.PatchStrategicMerge, w.PatchesJSON6902, w.ForEach, path)
	r.body = m
}

func (m *targetMutation) run(s *scope, _ []*exception) policy.Result {
	found := false
	for i := range m.targets {
		t := &m.targets[i]
		err := t.each(s, func(change policy.Change) {
			found = true
			s.run.ReportTarget(change, func() (map[string]any, policy.Result) { return m.mutate(s, t, change.Before) })
		})
		if err != nil {
			found = true
			s.run.Report(errorResult(fmt.Sprintf("failed to find targets[%d]", i), err))
		}
	}
	if !found {
		return policy.Result{Outcome: policy.Skip, Message: "no target exists"}
	}
	return policy.Result{}
}

func (t *mutationTarget) each(s *scope, visit func(policy.Change)) error {
	wanted, err := t.resolve(s)
	// A variable that comes out empty must not select every object.
	switch _, fixedName := t.name.Constant(); {
	case err != nil:
		return err
	case !fixedName && wanted.name == "":
		return errors.New("the name is empty")
	case wanted.kind == "":
		return errors.New("the kind is empty")
	}
	_, fixedNamespace := t.namespace.Constant()
	query := policy.Query{Namespace: exact(wanted.namespace), Name: exact(wanted.name)}
	if query.LabelSelector, err = resolveSelector(t.selector, s); err != nil {
		return err
	}
	kinds := wanted.kinds()
	resources, err := s.run.Resources(kinds)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		if resource.Namespaced && !fixedNamespace && wanted.namespace == "" {
			return errors.New("the namespace is empty")
		}
		err := s.run.EachExisting(resource, query, kinds.Subresource, func(object map[string]any) error {
			inNamespace := !resource.Namespaced || wildcard.Match(cmp.Or(wanted.namespace, "*"), jsonvalue.String(object, "metadata", "namespace"))
			if inNamespace && wildcard.Match(cmp.Or(wanted.name, "*"), jsonvalue.String(object, "metadata", "name")) {
				visit(policy.Change{Resource: resource.GroupVersionResource, Subresource: kinds.Subresource, Before: object})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *targetMutation) mutate(s *scope, t *mutationTarget, before map[string]any) (map[string]any, policy.Result) {
	s = s.withEvaluation(func(changed *evaluation) { changed.target = before }).define(t.context)
	holds, messages, err := t.preconditions.Evaluate(s)
	switch {
	case err != nil:
		return nil, errorResult("failed to evaluate the target's preconditions", err)
	case !holds:
		return nil, policy.Result{Outcome: policy.Skip, Message: joinMessages(s, "preconditions not met", messages)}
	}
	after, err := m.edit.apply(s, before)
	if err == nil {
		err = jsonops.Charge(s.run.Budget, after)
	}
	if err == nil {
		after, err = s.withText(m.edit, before, after)
	}
	switch {
	case err != nil:
		return nil, errorResult("failed to mutate "+eval.Describe(before), err)
	case patch.Equal(before, after):
		return nil, policy.Result{Outcome: policy.Skip, Message: "no patches applied"}
	}
	return after, policy.Result{Outcome: policy.Pass, Message: "mutated " + eval.Describe(before)}
}
