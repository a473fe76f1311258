// Package authzpolicy is the front end of AuthorizationPolicy.
package authzpolicy

import (
	"cmp"
	"encoding/json"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/plimsoll"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	modeEnforce = "Enforce"
	modeAudit   = "Audit"
)

// Policies returns the front end.
func Policies() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compile), StandIn: standIn}
}

func compile(source eval.Source, spec *plimsoll.AuthorizationSpec) field.ErrorList {
	path, c := field.NewPath("spec"), celenv.NewCompiler(celenv.Authorization, nil)
	c.Refuse(check(path, spec)...)
	for i, variable := range spec.Variables {
		c.Variable(path.Child("variables").Index(i), variable.Name, variable.Expression)
	}
	rules := make([]*rule, len(spec.Rules))
	for i, written := range spec.Rules {
		at := path.Child("rules").Index(i)
		c.Refuse(checkMatch(at.Child("match"), written.Match)...)
		rules[i] = &rule{deny: c.Compile(at.Child("deny"), written.Deny, celenv.Bool), message: strings.TrimSpace(written.Message), actions: policy.Deny}
		if written.MessageExpression != "" {
			rules[i].messageExpression = c.Compile(at.Child("messageExpression"), written.MessageExpression, celenv.Text)
		}
		if spec.Mode == modeAudit {
			rules[i].actions = policy.Audit
		}
		source.Program.Warnings = append(source.Program.Warnings, verbWarnings(at.Child("match"), written.Match)...)
	}
	variables, _, problems := c.Finish()
	for i, r := range rules {
		r.variables = variables
		add(source.Program, spec.Rules[i], r)
	}
	source.Program.IgnoreErrors = spec.FailurePolicy == admissionv1.Ignore
	return problems
}

func check(path *field.Path, spec *plimsoll.AuthorizationSpec) (problems field.ErrorList) {
	if mode := cmp.Or(spec.Mode, modeEnforce); mode != modeEnforce && mode != modeAudit {
		problems = append(problems, field.NotSupported(path.Child("mode"), mode, []string{modeAudit, modeEnforce}))
	}
	if failure := cmp.Or(spec.FailurePolicy, admissionv1.Fail); failure != admissionv1.Fail && failure != admissionv1.Ignore {
		problems = append(problems, field.NotSupported(path.Child("failurePolicy"), failure, []admissionv1.FailurePolicyType{admissionv1.Fail, admissionv1.Ignore}))
	}
	if len(spec.Rules) == 0 {
		problems = append(problems, field.Required(path.Child("rules"), ""))
	}
	taken := map[string]bool{}
	for i, written := range spec.Rules {
		switch at := path.Child("rules").Index(i).Child("name"); {
		case written.Name == "":
			problems = append(problems, field.Required(at, ""))
		case taken[written.Name]:
			problems = append(problems, field.Duplicate(at, written.Name))
		}
		taken[written.Name] = true
	}
	return problems
}

// standIn covers what each rule matches. A match that cannot be read matches nothing, since denying
// every request instead would lock the cluster out.
func standIn(source eval.Source, evaluator eval.Evaluator) {
	var spec plimsoll.AuthorizationSpec
	// This decoder ignores unknown fields and values of the wrong type.
	_ = json.Unmarshal(source.Spec, &spec)
	if spec.Mode == modeAudit {
		return
	}
	source.Program.Partial = len(spec.Rules) == 0
	for _, written := range spec.Rules {
		add(source.Program, written, evaluator)
		source.Program.Partial = source.Program.Partial || len(checkMatch(field.NewPath("match"), written.Match)) > 0
	}
	source.Program.IgnoreErrors = spec.FailurePolicy == admissionv1.Ignore
}

func add(program *eval.Program, written plimsoll.AuthorizationRule, evaluator eval.Evaluator) {
	program.AddRule(policy.Rule{Name: written.Name, Type: policy.Authorize}, matched{written.Match, evaluator})
}

type rule struct {
	variables               *celenv.Variables
	deny, messageExpression *celenv.Expression
	message                 string
	actions                 policy.Actions
}

func (r *rule) Evaluate(run *eval.Run) {
	scope := celenv.NewScope(run, r.variables, celenv.Inputs{Request: eval.Once(run, newRequest).fields})
	switch denied, err := r.deny.Bool(scope); {
	case err != nil:
		run.Report(policy.Result{Outcome: policy.Error, Message: r.deny.Path + ": " + err.Error(), Actions: r.actions})
	case denied:
		run.Report(policy.Result{Outcome: policy.Fail, Message: r.denialMessage(scope), Actions: r.actions})
	default:
		run.Report(policy.Result{Outcome: policy.Pass, Actions: r.actions})
	}
}

// denialMessage never fails: that would turn a denial into an error, which a policy may ignore.
func (r *rule) denialMessage(scope *celenv.Scope) string {
	var computed string
	if r.messageExpression != nil {
		computed, _ = r.messageExpression.Text(scope)
	}
	return cmp.Or(strings.TrimSpace(computed), r.message, "the request is denied")
}
