// Package condition evaluates the any and all blocks of preconditions, deny rules and exceptions.
//
// The operators give Kyverno's answers, except where those misread a value and let a request
// through: a requester's wildcard, a null, and text that cannot be compared. See Purpose.
package condition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/decodeerror"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// Conditions is a compiled block. A nil *Conditions always holds.
type Conditions struct {
	anyOf, allOf []condition
	// hasAny is set if any is present. An empty any is false, but a missing one holds.
	hasAny bool
}

type condition struct {
	key, value *template.Template
	operator   *operator
	message    *template.Template
	purpose    Purpose
	// keyIsList and valueIsList are set for a variable that is written to give a list.
	keyIsList, valueIsList bool
}

// Compiler is what Compile needs from its caller.
type Compiler interface {
	// Template compiles a value, and reports its faults itself.
	Template(value any, path *field.Path) *template.Template
	Refuse(problem *field.Error)
	// Ignore reports something that has no effect.
	Ignore(path *field.Path, problem string)
	// Purpose says what the conditions that are being compiled are for.
	Purpose() Purpose
	// NoteDifference reports where the answer can differ from Kyverno's.
	NoteDifference(path *field.Path, difference string)
}

// Compile prepares {any, all} or a bare list, which means all. It returns nil for null.
func Compile(c Compiler, block any, path *field.Path) *Conditions {
	switch b := block.(type) {
	case nil:
		return nil
	case []any:
		return &Conditions{allOf: compileList(c, b, path)}
	case map[string]any:
		b = knownFields(c, b, path, hasList, "any", "all")
		return &Conditions{
			anyOf:  compileList(c, b["any"], path.Child("any")),
			allOf:  compileList(c, b["all"], path.Child("all")),
			hasAny: b["any"] != nil,
		}
	default:
		c.Refuse(field.TypeInvalid(path, field.OmitValueType{}, "expected any and all, or a list of conditions"))
		return nil
	}
}

func compileList(c Compiler, list any, path *field.Path) []condition {
	items, ok := list.([]any)
	if !ok && list != nil {
		c.Refuse(field.TypeInvalid(path, field.OmitValueType{}, "expected a list of conditions"))
	}
	conditions := make([]condition, len(items))
	for i, item := range items {
		conditions[i] = compileOne(c, item, path.Index(i))
	}
	return conditions
}

func compileOne(c Compiler, item any, path *field.Path) condition {
	fields, ok := item.(map[string]any)
	if !ok {
		c.Refuse(field.TypeInvalid(path, field.OmitValueType{}, "expected key, operator and value"))
		return condition{}
	}
	fields = knownFields(c, fields, path, hasOperands, "key", "operator", "value", "message")
	compiled := condition{
		key:   c.Template(fields["key"], path.Child("key")),
		value: c.Template(fields["value"], path.Child("value")),
	}
	compiled.purpose, compiled.keyIsList, compiled.valueIsList = c.Purpose(), givesList(compiled.key), givesList(compiled.value)
	name, _ := fields["operator"].(string)
	compiled.operator = operatorNamed(name)
	if compiled.operator == nil {
		problem := field.NotSupported(path.Child("operator"), name, operatorNames())
		problem.Detail = "the entered value of `operator` is invalid; " + problem.Detail
		c.Refuse(problem)
		return compiled
	}
	for _, difference := range compiled.differences() {
		c.NoteDifference(path, difference)
	}
	if message, _ := fields["message"].(string); message != "" {
		compiled.message = c.Template(message, path.Child("message"))
	}
	return compiled
}

func givesList(operand *template.Template) bool {
	sole := operand.Sole()
	return sole != nil && sole.GivesList()
}

// knownFields reads fields as Kyverno does: in any letter case, and ignoring unknown ones.
// If a required field is missing, an unknown field is taken for a misspelling and is refused.
func knownFields(c Compiler, fields map[string]any, path *field.Path, complete func(map[string]any) bool, known ...string) map[string]any {
	kept := make(map[string]any, len(fields))
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if name := strings.ToLower(key); slices.Contains(known, name) {
			kept[name] = fields[key]
		} else {
			unknown = append(unknown, key)
		}
	}
	for _, key := range unknown {
		if complete(kept) {
			c.Ignore(path.Child(key), "unknown field")
		} else {
			c.Refuse(decodeerror.UnknownField(path.Child(key)))
		}
	}
	return kept
}

func hasList(block map[string]any) bool { return block["any"] != nil || block["all"] != nil }

func hasOperands(fields map[string]any) bool { return fields["key"] != nil && fields["value"] != nil }

// Evaluate reports whether the block holds, with the messages of the conditions that made it so.
func (c *Conditions) Evaluate(r template.Resolver) (bool, []*template.Template, error) {
	if c == nil {
		return true, nil, nil
	}
	var held, failed []*template.Template
	// until evaluates conditions up to the first whose answer is stop, and says if there was one.
	until := func(conditions []condition, stop bool) (bool, error) {
		for i := range conditions {
			holds, err := conditions[i].holds(r)
			switch message := conditions[i].message; {
			case err != nil:
				return false, err
			case message != nil && holds:
				held = append(held, message)
			case message != nil:
				failed = append(failed, message)
			}
			if holds == stop {
				return true, nil
			}
		}
		return false, nil
	}
	oneHolds, err := until(c.anyOf, true)
	if err != nil {
		return false, nil, err
	}
	oneFails, err := until(c.allOf, false)
	if err != nil {
		return false, nil, err
	}
	if (oneHolds || !c.hasAny) && !oneFails {
		return true, held, nil
	}
	return false, failed, nil
}

func (c *condition) holds(r template.Resolver) (bool, error) {
	key, err := c.key.Resolve(r)
	if err != nil {
		return false, fmt.Errorf("in a condition's key: %w", err)
	}
	value, err := c.value.Resolve(r)
	if err != nil {
		return false, fmt.Errorf("in a condition's value: %w", err)
	}
	holds, err := c.decide(r, key, value)
	return holds, cmp.Or(r.Budget().Step(1), err)
}

// Templates returns the keys, values and messages of all the conditions. A message that is not set is nil.
func (c *Conditions) Templates() (templates []*template.Template) {
	if c == nil {
		return nil
	}
	for _, each := range slices.Concat(c.anyOf, c.allOf) {
		templates = append(templates, each.key, each.value, each.message)
	}
	return templates
}
