package celpolicy

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// mutations are the changes that a policy makes, all or none.
type mutations struct {
	steps       []mutation
	annotations annotations
	// replacesAtomic lets an apply configuration replace what the schema does not merge.
	replacesAtomic bool
	hasVariables   bool
}

type mutation struct {
	expression *celenv.Expression
	isPatch    bool
	// forController marks a patch that spells out the path to a Pod template.
	forController bool
}

func compileMutations(c *celenv.Compiler, path *field.Path, specs []admissionv1.Mutation) []mutation {
	steps := make([]mutation, len(specs))
	for i, spec := range specs {
		merge, patches := path.Index(i).Child("applyConfiguration"), path.Index(i).Child("jsonPatch")
		switch {
		case spec.ApplyConfiguration != nil && spec.JSONPatch != nil:
			c.Refuse(field.Forbidden(patches, "a mutation has either applyConfiguration or jsonPatch"))
		case spec.PatchType == admissionv1.PatchTypeApplyConfiguration && spec.ApplyConfiguration == nil:
			c.Refuse(field.Required(merge, ""))
		case spec.PatchType == admissionv1.PatchTypeApplyConfiguration:
			steps[i].expression = c.Compile(merge.Child("expression"), spec.ApplyConfiguration.Expression, celenv.Object)
		case spec.PatchType == admissionv1.PatchTypeJSONPatch && spec.JSONPatch == nil:
			c.Refuse(field.Required(patches, ""))
		case spec.PatchType == admissionv1.PatchTypeJSONPatch:
			steps[i] = mutation{expression: c.Compile(patches.Child("expression"), spec.JSONPatch.Expression, celenv.Patches), isPatch: true}
		default:
			c.Refuse(field.NotSupported(path.Index(i).Child("patchType"), spec.PatchType, []string{"ApplyConfiguration", "JSONPatch"}))
		}
	}
	return steps
}

// failed returns the result of a step that gave an error. Under autogen, patches and variables may count on what the
// API server adds to a Pod, such as tolerations, so their errors only skip the controller. Its Pods are still mutated.
func (m *mutations) failed(s subject, step mutation, err error) policy.Result {
	result := expressionError(step.expression, err)
	if s.template != nil && (step.isPatch || m.hasVariables) && !s.scope.Incomplete() {
		return eval.LeaveForPods(result)
	}
	return result
}

// apply passes whether or not the object changes, as in Kyverno. Only a change has a Before and After.
func (m *mutations) apply(s subject) policy.Result {
	before := s.run.Request.Object
	if before == nil {
		return policy.Result{Outcome: policy.Skip, Message: "the request has no object"}
	}
	after := before
	for i, step := range m.steps {
		if i > 0 {
			s = s.withObject(after)
		}
		var err error
		if after, err = m.applyStep(s, step, after); err != nil {
			return m.failed(s, step, err)
		}
	}
	result := policy.Result{Outcome: policy.Pass, Message: passMessage}
	if len(m.annotations) > 0 {
		result = m.annotations.addTo(result, s.withObject(after).scope)
	}
	if result.Outcome == policy.Pass && !patch.Equal(before, after) {
		if result.Detail == nil {
			result.Detail = &policy.Detail{}
		}
		result.Detail.Before, result.Detail.After = before, after
		s.run.SetObject(after)
	}
	return result
}

func (m *mutations) applyStep(s subject, step mutation, object map[string]any) (map[string]any, error) {
	if step.forController && s.template != nil {
		s.template, s.inputs.OldObject = nil, jsonops.OrNull(s.run.Request.OldObject)
		s = s.withObject(object)
	}
	var after map[string]any
	var err error
	if step.isPatch {
		after, err = applyPatches(s, step.expression, autogen.Pod(s.run, object, s.template))
	} else {
		after, err = applyConfiguration(s, step.expression, object, m.replacesAtomic)
		after = autogen.Pod(s.run, after, s.template)
	}
	if err != nil || s.template == nil {
		return after, err
	}
	return autogen.WithPod(object, s.template, after), nil
}
