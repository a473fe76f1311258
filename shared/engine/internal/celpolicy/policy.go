package celpolicy

import (
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxTimeoutSeconds is the API server's limit for a webhook.
const maxTimeoutSeconds = 30

// outline is what ValidatingPolicy and MutatingPolicy have in common.
type outline struct {
	policies.Common
	phase       policy.RuleType
	match       *admissionv1.MatchResources
	evaluation  policies.Evaluation
	controllers *policies.PodControllers
	// warnings are those that only one of the kinds has.
	warnings []string
}

// body is what a policy does with a request that it applies to. An empty Outcome means that it
// has reported for itself.
type body interface {
	apply(s subject) policy.Result
}

// subject is one request as a policy sees it.
type subject struct {
	run       *eval.Run
	variables *celenv.Variables
	inputs    celenv.Inputs
	// template is the path of the Pod template that stands for the object, under autogen.
	template []string
	// scope is for the object as the policy found it.
	scope *celenv.Scope
}

// showing returns the subject with another object.
func (s subject) showing(object map[string]any) subject {
	if s.template != nil {
		s.inputs.Pod = jsonops.OrNull(autogen.View(object, s.template))
	}
	s.inputs.Object = jsonops.OrNull(object)
	s.scope = celenv.NewScope(s.run, s.variables, s.inputs)
	return s
}

// kyvernoPolicy evaluates a ValidatingPolicy or MutatingPolicy, and its autogen rule for controllers.
type kyvernoPolicy struct {
	matcher    *matcher
	variables  *celenv.Variables
	conditions conditions
	body       body
	actions    policy.Actions
}

func newCompiler(program *eval.Program) *celenv.Compiler {
	if program.Namespace != "" {
		return celenv.NewCompiler(celenv.NamespacedKyverno, nil)
	}
	return celenv.NewCompiler(celenv.Kyverno, nil)
}

// compile fills in the program. compileBody is called once the variables are declared.
func (o *outline) compile(program *eval.Program, actions policy.Actions, compileBody func(*celenv.Compiler) body) field.ErrorList {
	c := newCompiler(program)
	p := &kyvernoPolicy{actions: actions}
	c.Refuse(o.addRules(program, p)...)
	p.conditions = o.compileConditions(c, o.Variables)
	p.body = compileBody(c)
	variables, reads, problems := c.Finish()
	p.variables, program.Reads = variables, append(program.Reads, reads...)
	if len(problems) == 0 {
		narrow(program.Rules, o.MatchConditions)
	}
	return problems
}

// compileConditions declares the variables first. What reaches a Pod template is as in Kyverno,
// where a mutating policy's variables always see the controller.
func (o *outline) compileConditions(c *celenv.Compiler, variables []admissionv1.Variable) conditions {
	if o.phase == policy.Validate {
		c.SetReach(celenv.ReachMetadata)
	}
	compileVariables(c, field.NewPath("spec", "variables"), variables)
	if o.phase == policy.Mutate {
		c.SetReach(celenv.ReachLabels)
	}
	return compileConditions(c, field.NewPath("spec", "matchConditions"), o.MatchConditions)
}

// addRules sets everything in the program that does not depend on an expression. It does as
// much as it can of an outline that has problems.
func (o *outline) addRules(program *eval.Program, p *kyvernoPolicy) field.ErrorList {
	path := field.NewPath("spec", "matchConstraints")
	problems := o.describe(program)
	matcher, wrong := compileMatcher(path, o.match)
	p.matcher, problems = matcher, append(problems, wrong...)
	if o.evaluation.Mode == policies.ModeJSON {
		program.AddRule(policy.Rule{Type: o.phase, Payload: true}, p)
		return problems
	}
	if len(matcher.spec.ResourceRules) == 0 {
		return append(problems, field.Required(path.Child("resourceRules"), ""))
	}
	targets := matcher.targets(program.Namespace, o.phase)
	program.AddRule(policy.Rule{Type: o.phase, Targets: targets}, p)
	controllers, warnings := chosenControllers(o.controllers)
	if matcher.isForPodsAlone() && len(targets) > 0 && len(controllers) > 0 {
		program.AddRule(policy.Rule{Type: o.phase, Autogen: true, Targets: controllerTargets(targets[0], controllers)}, p)
	}
	program.Reads, program.Warnings = matcher.reads(), slices.Concat(matcher.warnings(path), warnings, o.warnings)
	return problems
}

func (o *outline) describe(program *eval.Program) field.ErrorList {
	spec := field.NewPath("spec")
	problems := setFailurePolicy(program, o.FailurePolicy)
	program.Admission, program.Background = o.evaluation.Admission.Or(true), o.evaluation.Background.Or(true)
	switch mode := o.evaluation.Mode; mode {
	case "", policies.ModeKubernetes:
	case policies.ModeJSON:
		program.Admission, program.Background = false, false
	default:
		problems = append(problems, unknownMode(spec.Child("evaluation", "mode"), mode))
	}
	if o.WebhookConfiguration != nil && o.WebhookConfiguration.TimeoutSeconds != nil {
		seconds := *o.WebhookConfiguration.TimeoutSeconds
		if seconds < 1 || seconds > maxTimeoutSeconds {
			return append(problems, field.Invalid(spec.Child("webhookConfiguration", "timeoutSeconds"), seconds, "must be from 1 to 30"))
		}
		program.Timeout = time.Duration(seconds) * time.Second
	}
	return problems
}

// notGenerated warns of a request for a native policy. The verdicts are the same without one.
func notGenerated(asked *policies.Switch, name, kind string) []string {
	if !asked.Or(false) {
		return nil
	}
	return []string{fmt.Sprintf("spec.autogen.%s.enabled: no %s is generated; admission enforces the policy itself", name, kind)}
}

func unknownMode(path *field.Path, mode policies.Mode) *field.Error {
	return field.NotSupported(path, mode, []policies.Mode{policies.ModeKubernetes, policies.ModeJSON})
}

func setFailurePolicy(program *eval.Program, spec *admissionv1.FailurePolicyType) field.ErrorList {
	program.IgnoreErrors = spec != nil && *spec == admissionv1.Ignore
	if spec != nil && !program.IgnoreErrors && *spec != admissionv1.Fail {
		return field.ErrorList{field.NotSupported(field.NewPath("spec", "failurePolicy"), *spec, []string{"Fail", "Ignore"})}
	}
	return nil
}

func (p *kyvernoPolicy) Evaluate(run *eval.Run) {
	var result policy.Result
	switch reason, err := p.mismatch(run); {
	case reason != "":
		run.NoMatch("%s", reason)
		return
	case err != nil:
		result = errorResult(err)
	default:
		result = p.judge(run)
	}
	if result.Outcome != "" {
		result.Actions = p.actions
		run.Report(result)
	}
}

func (p *kyvernoPolicy) mismatch(run *eval.Run) (string, error) {
	switch {
	case run.Rule.Payload:
		return "", nil
	case run.Rule.Autogen:
		// Its targets say everything that the one resource rule does.
		return p.matcher.selectorMismatch(run)
	default:
		return p.matcher.mismatch(run)
	}
}

func (p *kyvernoPolicy) judge(run *eval.Run) policy.Result {
	s := subject{run: run, variables: p.variables, inputs: inputsOf(run)}
	if len(run.Attachments) > 0 {
		granted := exceptionsFor(run)
		if result, exempt := granted.exemption(); exempt {
			return result
		}
		s.inputs.AllowedImages, s.inputs.AllowedValues = granted.allowances()
	}
	if run.Rule.Autogen {
		views := eval.Once(run, newPodViews)
		s.template, s.inputs.Pod, s.inputs.OldPod = views.template, views.object, views.oldObject
	}
	// Results hold plain JSON, so each policy can have the scope of the one before.
	s.scope = eval.Once(run, func(*eval.Run) *celenv.Scope { return new(celenv.Scope) }).Reset(run, p.variables, s.inputs)
	switch result := p.conditions.check(s.scope); {
	case result.Outcome == policy.Pass, run.Request.UserMatched:
		return p.body.apply(s)
	case run.Policy.IgnoreErrors && (run.Rule.Effect == nil || !run.Rule.Effect.Synchronize):
		// As with a webhook's match conditions, one that fails then means no match, unless no match would delete.
		result.Outcome = policy.Skip
		return result
	default:
		return result
	}
}

// podViews are a controller's objects as policies for Pods see them.
type podViews struct {
	template          []string
	object, oldObject any
}

func newPodViews(run *eval.Run) *podViews {
	request := run.Request
	views := &podViews{template: autogen.TemplateOfResource(request.Resource.Resource)}
	views.object = jsonops.OrNull(autogen.View(request.Object, views.template))
	views.oldObject = jsonops.OrNull(autogen.View(request.OldObject, views.template))
	return views
}
