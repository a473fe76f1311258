package celpolicy

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// decodeLeniently decodes what it can. This decoder ignores unknown fields and values of the wrong type.
func decodeLeniently[T any](source eval.Source) *T {
	spec := new(T)
	_ = json.Unmarshal(source.Spec, spec)
	return spec
}

func standInValidating(source eval.Source, evaluator eval.Evaluator) {
	spec := decodeLeniently[policies.ValidatingSpec](source)
	if actions, _ := compileActions(spec.ValidationActions); actions.Has(policy.Deny) {
		validatingCommon(spec).standIn(source.Program, evaluator)
	}
}

func standInMutating(source eval.Source, evaluator eval.Evaluator) {
	// A policy with targets would have left the admitted object alone.
	if spec := decodeLeniently[policies.MutatingSpec](source); !hasTargets(spec) {
		mutatingCommon(spec).standIn(source.Program, evaluator)
	}
}

// standIn keeps the policy's constraints, exceptions and, if they compile, its match conditions,
// so that it refuses only the requests that the policy would have judged.
func (cs *commonSpec) standIn(program *eval.Program, evaluator eval.Evaluator) {
	p := &kyvernoPolicy{actions: policy.Deny, body: standInBody{evaluator}}
	_ = cs.addRules(program, p)
	// Conditions seldom use variables, so try without them first, in case a variable is what is broken.
	for _, variables := range [][]admissionv1.Variable{nil, cs.Variables} {
		c := newCompiler(program)
		conditions := cs.compileConditions(c, variables)
		if compiled, reads, problems := c.Finish(); len(problems) == 0 {
			p.variables, p.conditions, program.Reads = compiled, conditions, append(program.Reads, reads...)
			narrowWebhooks(program.Rules, cs.MatchConditions)
			return
		}
	}
}

// standInBody is the body of a stand-in.
type standInBody struct{ evaluator eval.Evaluator }

// apply removes the evaluator's result from the run and returns it, because the caller reports it.
func (r standInBody) apply(s subject) policy.Result {
	r.evaluator.Evaluate(s.run)
	last := len(s.run.Results) - 1
	result := s.run.Results[last]
	s.run.Results = s.run.Results[:last]
	return result
}
