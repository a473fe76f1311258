package clusterpolicy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Preconditions say two things. Some describe the trigger, as in "it has several replicas", and what was generated
// goes once they fail. Others describe the moment, as in "this is a CREATE" or "there is no budget yet". Those fail
// soon after every generation, so they must never delete anything.

// changingCall is a function whose result is not decided by its arguments.
var changingCall = regexp.MustCompile(`\b(random|time_now|time_now_utc|time_since|is_external_url)\s*\(`)

// lapsed returns the detail of a skip. It is nil unless the trigger's own content is the only reason for it.
func (r *rule) lapsed(s *scope) *policy.Detail {
	if r.effect == nil || !r.effect.Synchronize {
		return nil
	}
	fails, rest := s.triggerFails(r.preconditions)
	if !fails {
		return nil
	}
	if holds, _, err := rest.Evaluate(s); err != nil || !holds {
		return nil
	}
	if exempting, _, err := exceptionsFor(s); err != nil || len(exempting) > 0 {
		return nil
	}
	return &policy.Detail{Lapsed: true}
}

// triggerFails evaluates the conditions that read nothing but the trigger's content, and returns the others.
func (s *scope) triggerFails(conditions *condition.Conditions) (fails bool, rest *condition.Conditions) {
	t := contentTracer{known: map[*scope]bool{}}
	onContent, rest := conditions.Split(func(operand *template.Template) bool { return t.template(s, operand) })
	holds, _, err := onContent.Evaluate(s)
	return err == nil && !holds, rest
}

// contentTracer tells whether a value is made only of the policy's text and the trigger's content. In doubt it is not.
type contentTracer struct{ known map[*scope]bool }

func (t contentTracer) template(s *scope, value *template.Template) bool {
	return !value.HasNested() && !slices.ContainsFunc(value.Variables(), func(v template.Variable) bool { return !t.variable(s, v) })
}

func (t contentTracer) variable(s *scope, v template.Variable) bool {
	return !changingCall.MatchString(v.Source) && !slices.ContainsFunc(v.Expression.Reads(), func(path []string) bool { return !t.path(s, path) })
}

func (t contentTracer) path(s *scope, path []string) bool {
	if len(path) == 0 {
		return false
	}
	for s.parent != nil && s.name != path[0] {
		if s.run.Budget.Step(1) != nil {
			return false
		}
		s = s.parent
	}
	if s.parent == nil {
		return isTriggerContent(path)
	}
	if _, found := t.known[s]; !found {
		t.known[s] = t.binding(s)
	}
	return t.known[s]
}

func (t contentTracer) binding(s *scope) bool {
	switch {
	case s.isGiven:
		return false
	case s.loop != nil:
		list, isFixed := s.loop.list.Fixed()
		return isFixed && t.variable(s.outsideLoop(), list)
	case s.entry == nil: // The index of a loop.
		return true
	case s.entry.inputs == nil:
		return false
	}
	inputs := s.entry.inputs
	if slices.ContainsFunc(inputs.templates, func(value *template.Template) bool { return !t.template(s.parent, value) }) {
		return false
	}
	if inputs.expression == nil {
		return true
	}
	fixed, isFixed := inputs.expression.Fixed()
	if isFixed && inputs.onVariables {
		return t.variable(s.parent, fixed)
	}
	return isFixed && !changingCall.MatchString(fixed.Source)
}

// isTriggerContent leaves out the fields that change without anyone asking for it.
func isTriggerContent(path []string) bool {
	switch {
	case path[0] != "request" || len(path) < 2:
		return path[0] == "images"
	case path[1] != "object":
		return slices.Contains([]string{"name", "namespace", "kind", "resource"}, path[1])
	case len(path) > 3 && path[2] == "metadata":
		return !slices.Contains([]string{"generation", "resourceVersion", "managedFields"}, path[3])
	}
	return len(path) > 2 && path[2] != "metadata" && path[2] != "status"
}

// noteEdits gives an effect the digests by which the background service tells an edit of the rule from a change of a trigger.
func noteEdits(effect *policy.Effect, w *kyverno.Rule) {
	names := []any{w.Generate.ObjectName}
	for _, each := range w.Generate.ForEach {
		names = append(names, each.ObjectName)
	}
	effect.Naming = digestOf(names)
	if w.Preconditions.Value() == nil {
		return
	}
	inputs := []any{w.Preconditions.Value()}
	for _, entry := range w.Context {
		if v := entry.Variable; v != nil {
			inputs = append(inputs, entry.Name, v.JMESPath, v.Value.Value(), v.Default.Value())
		}
	}
	effect.Preconditions = digestOf(inputs)
}

// digestOf must give the same in every release, since its results are stored.
func digestOf(values []any) string {
	text, _ := json.Marshal(values) //nolint:errchkjson // They were decoded from JSON.
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
