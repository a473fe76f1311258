package celpolicy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Generating returns the front end of GeneratingPolicy and NamespacedGeneratingPolicy. One that
// does not compile has no stand-in, since it could not have refused or changed a request.
func Generating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileGenerating), Vet: vetGenerating}
}

func compileGenerating(source eval.Source, spec *policies.GeneratingSpec) field.ErrorList {
	settings := cmp.Or(spec.Evaluation, &policies.GeneratingEvaluation{})
	effect := &policy.Effect{
		Synchronize: settings.Synchronize.Or(false), Orphan: settings.OrphanDownstreamOnPolicyDelete.Or(false),
		Existing: settings.GenerateExisting.Or(false), ServerSideApply: spec.UseServerSideApply || settings.UseServerSideApply,
		SeesOwnWrites: !ptr.Deref(settings.SkipBackgroundRequests, true),
	}
	cs := &commonSpec{Common: spec.Common, phase: policy.Generate, match: spec.MatchConstraints, evaluation: policies.Evaluation{Admission: settings.Admission}}
	c, path := newCompiler(source.Program), field.NewPath("spec")
	tracer := c.TraceKinds(true)
	problems := cs.compileEffect(c, source.Program, effect, func() body {
		if len(spec.Generate) == 0 {
			c.Refuse(field.Required(path.Child("generate"), ""))
		}
		g := &generation{annotations: compileAnnotations(c, path.Child("auditAnnotations"), spec.AuditAnnotations)}
		for i, written := range spec.Generate {
			switch at := path.Child("generate").Index(i); {
			case written.Template == nil:
				g.steps = append(g.steps, generationStep{expression: c.Compile(at.Child("expression"), written.Expression, celenv.Anything)})
			case written.Expression != "":
				c.Refuse(field.Forbidden(at.Child("template"), "cannot be used together with expression"))
			default:
				template := compileTemplate(c, at.Child("template"), written.Template)
				g.steps, effect.Writes = append(g.steps, generationStep{template: template}), append(effect.Writes, template.kinds...)
			}
		}
		return g
	})
	effect.Writes = append(effect.Writes, tracer.Generated...)
	return problems
}

// compileEffect adds a rule that writes other objects. Its lookups are made live, so no service
// subscribes to them.
func (cs *commonSpec) compileEffect(c *celenv.Compiler, program *eval.Program, effect *policy.Effect, compileBody func() body) field.ErrorList {
	matcher, problems := cs.compileMatch(program)
	c.Refuse(problems...)
	p := &kyvernoPolicy{matcher: matcher, conditions: cs.compileConditions(c, cs.Variables)}
	p.body = compileBody()
	variables, reads, problems := c.Finish()
	p.variables, effect.Reads, effect.NeedsRequest = variables, eval.ReachesOf(reads), c.UsesRequest()
	effect.Uses, effect.Calls = c.RequestUse(), c.Calls()
	if c.ReadsAnyKind() {
		effect.Reads = append(effect.Reads, policy.AnyKind())
	}
	phase := cs.phase
	if effect.OnItself {
		phase = policy.Mutate
	} else {
		program.Reads = matcher.reads()
		program.Warnings = slices.Concat(matcher.warnings(field.NewPath("spec", "matchConstraints")), cs.warnings)
	}
	targets := matcher.targets(program.Namespace, phase)
	p.onDelete = onDeleteOf(c, effect, targets)
	program.AddRule(policy.Rule{Type: cs.phase, Targets: targets, Effect: effect}, p)
	if len(problems) == 0 {
		narrowWebhooks(program.Rules[len(program.Rules)-1:], cs.MatchConditions)
	}
	return problems
}

// MayApply implements eval.Triggered.
func (p *kyvernoPolicy) MayApply(run *eval.Run) bool {
	reason, _ := p.mismatch(run)
	return reason == ""
}

// generation is the body of a GeneratingPolicy.
type generation struct {
	steps       []generationStep
	annotations annotations
}

// generationStep has exactly one of its fields set.
type generationStep struct {
	expression *celenv.Expression
	template   *objectTemplate
}

func (g *generation) apply(s subject) policy.Result {
	s.run.BeginGeneration()
	// A new scope evaluates the variables again, so that an object which a match condition looked up is recorded as a source.
	s.scope = celenv.NewScope(s.run, s.variables, s.inputs)
	for _, step := range g.steps {
		if step.template != nil {
			if err := step.template.generate(s); err != nil {
				return errorResult(err)
			}
		} else if _, err := step.expression.JSON(s.scope); err != nil {
			return expressionError(step.expression, err)
		}
	}
	generated := s.run.Generated()
	result := g.annotations.addTo(policy.Result{Outcome: policy.Pass}, s.scope)
	if result.Outcome != policy.Pass {
		return result
	}
	if result.Detail != nil {
		generated.Detail.Properties = result.Detail.Properties
	}
	return generated
}
