package condition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// maxKeys is up to how many names a condition on keys is told field by field.
const maxKeys = 32

// Locator is a Resolver that knows where values come from.
type Locator interface {
	template.Resolver
	// Locate returns the fields that a variable's value is made of, if they are known.
	Locate(variable template.Variable, value any) jmespath.Located
	// Element is the field that a loop around the conditions is at, or nil.
	Element() *mismatch.Field
}

// Mismatches says what would keep a block that holds from holding: to put right each condition of any that holds, or one of all.
// It is empty for a block that holds whatever the request.
func (c *Conditions) Mismatches(l Locator) []mismatch.Finding {
	if c == nil {
		return nil
	}
	var alternatives [][]mismatch.Finding
	for i := range c.allOf {
		alternatives = append(alternatives, c.allOf[i].mismatches(l))
	}
	var ofAny []mismatch.Finding
	for i := 0; i < len(c.anyOf) && !mismatch.Enough(ofAny); i++ {
		ofAny = append(ofAny, c.anyOf[i].mismatches(l)...)
	}
	return mismatch.Either(append(alternatives, mismatch.All(ofAny))...)
}

// operand is a key or a value as it was resolved.
type operand struct {
	jmespath.Located
	value      any
	text       string
	isConstant bool
}

func operandOf(l Locator, t *template.Template, name string) (o operand, err error) {
	if o.value, err = t.Resolve(l); err != nil {
		return o, err
	}
	_, o.isConstant = t.Constant()
	o.text = cmp.Or(t.Written(), name)
	if variable, isSole := t.SoleVariable(l); isSole {
		o.text, o.Located = variable.Source, l.Locate(variable, o.value)
	}
	return o, nil
}

// mismatches is empty if the condition does not hold, or holds whatever the request.
func (c *condition) mismatches(l Locator) []mismatch.Finding {
	key, keyErr := operandOf(l, c.key, "the key of a condition")
	value, valueErr := operandOf(l, c.value, "the value of a condition")
	if keyErr != nil || valueErr != nil {
		return mismatch.Unsure()
	}
	switch holds, err := c.decide(l, key.value, value.value); {
	case err != nil:
		return mismatch.Unsure()
	case !holds, key.isConstant && value.isConstant:
		return nil
	}
	aboutValue := key.isConstant || !key.IsKnown() && value.IsKnown()
	subject, other := key, value
	if aboutValue {
		subject, other = value, key
	}
	holdsFor := func(tried any) bool {
		operands := [2]any{tried, other.value}
		if aboutValue {
			operands = [2]any{other.value, tried}
		}
		holds, err := c.decide(l, operands[0], operands[1])
		return holds || err != nil
	}
	if c.operator.family == membership && !aboutValue {
		// The copy that holdsFor uses keeps the text.
		value.value = asList(l.Budget(), value.value)
	}
	against := value.value
	if aboutValue {
		against = key.value
	}
	if found := c.byKey(subject.KeysOf, against, aboutValue); len(found) > 0 {
		return found
	}
	if found := c.byElement(subject, against, aboutValue, holdsFor); len(found) > 0 {
		return found
	}
	at := subject.Field
	if at == nil || subject.Default != nil && at.Value != nil {
		at = l.Element().Expression(subject.text, subject.value)
	}
	return mismatch.Want(at, c.wanted(subject.value, against, aboutValue))
}

// asList returns the items of text that holds a list in JSON, and any other value as it is.
func asList(b *budget.Budget, value any) any {
	if text, _ := value.(string); strings.HasPrefix(text, "[") {
		if items, ok := itemsOf(b, value); ok {
			return items
		}
	}
	return value
}

// byKey names the fields of a condition that asks whether the keys of an object include some names.
func (c *condition) byKey(object *mismatch.Field, names any, aboutValue bool) []mismatch.Finding {
	if object == nil || c.operator.family != membership || !aboutValue && c.operator.name != "AllNotIn" {
		return nil
	}
	items, isList := names.([]any)
	if !isList {
		items = []any{names}
	}
	var each [][]mismatch.Finding
	for _, item := range items[:min(len(items), maxKeys)] {
		name, _ := item.(string)
		switch field := object.Key(name); {
		case name == "" || wildcard.Has(name) || len(items) > maxKeys:
			return nil
		case c.operator.negated && !field.IsSet:
			each = append(each, mismatch.Want(field, mismatch.Set))
		case !c.operator.negated && field.IsSet:
			each = append(each, mismatch.Want(field, mismatch.Unset))
		}
	}
	if strings.HasPrefix(c.operator.name, "All") || c.operator.name == "In" {
		return mismatch.Either(each...)
	}
	return slices.Concat(each...)
}

// byElement names the elements of a list that are each enough for the condition to hold.
func (c *condition) byElement(subject operand, other any, aboutValue bool, holdsFor func(any) bool) (found []mismatch.Finding) {
	name, counted := c.operator.name, subject.Counted
	var elements []jmespath.Located
	switch {
	case counted != nil && counted.Field == nil && !holdsFor(int64(0)) && holdsFor(int64(1)):
		elements = counted.Elements()
	case name == "AnyIn", !aboutValue && (name == "AnyNotIn" || name == "NotIn"):
		elements = subject.Elements()
	}
	for _, element := range elements {
		switch {
		case element.Field == nil:
			return nil
		case mismatch.Enough(found):
		case counted != nil && element.Field.IsItem():
			found = append(found, mismatch.Want(element.Field, "an entry that is not counted in "+subject.text)...)
		case counted != nil:
			found = append(found, mismatch.Want(element.Field, mismatch.Unset)...)
		case holdsFor([]any{element.Value()}):
			found = append(found, mismatch.Want(element.Field, oneOf(other, c.operator.negated))...)
		}
	}
	return found
}

// wanted says what the subject must be for the condition not to hold.
func (c *condition) wanted(subject, other any, aboutValue bool) string {
	o := c.operator
	switch o.family {
	case equality:
		return equalTo(other, o.negated, !aboutValue)
	case ordering:
		symbol := "<"
		if o.allows(1) {
			symbol = ">"
		}
		if o.allows(0) {
			symbol += "="
		}
		if aboutValue {
			symbol = mismatch.Mirrored(symbol)
		}
		return mismatch.Compared(mismatch.Negated(symbol), mismatch.Show(other))
	}
	// AnyIn and AllNotIn turn on whether the two share an entry, and the others on whether the value has all of the key.
	aboutSharing := o.name == "AnyIn" || o.name == "AllNotIn"
	others, otherIsList := other.([]any)
	_, isList := subject.([]any)
	switch {
	case !isList && (!aboutValue || subject != nil):
		return oneOf(other, o.negated)
	case aboutValue && len(others) == 1:
		return entry(mismatch.Show(others[0]), o.negated)
	case aboutValue && !otherIsList:
		return entry(mismatch.Show(other), o.negated)
	case aboutSharing:
		return entry("that is "+oneOf(other, true), o.negated)
	case aboutValue && o.negated:
		return "all of " + mismatch.Show(other)
	case aboutValue:
		return "not all of " + mismatch.Show(other)
	case o.negated:
		return "only entries that are " + oneOf(other, true)
	default:
		return entry("that is "+oneOf(other, false), true)
	}
}

func entry(what string, isWanted bool) string {
	if isWanted {
		return mismatch.Entry + what
	}
	return mismatch.NoEntry + what
}

func oneOf(value any, isIn bool) string {
	text, _ := value.(string)
	_, isRange := pattern.ParseRange(text)
	switch items, isList := value.([]any); {
	case len(items) == 1:
		return equalTo(items[0], isIn, true)
	case isList:
		return mismatch.OneOf(value, isIn)
	case !isRange:
		return equalTo(value, isIn, true)
	case isIn:
		return "a value in the range " + text
	default:
		return "a value outside the range " + text
	}
}

func equalTo(value any, isEqual, withWildcards bool) string {
	text, _ := value.(string)
	truth, isBool := value.(bool)
	switch isPattern := withWildcards && wildcard.Has(text); {
	case isPattern && text == "?*" && isEqual:
		return mismatch.NotEmpty
	case isPattern && isEqual:
		return mismatch.Like + mismatch.Show(text)
	case isPattern:
		return mismatch.NotLike + mismatch.Show(text)
	case isEqual:
		return mismatch.Show(value)
	case isBool:
		return mismatch.Show(!truth)
	default:
		return mismatch.Compared("!=", mismatch.Show(value))
	}
}
