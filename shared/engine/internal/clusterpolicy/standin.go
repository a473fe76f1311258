package clusterpolicy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// standIn adds rules that deny the requests which a policy that does not compile would have enforced or mutated.
func standIn(source eval.Source, evaluator eval.Evaluator) {
	// encoding/json fills in every field that it can, and that is all that is wanted here.
	var spec kyverno.PolicySpec
	_ = json.Unmarshal(source.Spec, &spec)
	generic, _ := jsonops.Decode(source.Spec)

	c, path := &compiler{program: source.Program}, field.NewPath("spec")
	shared := c.settings(&spec, path)
	source.Program.ApplyOne = false
	if len(c.problems) > 0 {
		shared.matchConditions = nil
	}
	for i := range spec.Rules {
		w := &spec.Rules[i]
		r := &rule{name: cmp.Or(w.Name, fmt.Sprintf("rules[%d]", i)), matchConditions: shared.matchConditions}
		if !c.standInAction(r, w, shared) {
			continue
		}
		c.problems = nil
		c.selection(r, w, path)
		if len(c.problems) > 0 || !r.match.namesKinds() {
			r.match, r.exclude = kindsNamedIn(jsonvalue.Get(ruleAt(generic, i), "match")), match{}
		}
		if len(r.match.filters) > 0 {
			targets := r.targets(source.Program.Namespace)
			source.Program.AddRule(policy.Rule{Name: r.name, Type: policy.Validate, Targets: targets}, standInRule{r, evaluator})
		}
	}
	shared.narrow(source.Program)
}

// standInAction reports whether the rule could have refused or changed a request.
func (c *compiler) standInAction(r *rule, w *kyverno.Rule, shared settings) bool {
	r.operations = allButDelete()
	// If an empty mutate block is the rule's only block, its fields are all misspelt.
	if w.Mutate != nil && len(w.Mutate.Targets) == 0 && (isSet(w.Mutate) || !isSet(w.Validate) && !generates(w) && len(w.VerifyImages) == 0) {
		r.action = failureAction{base: enforce}
		return true
	}
	if !isSet(w.Validate) && (isSet(w.Mutate) || generates(w)) {
		return false
	}
	validate := cmp.Or(w.Validate, &kyverno.Validation{})
	if validate.Deny != nil || validate.CEL != nil {
		r.operations = policy.Operations()
	}
	r.action = c.failureAction(validate, shared, field.NewPath("validate"))
	if len(w.VerifyImages) > 0 && !isSet(w.Validate) {
		r.action = c.imageAction(w.VerifyImages, shared, field.NewPath("verifyImages"))
	}
	// An override whose selector did not compile cannot say where it applies.
	broken := func(o override) bool { return o.selector != nil && o.selector.compiled == nil }
	if r.action.mayEnforce() && slices.ContainsFunc(r.action.overrides, broken) {
		r.action = failureAction{base: enforce}
	}
	return r.action.mayEnforce()
}

func ruleAt(spec any, i int) any {
	if rules := jsonvalue.List(spec, "rules"); i < len(rules) {
		return rules[i]
	}
	return nil
}

// kindsNamedIn matches every kind that a malformed match block names, wherever it does.
func kindsNamedIn(block any) match {
	var f filter
	var walk func(value any, isKinds bool)
	walk = func(value any, isKinds bool) {
		switch v := value.(type) {
		case string:
			if kind, err := parseKind(v); isKinds && err == nil {
				f.kinds = append(f.kinds, withEphemeralContainers(kind)...)
			}
		case []any:
			for _, item := range v {
				walk(item, isKinds)
			}
		case map[string]any:
			for key, item := range v {
				walk(item, key == "kinds" || key == "kind" && v["name"] == nil)
			}
		}
	}
	walk(block, false)
	if len(f.kinds) == 0 {
		return match{}
	}
	slices.SortFunc(f.kinds, func(a, b policy.Target) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return match{filters: []filter{f}}
}

type standInRule struct {
	rule      *rule
	evaluator eval.Evaluator
}

// Evaluate refuses unless the request is known to be out of the rule's reach.
func (s standInRule) Evaluate(run *eval.Run) {
	if applies, err := s.rule.applies(run); err == nil && !applies {
		return
	}
	if actions, _ := s.rule.action.decide(run); actions.Has(policy.Deny) {
		s.evaluator.Evaluate(run)
	}
}
