package celpolicy

import (
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// commonSpec is the part of a spec that the validating, mutating and generating kinds share.
type commonSpec struct {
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

// withObject returns the subject with another object. Under autogen, expressions see its Pod.
func (s subject) withObject(object map[string]any) subject {
	s.inputs.Object = podOf(s.run, object, s.template)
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
	onDelete   onDelete
	// conditionsUseRequest is set if the conditions or variables read request data that is not stored.
	conditionsUseRequest bool
}

func newCompiler(program *eval.Program) *celenv.Compiler {
	switch {
	case program.Kind.Kind == "ImageValidatingPolicy":
		return celenv.NewCompiler(celenv.Images, nil)
	case program.Kind.Kind == "NamespacedImageValidatingPolicy":
		return celenv.NewCompiler(celenv.NamespacedImages, nil)
	case program.Namespace != "":
		return celenv.NewCompiler(celenv.NamespacedKyverno, nil)
	}
	return celenv.NewCompiler(celenv.Kyverno, nil)
}

// compile fills in the program. compileBody is called once the variables are declared.
func (cs *commonSpec) compile(program *eval.Program, actions policy.Actions, compileBody func(*celenv.Compiler) body) field.ErrorList {
	c := newCompiler(program)
	p := &kyvernoPolicy{actions: actions}
	c.Refuse(cs.addRules(program, p)...)
	p.conditions = cs.compileConditions(c, cs.Variables)
	p.conditionsUseRequest = c.UsesRequest()
	p.body = compileBody(c)
	program.Differences = append(program.Differences, c.TagDifferences()...)
	variables, reads, problems := c.Finish()
	p.variables, program.Reads = variables, append(program.Reads, reads...)
	program.Calls = append(program.Calls, c.Calls()...)
	program.ReadsAnyKind = c.ReadsAnyKind()
	if len(problems) == 0 {
		narrowWebhooks(program.Rules, cs.MatchConditions)
	}
	return problems
}

// compileConditions compiles the variables and then the match conditions.
func (cs *commonSpec) compileConditions(c *celenv.Compiler, variables []admissionv1.Variable) conditions {
	compileVariables(c, field.NewPath("spec", "variables"), variables)
	return compileConditions(c, field.NewPath("spec", "matchConditions"), cs.MatchConditions)
}

// addRules sets everything in the program that does not depend on an expression. It does as
// much as it can even if the spec has problems, because a stand-in needs the rules.
func (cs *commonSpec) addRules(program *eval.Program, p *kyvernoPolicy) field.ErrorList {
	matcher, problems := cs.compileMatch(program)
	p.matcher = matcher
	if cs.evaluation.Mode == policies.ModeJSON {
		program.AddRule(policy.Rule{Type: cs.phase, Payload: true}, p)
		return problems
	}
	if len(matcher.spec.ResourceRules) == 0 {
		return problems
	}
	targets := matcher.targets(program.Namespace, cs.phase)
	program.AddRule(policy.Rule{Type: cs.phase, Targets: targets}, p)
	controllers, warnings := chosenControllers(cs.controllers)
	if matcher.matchesOnlyPods() && len(targets) > 0 && len(controllers) > 0 {
		program.AddRule(policy.Rule{Type: cs.phase, Autogen: true, Targets: controllerTargets(targets[0], controllers)}, p)
	}
	program.Reads = matcher.reads()
	program.Warnings = slices.Concat(matcher.warnings(field.NewPath("spec", "matchConstraints")), warnings, cs.warnings)
	return problems
}

// compileMatch applies the policy's settings to the program, and compiles its matchConstraints.
func (cs *commonSpec) compileMatch(program *eval.Program) (*matcher, field.ErrorList) {
	path := field.NewPath("spec", "matchConstraints")
	matcher, problems := compileMatcher(path, cs.match)
	if len(matcher.spec.ResourceRules) == 0 && cs.evaluation.Mode != policies.ModeJSON {
		problems = append(problems, field.Required(path.Child("resourceRules"), ""))
	}
	return matcher, append(cs.applySettings(program), problems...)
}

func (cs *commonSpec) applySettings(program *eval.Program) (problems field.ErrorList) {
	spec := field.NewPath("spec")
	failurePolicy := ptr.Deref(cs.FailurePolicy, admissionv1.Fail)
	program.IgnoreErrors = failurePolicy == admissionv1.Ignore
	if !program.IgnoreErrors && failurePolicy != admissionv1.Fail {
		problems = append(problems, field.NotSupported(spec.Child("failurePolicy"), failurePolicy, []string{"Fail", "Ignore"}))
	}
	program.Admission, program.Background = cs.evaluation.Admission.Or(true), cs.evaluation.Background.Or(true)
	switch mode := cs.evaluation.Mode; mode {
	case "", policies.ModeKubernetes:
	case policies.ModeJSON:
		program.Admission, program.Background = false, false
	default:
		problems = append(problems, unknownMode(spec.Child("evaluation", "mode"), mode))
	}
	if cs.WebhookConfiguration != nil && cs.WebhookConfiguration.TimeoutSeconds != nil {
		seconds := *cs.WebhookConfiguration.TimeoutSeconds
		timeout := time.Duration(seconds) * time.Second
		if timeout < time.Second || timeout > policy.MaxTimeout {
			return append(problems, field.Invalid(spec.Child("webhookConfiguration", "timeoutSeconds"), seconds, "must be from 1 to 30"))
		}
		program.Timeout = timeout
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

func (p *kyvernoPolicy) Evaluate(run *eval.Run) {
	var result policy.Result
	switch reason, err := p.mismatch(run); {
	case reason != "":
		run.NoMatch("%s", reason)
		return
	case err != nil:
		result = errorResult(err).BeforeExceptions()
	default:
		result = p.judge(run)
	}
	if result.Outcome != "" {
		result.Actions = p.actions
		run.Report(result)
	}
}

// OnlyAudits implements eval.Auditor. An ImageValidatingPolicy pins under Audit too, which changes the answer.
func (p *kyvernoPolicy) OnlyAudits(run *eval.Run) bool {
	return p.actions == policy.Audit && !run.Pinning
}

func (p *kyvernoPolicy) mismatch(run *eval.Run) (string, error) {
	switch {
	case run.Rule.Payload:
		return "", nil
	case run.Rule.Autogen:
		// The rule's targets have already matched the resource and operation, so only the selectors are left.
		return p.matcher.selectorMismatch(run)
	default:
		return p.matcher.mismatch(run)
	}
}

func (p *kyvernoPolicy) judge(run *eval.Run) policy.Result {
	s := subject{run: run, variables: p.variables, inputs: inputsOf(run)}
	switch {
	case run.Request.Operation != policy.Delete:
	case p.onDelete == skipDeletion:
		return policy.Result{Outcome: policy.Skip, Message: "the trigger is deleted"}
	case p.onDelete == deletedObject:
		s.inputs.Object = s.inputs.OldObject
	}
	if len(run.Attachments) > 0 {
		// An exception that fails exempts nothing. It must not fail the policy, whose errors may be ignored.
		granted, _ := matchExceptions(run)
		if result, exempt := granted.exemption(); exempt {
			return result
		}
		s.inputs.AllowedImages, s.inputs.AllowedValues = granted.allowances()
	}
	if run.Rule.Autogen {
		s.template = autogen.TemplateOfResource(run.Request.Resource.Resource)
		s.inputs.Object, s.inputs.OldObject = podOf(run, run.Request.Object, s.template), podOf(run, run.Request.OldObject, s.template)
	}
	// Results hold plain JSON, so each policy can reuse the memory of the previous one's scope.
	s.scope = eval.Once(run, func(*eval.Run) *celenv.Scope { return new(celenv.Scope) }).Reset(run, p.variables, s.inputs)
	switch result := p.conditions.check(s.scope); {
	case result.Outcome == policy.Pass, run.Request.UserMatched:
		return p.body.apply(s)
	case run.Policy.IgnoreErrors && (run.Rule.Effect == nil || !run.Rule.Effect.Synchronize):
		// As in a webhook with failurePolicy: Ignore, an error in a condition means no match. A synchronized
		// rule keeps the error, because no match would delete the objects that it generated.
		result.Outcome = policy.Skip
		return result
	default:
		return result
	}
}

// podOf returns object, or its Pod if it has a template, as a JSON value.
func podOf(run *eval.Run, object map[string]any, template []string) any {
	return jsonops.OrNull(autogen.Pod(run, object, template))
}
