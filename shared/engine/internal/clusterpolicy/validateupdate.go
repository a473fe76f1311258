package clusterpolicy

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// existingViolations settles whether an update may keep what the old object violates. As in Kyverno, it may not
// if the rule has preconditions, or is CEL about who asks.
func (c *compiler) existingViolations(v *validation, r *rule, written *kyverno.Rule, path *field.Path) {
	w := written.Validate
	isLock := reservesForSome(&r.exclude, v.check, w)
	celStands := w.CEL != nil && (isLock || len(written.CELPreconditions) > 0 || celReadsUser(w.CEL))
	v.allowExisting = r.action.base == enforce && r.preconditions == nil && !celStands &&
		(w.AllowExistingViolations == nil || *w.AllowExistingViolations)
	v.aboutRequest = c.readsUser || isLock || deniesByOperation(v.check)
	if !v.allowExisting || !slices.ContainsFunc(r.match.alternatives(), coversOldObjects) {
		return
	}
	onSubresource := slices.ContainsFunc(filtersOf(written), func(f kyverno.Filter) bool {
		return slices.ContainsFunc(f.Resources.Kinds, func(text string) bool {
			kind, err := parseKind(text)
			return err == nil && kind.Subresource != ""
		})
	})
	var note string
	switch {
	case w.CEL != nil:
		note = "an update may keep a violation that the object already has, and Kyverno denies it; set allowExistingViolations: false to deny it"
	case v.aboutRequest || deniesAll(v.check) && onSubresource:
		note = "this rule is about the request, so it also denies updates of existing objects, which Kyverno can let through"
	case w.PodSecurity != nil || len(w.ForEach) > 0 || failsInSeveralWays(w):
		note = "an update may keep a violation but not add one, and Kyverno allows any update of an object that already fails"
	default:
		return
	}
	c.NoteDifference(path, note)
}

// coversOldObjects reports whether a group of filters can select both an update and the creation of its old object.
func coversOldObjects(group []filter) bool {
	return !slices.ContainsFunc(group, func(f filter) bool {
		return f.isSet() || len(f.operations) > 0 && (!slices.Contains(f.operations, policy.Create) || !slices.Contains(f.operations, policy.Update))
	})
}

// failsInSeveralWays reports whether a pattern or a deny block is plainly about several fields or elements.
func failsInSeveralWays(w *kyverno.Validation) bool {
	if w.Deny == nil {
		return w.AnyPattern.IsSet() || branches(w.Pattern.Value())
	}
	block := w.Deny.Conditions.Value()
	conditions := slices.Concat(jsonvalue.List(block), jsonvalue.List(block, "any"), jsonvalue.List(block, "all"))
	return len(jsonvalue.List(block, "any")) > 1 || slices.ContainsFunc(conditions, func(condition any) bool {
		return strings.Contains(jsonvalue.String(condition, "key")+jsonvalue.String(condition, "value"), "[")
	})
}

func branches(pattern any) bool {
	fields := jsonvalue.Object(pattern)
	return jsonvalue.List(pattern) != nil || len(fields) > 1 || slices.ContainsFunc(slices.Collect(maps.Values(fields)), branches)
}

// judgeUpdate turns the failure of an update into a skip if the old object has each of its violations too.
func (v *validation) judgeUpdate(s *scope, in input, failure policy.Result) policy.Result {
	request := s.run.Request
	// Refusing Kubernetes' own controllers, or the last step of a deletion, would leave the object stuck.
	aboutRequest := v.aboutRequest || request.Subresource != "" && deniesAll(v.check)
	if s.oldObject == nil || aboutRequest && !request.User.IsController() && !request.OnlyRemovesFinalizers() {
		return failure
	}
	// An explanation shows the values of the request, and not those of the objects that are tried here.
	quiet, env := *s.run, *s.run.Env
	quiet.Env, env.Explain = &env, false
	quiet.SetObject(s.object) // The copy gets memos of its own.
	created := s.rule.asCreated(quiet, s.oldObject)
	if created == nil || v.check.check(created, in).Outcome != policy.Fail {
		return failure
	}
	updated := s.withEvaluation(func(e *evaluation) { e.run = &quiet })
	if failsWhateverTheObject(v.check, updated, in) {
		return failure
	}

	restore := borrowBudget(s.run)
	added, complete := v.addedViolation(created, updated, in)
	restore()
	switch {
	case complete && added != nil:
		failure.Message += " (the update adds a violation" + added.location() + ")"
		return failure
	case !complete && (s.run.Context.Err() != nil || !sameButForMetadata(s.oldObject, s.object)):
		failure.Message += " (the object already fails, but is too large to tell whether the update adds a violation)"
		return failure
	}
	const message = "skipping the rule evaluation as pre-existing violations are allowed"
	return policy.Result{Outcome: policy.Skip, Message: message, Detail: &policy.Detail{Tolerated: new(failure)}}
}

// asCreated returns the scope of a request in which an unknown user creates the object, or nil if the rule does not select that.
func (r *rule) asCreated(run eval.Run, object map[string]any) *scope {
	run.SetObject(object)
	run.Request.Operation, run.Request.OldObject = policy.Create, nil
	c := candidateOf(&run)
	c.unknownUser = true
	if matched, err := r.match.selects(&c, false); err != nil || !matched {
		return nil
	}
	if excluded, err := r.exclude.selects(&c, false); err != nil || excluded {
		return nil
	}
	return r.scopeIn(new(rootScope), &run, policy.Create, object, nil)
}

// addedViolation returns a violation that only the updated object has, if any. It is not complete if the budget ran out.
func (v *validation) addedViolation(created, updated *scope, in input) (added *violation, complete bool) {
	// The object's own violations are those that it has both when it is created and when it is written back unchanged.
	// The others are about the change, as in a rule that keeps a field immutable.
	onCreate := map[string]bool{}
	for _, found := range v.check.violations(created, in) {
		onCreate[found.key] = true
	}
	unchanged := created.recomputed(func(e *evaluation) { e.run, e.operation, e.oldObject = updated.run, policy.Update, e.object })
	before := slices.DeleteFunc(v.check.violations(unchanged, in), func(found violation) bool { return !onCreate[found.key] })

	b := updated.run.Budget
	if after := v.check.violations(updated, in); len(after) > 0 {
		added = firstAdded(b, before, after)
	} else {
		added = &violation{} // The failure did not repeat, so nothing shows that it is an old one.
	}
	return added, b.Err() == nil
}

// spareBudget is what the current policy has left for comparing violations.
type spareBudget struct {
	policy *eval.Program
	budget budget.Budget
}

// borrowBudget swaps in the policy's spare budget, so that a costly comparison cannot make its other rules fail.
func borrowBudget(run *eval.Run) (restore func()) {
	spare := eval.Once(run, func(*eval.Run) *spareBudget { return new(spareBudget) })
	if spare.policy != run.Policy {
		spare.policy = run.Policy
		spare.budget.Reset(run.Context)
	}
	swap := func() { *run.Budget, spare.budget = spare.budget, *run.Budget }
	swap()
	return swap
}

func sameButForMetadata(a, b map[string]any) bool {
	metadata := []string{"metadata"}
	return patch.Equal(jsonvalue.With(a, metadata, nil), jsonvalue.With(b, metadata, nil))
}
