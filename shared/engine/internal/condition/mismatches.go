package condition

import (
	"cmp"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Locator is a Resolver that knows where values come from.
type Locator interface {
	template.Resolver
	// Locate returns the fields that a variable's value is made of, if they are known.
	Locate(variable template.Variable, value any) jmespath.Located
	// Element is the field that a loop around the conditions is at, or nil.
	Element() *mismatch.Field
}

// Mismatches says what would keep a block that holds from holding: to put right each condition of any that holds, or one of all.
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
	if holds, err := c.decide(l, key.value, value.value); err != nil || !holds || key.isConstant && value.isConstant {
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
	if found := c.byElement(subject, other, aboutValue, holdsFor); len(found) > 0 {
		return found
	}
	at := subject.Field
	if at == nil || subject.Default != nil && at.Value != nil {
		at = l.Element().Expression(subject.text, subject.value)
	}
	return mismatch.Want(at, c.wanted(subject.value, other.value, aboutValue))
}

// byElement names the elements of a list that are each enough for the condition to hold.
func (c *condition) byElement(subject, other operand, aboutValue bool, holdsFor func(any) bool) (found []mismatch.Finding) {
	var (
		elements []jmespath.Located
		wanted   string
	)
	isEach := !aboutValue && (strings.HasPrefix(c.operator.name, "Any") || c.operator.name == "NotIn")
	switch {
	case subject.Counted != nil && !holdsFor(int64(0)) && holdsFor(int64(1)) && subject.Counted.Field == nil:
		elements, wanted = subject.Counted.Elements(), mismatch.Unset
	case isEach:
		elements, wanted = subject.Elements(), oneOf(other.value, c.operator.negated)
	}
	for _, element := range elements {
		if element.Field == nil {
			return nil
		}
		if !mismatch.Enough(found) && (subject.Counted != nil || holdsFor([]any{element.Value()})) {
			found = append(found, mismatch.Want(element.Field, wanted)...)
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
	default:
		return entry("that is "+oneOf(other, false), !o.negated)
	}
}

func entry(what string, isWanted bool) string {
	if isWanted {
		return mismatch.Entry + what
	}
	return mismatch.NoEntry + what
}

func oneOf(value any, isIn bool) string {
	switch items, isList := value.([]any); {
	case len(items) == 1:
		return equalTo(items[0], isIn, true)
	case isList:
		return mismatch.OneOf(value, isIn)
	case isIn:
		// Text can be a range, or a list in JSON.
		return "a value in " + mismatch.Show(value)
	default:
		return "a value not in " + mismatch.Show(value)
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
