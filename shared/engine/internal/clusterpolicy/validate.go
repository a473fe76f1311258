package clusterpolicy

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// validation is the body of a validate rule.
type validation struct {
	check check
	// allowExisting skips an update that only keeps violations of the old object.
	allowExisting bool
	// aboutRequest marks a rule that judges who asks, so that an old object's failure excuses nothing.
	aboutRequest bool
}

// check judges the scope's object, or the loop element that it is given.
type check interface {
	check(s *scope, in input) policy.Result
	// violations lists every reason for which check fails or gives an error.
	violations(s *scope, in input) []violation
}

// input is what a check gets from the rule and the loops around it.
type input struct {
	// element is set inside a loop whose patterns apply to its elements.
	element    map[string]any
	exceptions []*exception
}

func (c *compiler) validation(r *rule, written *kyverno.Rule, shared settings, rulePath *field.Path) {
	w, path := written.Validate, rulePath.Child("validate")
	r.ruleType, r.action = policy.Validate, c.failureAction(w, shared, path)
	readsUser := c.readsUser
	message := c.Template(w.Message, path.Child("message"))
	c.readsUser = readsUser // A message decides nothing.
	v := &validation{}
	r.body, r.operations = v, policy.Operations()

	// Without an object there is nothing for a pattern to match, so deletions need not come here.
	withObject := allButDelete()
	switch c.exactlyOne(path, choice{"pattern", w.Pattern.IsSet()}, choice{"anyPattern", w.AnyPattern.IsSet()}, choice{"deny", w.Deny != nil},
		choice{"foreach", len(w.ForEach) > 0}, choice{"cel", w.CEL != nil}, choice{"podSecurity", w.PodSecurity != nil}) {
	case "pattern":
		v.check, r.operations = c.patternCheck(w.Pattern, message, path.Child("pattern")), withObject
	case "anyPattern":
		v.check, r.operations = c.anyPatternCheck(w.AnyPattern, message, path.Child("anyPattern")), withObject
	case "podSecurity":
		v.check, r.operations = c.podSecurityCheck(w.PodSecurity, path.Child("podSecurity")), withObject
	case "deny":
		v.check = c.denyCheck(w.Deny, message, path.Child("deny"))
	case "foreach":
		loops := c.loopChecks(w.ForEach, message, path.Child("foreach"))
		v.check = loops
		if len(c.problems) == 0 && !slices.ContainsFunc(loops, func(l loopCheck) bool { return !l.needsObject() }) {
			r.operations = withObject
		}
	case "cel":
		v.check = c.celCheck(written, rulePath)
	}
	c.existingViolations(v, r, written, path)
}

func (v *validation) run(s *scope, exceptions []*exception) policy.Result {
	in := input{exceptions: exceptions}
	result := v.check.check(s, in)
	if result.Outcome == policy.Fail && v.allowExisting && s.operation == policy.Update && !s.run.Request.Miss() {
		return v.judgeUpdate(s, in, result)
	}
	return result
}

func passed(s *scope) policy.Result {
	return policy.Result{Outcome: policy.Pass, Message: s.rule.passMessage}
}

type denyCheck struct {
	conditions *condition.Conditions
	message    *template.Template
}

func (c *compiler) denyCheck(w *kyverno.Deny, message *template.Template, path *field.Path) check {
	return &denyCheck{condition.Compile(c, w.Conditions.Value(), path.Child("conditions")), message}
}

func (d *denyCheck) check(s *scope, _ input) policy.Result {
	denied, messages, err := d.conditions.Evaluate(s)
	switch {
	case err != nil:
		return errorResult("failed to check deny conditions", err)
	case !denied:
		return passed(s)
	}
	message := joinMessages(s, d.message.Message(s), messages)
	if message == "" {
		message = fmt.Sprintf("validation error: rule %s failed", s.rule.name)
	}
	result := policy.Result{Outcome: policy.Fail, Message: message}
	if s.run.Env.Explain {
		return d.explain(s, result)
	}
	return result
}

type celCheck struct{ rule *celpolicy.Rule }

func (c *compiler) celCheck(w *kyverno.Rule, rulePath *field.Path) check {
	cel := w.Validate.CEL
	if len(cel.Expressions)+len(cel.AuditAnnotations) == 0 {
		c.Refuse(field.Required(rulePath.Child("validate", "cel", "expressions"), ""))
	}
	compiled, problems := celpolicy.CompileRule(celpolicy.RuleSpec{
		Preconditions:    w.CELPreconditions,
		Expressions:      cel.Expressions,
		Variables:        cel.Variables,
		AuditAnnotations: cel.AuditAnnotations,
		ParamKind:        cel.ParamKind,
		ParamRef:         cel.ParamRef,
		Message:          w.Validate.Message,
		Effort:           &c.celEffort,
	}, rulePath)
	c.refuseAll(problems)
	if len(problems) == 0 {
		c.reads(compiled.Reads()...)
	}
	return celCheck{compiled}
}

func (c celCheck) check(s *scope, _ input) policy.Result {
	result := c.rule.EvaluateAsPod(s.run, s.object, s.oldObject, s.podTemplate)
	if result.Outcome == policy.Pass {
		result.Message = s.rule.passMessage
	}
	return result
}
