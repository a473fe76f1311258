package clusterpolicy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// RuleNames implements eval.Exception.
func (e *exception) RuleNames(ref eval.Ref) []string { return e.rules[ref.Key()] }

// Compare implements eval.Exception. Of alternatives it takes the one that comes closest.
func (e *exception) Compare(run *eval.Run) (closest eval.Comparison) {
	c := candidateOf(run)
	for i, group := range e.match.alternatives() {
		var next eval.Comparison
		for _, f := range group {
			next.Misses = append(next.Misses, f.misses(&c)...)
			next.Particular = next.Particular || len(f.names)+len(f.annotations) > 0 || f.selector != nil
		}
		// An entry for the request's kind is the one that was meant for it.
		isCloser := len(next.Misses) < len(closest.Misses) || len(next.Misses) == len(closest.Misses) && missesKind(closest) && !missesKind(next)
		if i == 0 || isCloser {
			closest = next
		}
	}
	if e.conditions != nil {
		request := run.Request
		switch holds, err := e.conditionsHold(ruleOf(run).scopeIn(new(rootScope), run, request.Operation, request.Object, request.OldObject)); {
		case err != nil:
			closest.Misses = append(closest.Misses, eval.Miss{Part: eval.MissCondition, Detail: err.Error()})
		case !holds:
			closest.Misses = append(closest.Misses, eval.Miss{Part: eval.MissCondition})
		}
	}
	if len(e.waivers) > 0 {
		closest.Limit = "waives only some Pod Security controls, which do not cover this failure"
	}
	return closest
}

func missesKind(c eval.Comparison) bool {
	return slices.ContainsFunc(c.Misses, func(m eval.Miss) bool { return m.Part == eval.MissKind })
}

// ruleOf returns the run's rule, whose variables an exception's conditions can read, or an empty one for another dialect.
func ruleOf(run *eval.Run) *rule {
	if at := slices.IndexFunc(run.Policy.Rules, func(r policy.Rule) bool { return r.Name == run.Rule.Name }); at >= 0 {
		if r, ok := run.Evaluator(at).(*rule); ok {
			return r
		}
	}
	return &rule{}
}

// misses lists every field that does not hold, by dropping each from its copy of the filter in turn.
func (f filter) misses(c *candidate) (misses []eval.Miss) {
	for {
		field, _ := f.mismatch(c, false)
		if field == "" {
			return misses
		}
		miss := eval.Miss{Part: eval.MissLabels, Detail: fmt.Sprintf("%s wants %s, got %s", field, f.wanted(field), cmp.Or(c.actual(field), "none"))}
		switch field {
		case "kinds":
			miss.Part, f.kinds = eval.MissKind, nil
		case "operations":
			miss.Part, f.operations = eval.MissOperation, nil
		case "namespaces":
			miss.Part, miss.Wanted, f.namespaces = eval.MissNamespace, f.namespaces, nil
		case "names":
			miss.Part, miss.Wanted, f.names = eval.MissName, f.names, nil
		case "annotations":
			f.annotations = nil
		case "selector":
			f.selector = nil
		case "namespaceSelector":
			miss.Part, f.namespaceSelector = eval.MissNamespace, nil
		default:
			miss.Part, f.requester = eval.MissUser, requester{}
		}
		misses = append(misses, miss)
	}
}
