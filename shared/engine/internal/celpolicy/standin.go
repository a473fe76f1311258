package celpolicy

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// salvage decodes what it can. This decoder passes over unknown fields and values of the wrong type.
func salvage[T any](source eval.Source) *T {
	spec := new(T)
	_ = json.Unmarshal(source.Spec, spec)
	return spec
}

func standInValidating(source eval.Source, evaluator eval.Evaluator) {
	spec := salvage[policies.ValidatingSpec](source)
	if actions, _ := compileActions(spec.ValidationActions); actions.Has(policy.Deny) {
		validatingOutline(spec).standIn(source.Program, evaluator)
	}
}

func standInMutating(source eval.Source, evaluator eval.Evaluator) {
	// A policy with targets would have left the admitted object alone.
	if spec := salvage[policies.MutatingSpec](source); !hasTargets(spec) {
		mutatingOutline(spec).standIn(source.Program, evaluator)
	}
}

// standIn keeps the policy's constraints, exceptions and, if they compile, its match conditions,
// so that it refuses only the requests that the policy would have judged.
func (o *outline) standIn(program *eval.Program, evaluator eval.Evaluator) {
	p := &kyvernoPolicy{actions: policy.Deny, body: refusal{evaluator}}
	_ = o.addRules(program, p)
	// Conditions seldom use variables, so a broken variable need not cost them.
	for _, variables := range [][]admissionv1.Variable{nil, o.Variables} {
		c := newCompiler(program)
		conditions := o.compileConditions(c, variables)
		if compiled, reads, problems := c.Finish(); len(problems) == 0 {
			p.variables, p.conditions, program.Reads = compiled, conditions, append(program.Reads, reads...)
			narrow(program.Rules, o.MatchConditions)
			return
		}
	}
}

// refusal is the body of a stand-in.
type refusal struct{ evaluator eval.Evaluator }

// apply takes back what the evaluator reports, for the policy to report in its turn.
func (r refusal) apply(s subject) policy.Result {
	r.evaluator.Evaluate(s.run)
	last := len(s.run.Results) - 1
	result := s.run.Results[last]
	s.run.Results = s.run.Results[:last]
	return result
}
