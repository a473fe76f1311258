package clusterpolicy

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/podsecurity"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// exception is a compiled PolicyException.
type exception struct {
	key string
	// rules holds patterns of rule names, by the key of their policy.
	rules      map[string][]string
	match      match
	conditions *condition.Conditions
	usesRoles  bool
	// waivers, if there are any, are all that the exception grants of a podSecurity rule.
	waivers []podsecurity.Waiver
}

// Exceptions is the front end for PolicyException. One that does not compile exempts nothing,
// so it has no stand-in.
func Exceptions() eval.FrontEnd { return eval.FrontEnd{Compile: compileException, Vet: vetException} }

func compileException(source eval.Source) field.ErrorList {
	var spec kyverno.ExceptionSpec
	if problems := eval.DecodeSpec(source, &spec); len(problems) > 0 {
		return problems
	}
	program, path := source.Program, field.NewPath("spec")
	c := &compiler{program: program, forException: true}
	e := &exception{
		key:        program.Key(),
		rules:      map[string][]string{},
		match:      c.match(&spec.Match, path.Child("match")),
		conditions: condition.Compile(c, spec.Conditions.Value(), path.Child("conditions")),
	}
	if len(e.match.filters) == 0 {
		c.Refuse(field.Required(path.Child("match"), "an exception must match something"))
	}
	waivers, problems := podsecurity.CompileWaivers(spec.PodSecurity, path.Child("podSecurity"))
	c.refuseAll(problems)
	e.waivers, e.usesRoles = waivers, c.usesRoles

	if len(spec.Exceptions) == 0 {
		c.Refuse(field.Required(path.Child("exceptions"), ""))
	}
	for i, excepted := range spec.Exceptions {
		c.require(excepted.PolicyName, path.Child("exceptions").Index(i).Child("policyName"))
		ref := eval.Ref{Kind: "ClusterPolicy", Name: excepted.PolicyName}
		if namespace, name, found := strings.Cut(excepted.PolicyName, "/"); found {
			ref = eval.Ref{Kind: "Policy", Namespace: namespace, Name: name}
		}
		program.AttachesTo = append(program.AttachesTo, ref)
		e.rules[excepted.PolicyName] = append(e.rules[excepted.PolicyName], excepted.RuleNames...)
	}
	program.AttachesIn = e.match.onlyNamespaces()
	program.Attachment, program.UsesRoles = e, program.UsesRoles || e.usesRoles
	program.Admission, program.Background = true, spec.Background == nil || *spec.Background
	return c.problems
}

// Key is namespace/name.
func (e *exception) Key() string { return e.key }

// exceptionsFor returns the exceptions that exempt the request from the whole rule, and those
// that only waive Pod Security controls. Each is judged by itself.
func exceptionsFor(s *scope) (whole, partial []*exception, lastErr error) {
	for _, attachment := range s.run.Attachments {
		e, ok := attachment.(*exception)
		if !ok || !s.run.Budget.MatchAny(e.rules[s.run.Policy.Key()], s.rule.name) {
			continue
		}
		switch applies, err := e.applies(s); {
		case err != nil:
			lastErr = fmt.Errorf("%s does not apply: %w", e.key, err)
		case applies && len(e.waivers) > 0:
			partial = append(partial, e)
		case applies:
			whole = append(whole, e)
		}
	}
	return whole, partial, lastErr
}

func (e *exception) applies(s *scope) (bool, error) {
	c := candidateOf(s.run)
	if matched, err := e.match.selects(&c, false); err != nil || !matched || e.conditions == nil {
		return matched, err
	}
	return e.conditionsHold(s)
}

func (e *exception) conditionsHold(s *scope) (bool, error) {
	// An exception is written for the object as it is, so under autogen it sees the controller.
	holds, _, err := e.conditions.Evaluate(s.withEvaluation(func(actual *evaluation) {
		actual.podTemplate, actual.withRoles = nil, actual.withRoles || e.usesRoles
	}))
	return holds, err
}

// Names implements eval.Exception. A stored object has no operation, so it tries each one.
func (e *exception) Names(run *eval.Run) (bool, error) {
	stored := *run.Request
	defer func(original *policy.Request) { run.Request = original }(run.Request)
	run.Request = &stored
	for _, stored.Operation = range policy.Operations() {
		named, err := e.applies((&rule{}).scopeIn(new(rootScope), run, stored.Operation, stored.Object, stored.Object))
		if named || err != nil {
			return named, err
		}
	}
	return false, nil
}

func excepted(exceptions []*exception) policy.Result {
	keys := make([]string, len(exceptions))
	for i, e := range exceptions {
		keys[i] = e.key
	}
	return policy.Result{
		Outcome: policy.Skip,
		Message: "rule is skipped due to policy exception " + strings.Join(keys, ", "),
		Detail:  &policy.Detail{Exceptions: keys},
	}
}
