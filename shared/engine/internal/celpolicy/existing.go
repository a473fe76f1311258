package celpolicy

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// targetMutation is the body of a MutatingPolicy for existing objects. It gives a result for each.
type targetMutation struct {
	// Without expression or resource rules, the trigger is the target.
	expression *celenv.Expression
	matcher    *matcher
	conditions conditions
	mutations  *mutations
}

func compileTargetMutation(program *eval.Program, spec *policies.MutatingSpec) field.ErrorList {
	settings := cmp.Or(spec.Evaluation, &policies.MutatingEvaluation{})
	effect := &policy.Effect{
		Existing: settings.MutateExisting.Or(false), OnItself: !hasTargets(spec),
		SeesOwnWrites: !ptr.Deref(settings.SkipBackgroundRequests, true),
	}
	cs, c, path := mutatingCommon(spec), newCompiler(program), field.NewPath("spec", "targetMatchConstraints")
	cs.phase = policy.MutateExisting
	c.TraceKinds(false)
	problems := cs.compileEffect(c, program, effect, func() body {
		targets := cmp.Or(spec.TargetMatchConstraints, &policies.TargetConstraints{})
		matcher, problems := compileMatcher(path, withEveryOperation(targets.MatchResources))
		c.Refuse(problems...)
		m := &targetMutation{matcher: matcher}
		switch {
		case targets.Expression != "":
			m.expression = c.Compile(path.Child("expression"), targets.Expression, celenv.Anything)
			if m.expression != nil {
				effect.Writes = m.expression.Kinds
			}
		case effect.OnItself && spec.MatchConstraints != nil:
			effect.Writes = reachesOf(spec.MatchConstraints.ResourceRules)
		case len(targets.ResourceRules) == 0:
			c.Refuse(field.Required(path, "resourceRules or expression"))
		default:
			effect.Writes = reachesOf(targets.ResourceRules)
		}
		m.conditions = compileConditions(c, field.NewPath("spec", "targetMatchConditions"), spec.TargetMatchConditions)
		m.mutations = newMutations(c, spec)
		return m
	})
	// A policy that mutates its own trigger has already run on the request in admission, so nothing need be forwarded.
	effect.NeedsRequest = effect.NeedsRequest && !effect.OnItself
	return problems
}

// withEveryOperation returns a copy that matches any operation. It is for stored objects, which come with no request.
func withEveryOperation(spec admissionv1.MatchResources) *admissionv1.MatchResources {
	match := spec.DeepCopy()
	for _, rules := range [][]resourceRule{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			rules[i].Operations = []admissionv1.OperationType{admissionv1.OperationAll}
		}
	}
	return match
}

func reachesOf(rules []resourceRule) (reaches []policy.Reach) {
	for _, rule := range rules {
		if len(reaches)+len(rule.APIGroups)*len(rule.APIVersions)*len(rule.Resources) > maxTargets {
			return []policy.Reach{policy.AnyKind()}
		}
		var reach policy.Reach
		if len(rule.ResourceNames) == 1 {
			reach.Name = rule.ResourceNames[0]
		}
		for _, reach.Group = range rule.APIGroups {
			for _, reach.Version = range rule.APIVersions {
				for _, resource := range rule.Resources {
					reach.Resource, reach.Subresource, _ = strings.Cut(resource, "/")
					reaches = append(reaches, reach)
				}
			}
		}
	}
	return reaches
}

func (m *targetMutation) apply(s subject) policy.Result {
	reaches, err := m.reaches(s)
	if err != nil {
		return errorResult(err)
	}
	type place struct {
		resource                     schema.GroupResource
		subresource, namespace, name string
	}
	found, visited := false, map[place]bool{}
	for _, reach := range reaches {
		resources, err := s.run.Resources(reach)
		for _, resource := range resources {
			// An object is served in several versions, and is one target.
			here := place{resource.GroupResource(), reach.Subresource, reach.Namespace, reach.Name}
			if visited[here] {
				continue
			}
			visited[here] = true
			query := policy.Query{Namespace: reach.Namespace, Name: reach.Name}
			if m.matcher.objects != nil {
				query.LabelSelector = m.matcher.objects.String()
			}
			err = errors.Join(err, s.run.EachExisting(resource, query, reach.Subresource, func(object map[string]any) error {
				change := policy.Change{Resource: resource.GroupVersionResource, Subresource: reach.Subresource, Before: object}
				s.run.ReportTarget(change, func() (map[string]any, policy.Result) {
					after, result := m.mutate(s, change)
					found = found || result.Outcome != ""
					return after, result
				})
				return nil
			}))
		}
		if err != nil {
			found = true
			s.run.Report(errorResult(err))
		}
	}
	if !found {
		return policy.Result{Outcome: policy.Skip, Message: "no target exists"}
	}
	return policy.Result{}
}

// reaches says where the targets are. Those that an expression gives are read again, whole and as stored.
func (m *targetMutation) reaches(s subject) ([]policy.Reach, error) {
	var found any = s.run.Request.Object
	switch {
	case m.expression != nil:
		var err error
		if found, err = m.expression.JSON(s.scope); err != nil {
			return nil, errors.New(expressionError(m.expression, err).Message)
		}
	case !s.run.Rule.Effect.OnItself:
		return s.run.Rule.Effect.Writes, nil
	}
	var reaches []policy.Reach
	for _, object := range slices.DeleteFunc(eval.Flatten(found), func(item any) bool { return item == nil }) {
		kind := schema.FromAPIVersionAndKind(jsonvalue.String(object, "apiVersion"), jsonvalue.String(object, "kind"))
		reach := policy.Reach{
			Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
			Namespace: jsonvalue.String(object, "metadata", "namespace"), Name: jsonvalue.String(object, "metadata", "name"),
		}
		if reach.Version == "" || reach.Kind == "" || reach.Name == "" {
			return nil, errors.New("a target must be an object with an apiVersion, a kind and a name")
		}
		reaches = append(reaches, reach)
	}
	return reaches, nil
}

// mutate runs the policy's mutations as if the target were being updated. request stays the trigger's.
func (m *targetMutation) mutate(s subject, change policy.Change) (map[string]any, policy.Result) {
	target := change.Before
	run := s.run.ForTarget(&policy.Request{
		Operation: policy.Update, Resource: change.Resource, Subresource: change.Subresource, Object: target,
		Kind:      schema.FromAPIVersionAndKind(jsonvalue.String(target, "apiVersion"), jsonvalue.String(target, "kind")),
		Namespace: jsonvalue.String(target, "metadata", "namespace"), Name: jsonvalue.String(target, "metadata", "name"),
	})
	defer s.run.TakeNotes(run)
	switch reason, err := m.matcher.mismatch(run); {
	case reason != "":
		return nil, policy.Result{}
	case err != nil:
		return nil, errorResult(err)
	}
	s.inputs.Request, s.run = s.scope.Request(), run
	s = s.withObject(target)
	if result := m.conditions.check(s.scope); result.Outcome != policy.Pass {
		return nil, result
	}
	result := m.mutations.apply(s)
	if result.Detail == nil {
		return nil, result
	}
	return result.Detail.After, result
}
