package clusterpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// rule is what all types of rule have in common: when they apply, and their variables.
type rule struct {
	name           string
	ruleType       policy.RuleType
	match, exclude match
	// operations are those on which the body can give a result.
	operations []policy.Operation
	// podTemplate is the path of the Pod template, in an autogen rule.
	podTemplate     []string
	matchConditions *celpolicy.Rule

	context       []contextEntry
	preconditions *condition.Conditions
	extractors    map[string][]extractor
	// imageFields are what a verifyImages rule and its context read of the object.
	imageFields []reads.Field
	usesRoles   bool
	properties  map[string]*template.Template

	// effect is set if the rule writes other objects.
	effect *policy.Effect
	action failureAction
	body   body
	// passMessage is made once, since nearly every result is a pass.
	passMessage string
}

// body is what a rule does. An empty Outcome means that it had nothing to judge or, with no
// Message either, that it has reported for itself.
type body interface {
	run(s *scope, exceptions []*exception) policy.Result
}

func allButDelete() []policy.Operation {
	return []policy.Operation{policy.Create, policy.Update, policy.Connect}
}

func (c *compiler) rule(w *kyverno.Rule, shared settings, path *field.Path) *rule {
	c.defined, c.liveReads, c.usesRoles, c.usesRequest = nil, nil, false, policy.UsesNothing
	c.readsUser, c.objectFields = false, nil
	if hasTargets(w) {
		c.defined = []string{"target"}
	}
	if w.Name == "" {
		c.Refuse(field.Required(path.Child("name"), ""))
	} else if len(w.Name) > policy.MaxRuleName {
		c.Refuse(field.TooLong(path.Child("name"), w.Name, policy.MaxRuleName))
	}
	r := &rule{name: w.Name, matchConditions: shared.matchConditions}
	if c.refuseUnsupported(w, path) {
		return r
	}
	c.selection(r, w, path)
	defer c.noteSources(r, len(c.program.Calls))
	readsBefore := len(c.program.Reads)
	c.validates = isSet(w.Validate) || len(w.VerifyImages) > 0
	r.context = c.context(w.Context, path.Child("context"))
	inContext := c.objectFields
	r.preconditions = condition.Compile(c, w.Preconditions.Value(), path.Child("preconditions"))
	r.extractors = c.extractors(w.ImageExtractors, path.Child("imageExtractors"))
	if len(w.ReportProperties) > 0 {
		r.properties = map[string]*template.Template{}
	}
	for key, value := range w.ReportProperties {
		r.properties[key] = c.Template(value, path.Child("reportProperties").Key(key))
	}
	// Kyverno's own tools write the block that a rule does not use as {}.
	switch c.exactlyOne(path, choice{"validate", isSet(w.Validate)}, choice{"mutate", isSet(w.Mutate)}, choice{"generate", generates(w)},
		choice{"verifyImages", len(w.VerifyImages) > 0}) {
	case "verifyImages":
		c.objectFields = inContext
		c.imageVerification(r, w.VerifyImages, shared, path.Child("verifyImages"))
		r.imageFields = c.objectFields
	case "validate":
		c.validation(r, w, shared, path)
	case "mutate":
		c.noteMergeDifferences(w, path.Child("mutate"))
		if hasTargets(w) {
			c.targetMutation(r, w.Mutate, shared, path.Child("mutate"))
		} else {
			c.mutation(r, w.Mutate, path.Child("mutate"))
		}
	case "generate":
		c.generation(r, w.Generate, shared, path.Child("generate"))
	}
	if r.effect != nil {
		c.finishEffect(r, w, readsBefore)
	}
	if len(w.CELPreconditions) > 0 && (w.Validate == nil || w.Validate.CEL == nil) {
		c.Refuse(field.Forbidden(path.Child("celPreconditions"), "a celPrecondition can only be used with validate.cel"))
	}
	r.usesRoles = c.usesRoles
	c.program.UsesRoles = c.program.UsesRoles || r.usesRoles
	return r
}

func (c *compiler) selection(r *rule, w *kyverno.Rule, path *field.Path) {
	before := len(c.problems)
	r.match, r.exclude = c.match(&w.Match, path.Child("match")), c.match(&w.Exclude, path.Child("exclude"))
	for i := range r.match.filters {
		// A wider match only makes a validate rule stricter, except under applyRules: One, where it stops later rules.
		r.match.filters[i].inAnyNamespace = (isSet(w.Validate) || len(w.VerifyImages) > 0) && !c.program.ApplyOne
	}
	switch {
	case len(c.problems) > before:
	case len(r.match.filters) == 0:
		c.Refuse(field.Required(path.Child("match"), "a rule must match something"))
	case !r.match.namesKinds():
		c.warn("%s: no kinds are named, so the rule applies to every kind", path.Child("match"))
	}
	c.selectNamespaces(&r.match, path.Child("match"))
	c.chargeTargets(r, path.Child("match"))
}

func (c *compiler) refuseUnsupported(w *kyverno.Rule, path *field.Path) bool {
	var found field.ErrorList
	if w.Validate != nil && w.Validate.Manifests.IsSet() {
		found = append(found, eval.Unsupported(path.Child("validate", "manifests"), "manifest verification"))
	}
	if w.Validate != nil && hasContent(w.Validate.Assert.Value()) {
		found = append(found, eval.Unsupported(path.Child("validate", "assert"), "validation by assertion trees"))
	}
	c.refuseAll(found)
	return len(found) > 0
}

func (r *rule) addTo(program *eval.Program) {
	r.passMessage = fmt.Sprintf("validation rule '%s' passed.", r.name)
	_, verifies := r.body.(imageEntries)
	program.AddRule(policy.Rule{
		Name: r.name, Type: r.ruleType, Autogen: r.podTemplate != nil, Targets: r.targets(program.Namespace), Effect: r.effect,
		VerifiesImages: verifies, PinsImages: verifies,
	}, r)
}

// Evaluate runs the rule on one request.
func (r *rule) Evaluate(run *eval.Run) {
	applies, err := r.applies(run)
	switch {
	case err != nil:
		r.report(run, errorResult("failed to match the request", err).BeforeExceptions())
	case applies:
		request := run.Request
		// No result points into the scope, so the rules of a request reuse one allocation.
		root := eval.Once(run, func(*eval.Run) *rootScope { return new(rootScope) })
		s := r.scopeIn(root, run, request.Operation, request.Object, request.OldObject)
		if result := r.judge(s); result.Outcome != "" {
			r.report(run, r.withProperties(s, result))
		} else if result.Message != "" {
			run.NoMatch("%s", result.Message)
		}
	}
}

func (r *rule) applies(run *eval.Run) (bool, error) {
	c := candidateOf(run)
	// If there is no user, as in a background scan, the subjects and roles in match count as met.
	ignoreUser := r.match.asksAboutUser() && (run.Request.UserMatched || hasNoUser(run))
	matched, matchErr := r.match.selects(&c, ignoreUser)
	if matchErr == nil && !matched {
		if run.Env.Explain {
			run.NoMatch("not selected by match: %s", r.match.whyNot(&c, ignoreUser))
		}
		return false, nil
	}
	excluded, err := r.exclude.selects(&c, false)
	switch {
	case err == nil && excluded:
		if run.Env.Explain {
			run.NoMatch("selected by exclude: %s", r.exclude.why(&c))
		}
		return false, nil
	case matchErr != nil:
		return false, matchErr
	case err != nil || r.matchConditions == nil || r.effect != nil && r.matchConditions.UsesRequest() && (run.Request.UserMatched || hasNoUser(run)):
		return true, err
	}
	switch result := r.matchConditions.EvaluateAsPod(run, run.Request.Object, run.Request.OldObject, r.podTemplate); result.Outcome {
	case policy.Error:
		return false, fmt.Errorf("webhookConfiguration.matchConditions: %s", result.Message)
	case policy.Skip:
		run.NoMatch("webhookConfiguration.matchConditions do not hold")
		return false, nil
	default:
		return true, nil
	}
}

func (r *rule) judge(s *scope) policy.Result {
	holds, messages, err := r.preconditions.Evaluate(s)
	switch {
	case err != nil:
		return errorResult("failed to evaluate preconditions", err).BeforeExceptions()
	case !holds:
		return policy.Result{Outcome: policy.Skip, Message: joinMessages(s, "preconditions not met", messages), Detail: r.lapsed(s)}
	}
	whole, partial, err := exceptionsFor(s)
	switch {
	case len(whole) > 0:
		return excepted(whole)
	case err != nil:
		// The rule still decides: an exception that cannot be evaluated exempts nothing.
		s.run.Note("exception", err.Error())
	}
	return r.body.run(s, partial)
}

func (r *rule) report(run *eval.Run, result policy.Result) {
	if r.effect != nil {
		run.Report(result)
		return
	}
	result.Actions = r.action.actions(r.action.base)
	if result.Outcome == policy.Fail || result.Outcome == policy.Error {
		var err error
		if result.Actions, err = r.action.decide(run); err != nil {
			result.Outcome, result.Message = policy.Error, fmt.Sprintf("%s; failed to find the failure action: %v", result.Message, err)
		}
	}
	run.Report(result)
}

func (r *rule) withProperties(s *scope, result policy.Result) policy.Result {
	if len(r.properties) == 0 {
		return result
	}
	detail := *cmp.Or(result.Detail, &policy.Detail{})
	properties := map[string]string{}
	for key, value := range r.properties {
		properties[key] = value.Message(s)
	}
	maps.Copy(properties, detail.Properties)
	detail.Properties, result.Detail = properties, &detail
	return result
}

func errorResult(doing string, err error) policy.Result {
	return policy.Result{Outcome: policy.Error, Message: doing + ": " + err.Error()}
}

func joinMessages(s *scope, first string, rest []*template.Template) string {
	if len(rest) == 0 {
		return first
	}
	var parts []string
	if first != "" {
		parts = append(parts, first)
	}
	for _, message := range rest {
		parts = append(parts, message.Message(s))
	}
	return strings.Join(parts, "; ")
}
