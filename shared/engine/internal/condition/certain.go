package condition

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

var fullVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+`)

// mayRelease is false if the operands are of different types, or if another plausible reading of them would not hold.
func (c *condition) mayRelease(r template.Resolver, key, value any) bool {
	b := r.Budget()
	switch o := c.operator; {
	case o.isForDurations():
		return true
	case o.family == ordering:
		return c.areLikeAmounts(r, key, value) || both(key, value, isPercentage) || both(key, value, isFullVersion)
	case o.family == membership:
		return !o.negated || c.isSurelyOutside(b, key, value)
	case o.negated:
		return c.areAlike(r, key, value)
	case isText(key) && !isText(value) && numberIn(b, key) != nil:
		// The label "1.10" is not the number 1.1.
		return key == jsonops.ScalarText(value)
	default:
		_, areAmounts := compareAmounts(b, key, value)
		return !areAmounts || c.areLikeAmounts(r, key, value)
	}
}

func both(key, value any, is func(any) bool) bool { return is(key) && is(value) }

func isText(value any) bool {
	_, ok := value.(string)
	return ok
}

func isBoolean(value any) bool {
	return value == true || value == false || value == "true" || value == "false"
}

func isFullVersion(value any) bool { return fullVersion.MatchString(jsonops.ScalarText(value)) }

func (c *condition) areLikeAmounts(r template.Resolver, key, value any) bool {
	isNumber := func(operand any) bool { return numberIn(r.Budget(), operand) != nil }
	switch {
	case both(key, value, isNumber), both(key, value, isQuantity), both(key, value, isDuration):
		return true
	case isNumber(key) && isDuration(value), isDuration(key) && isNumber(value) && !isText(value):
		return true
	case isNumber(key) && isQuantity(value), isQuantity(key) && isNumber(value):
		// Elsewhere 1M could be a month. Only quantities end in i.
		isBinary := func(operand any) bool { return strings.HasSuffix(jsonops.ScalarText(operand), "i") }
		return isBinary(key) || isBinary(value) || c.reads(r, amountField)
	default:
		return false
	}
}

// areAlike reports whether NotEquals says something about the values, and not only about their types.
func (c *condition) areAlike(r template.Resolver, key, value any) bool {
	_, isConstant := c.value.Constant()
	switch {
	case value == "", value == nil && isConstant:
		// The policy asks whether the key is set.
		return !isEmpty(key)
	case key == "":
		return isScalar(value)
	case both(key, value, isText):
		return looksLikeArray(jsonops.ScalarText(key)) || !looksLikeArray(jsonops.ScalarText(value))
	default:
		return reflect.TypeOf(key) == reflect.TypeOf(value) || both(key, value, isBoolean) || c.areLikeAmounts(r, key, value)
	}
}

// isSurelyOutside reports whether the keys could have been in the value, and a NotIn operator holds however they are spelt.
func (c *condition) isSurelyOutside(b *budget.Budget, key, value any) bool {
	keys, isList := key.([]any)
	if !isList {
		keys = []any{key}
	}
	every := func(is func(any) bool) bool {
		return !slices.ContainsFunc(keys, func(key any) bool { return !is(key) })
	}
	isNumber := func(operand any) bool { return numberIn(b, operand) != nil }
	text, _ := value.(string)
	if r, isRange := pattern.ParseRange(text); isRange {
		return every(func(key any) bool { return r.CanOrder(b, textOf(b, key)) })
	}
	items, _ := itemsOf(b, value)
	switch {
	case isNumber(value):
		if len(keys) == 0 || !every(isNumber) {
			return false
		}
	case isBoolean(value):
		return len(keys) > 0 && every(isBoolean)
	case text != "" && !looksLikeArray(text) && (strings.HasPrefix(strings.TrimSpace(text), "{") || json.Valid([]byte(text))):
		return false
	case text != "" && b.Step(len(text)) == nil:
		// The author may have meant "a, b" or "a | b" as a list.
		isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",|[]", r) }
		for word := range strings.FieldsFuncSeq(text, isSeparator) {
			items = append(items, word)
		}
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item any) bool { return item == nil })
	return haveOneShape(slices.Concat(keys, items)) && c.operator.holds(b, respelt(b, keys), append(respelt(b, items), items...))
}

// haveOneShape reports whether the values are all scalars, all lists or all objects.
func haveOneShape(values []any) bool {
	return !slices.ContainsFunc(values, func(value any) bool {
		return !both(values[0], value, isScalar) && reflect.TypeOf(values[0]) != reflect.TypeOf(value)
	})
}

// respelt gives each number one spelling, since YAML turns the 1.10 in a policy's list into 1.1.
func respelt(b *budget.Budget, values []any) []any {
	out := slices.Clone(values)
	for i, value := range values {
		if number := numberIn(b, value); number != nil {
			out[i] = number
		}
	}
	return out
}
