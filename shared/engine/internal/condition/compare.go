package condition

import (
	"cmp"
	"strconv"
	"time"

	"github.com/blang/semver/v4"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
)

// bytesPerStep is how much text one step of the budget reads.
const bytesPerStep = 32

func equals(b *budget.Budget, key, value any) bool {
	switch k := key.(type) {
	case nil:
		return false
	case bool:
		return value == k
	case string:
		return equalsText(b, k, value)
	case int64, float64:
		order, ok := jsonops.CompareNumbers(key, numberIn(b, value))
		return ok && order == 0
	default:
		return jsonops.Visit(b, key) == nil && patch.Equal(key, value)
	}
}

// notEquals is false for a null key, as equals is.
func notEquals(b *budget.Budget, key, value any) bool { return key != nil && !equals(b, key, value) }

func equalsText(b *budget.Budget, key string, value any) bool {
	if order, ok := compareDurations(key, value); ok {
		return order == 0
	}
	text, ok := value.(string)
	if !ok {
		return false
	}
	if quantity, ok := jsonops.Quantity(key); ok {
		other, ok := jsonops.Quantity(text)
		return ok && quantity.Cmp(other) == 0
	}
	return b.Match(text, key)
}

func ordered(allows func(order int) bool) operator {
	return func(b *budget.Budget, key, value any) bool {
		order, ok := compare(b, key, value)
		return ok && allows(order)
	}
}

// compare tries durations, quantities, numbers and semantic versions, in that order.
func compare(b *budget.Budget, key, value any) (int, bool) {
	if order, ok := compareDurations(key, value); ok {
		return order, true
	}
	keyText, _ := key.(string)
	valueText, _ := value.(string)
	if x, ok := jsonops.Quantity(keyText); ok {
		if y, ok := jsonops.Quantity(valueText); ok {
			return x.Cmp(y), true
		}
	}
	if number := numberIn(b, key); number != nil {
		if order, ok := compareDurations(number, value); ok {
			return order, true
		}
		return jsonops.CompareNumbers(number, numberIn(b, value))
	}
	if b.Step(len(keyText)+len(valueText)) != nil {
		return 0, false
	}
	x, keyErr := semver.Parse(keyText)
	y, valueErr := semver.Parse(valueText)
	return x.Compare(y), keyErr == nil && valueErr == nil
}

// numberIn returns a number, or the number that a string spells, or nil.
func numberIn(b *budget.Budget, value any) any {
	switch v := value.(type) {
	case int64, float64:
		return value
	case string:
		if b.Step(len(v)/bytesPerStep) != nil {
			return nil
		}
		if whole, err := strconv.ParseInt(v, 10, 64); err == nil {
			return whole
		}
		if number, err := strconv.ParseFloat(v, 64); err == nil {
			return number
		}
	}
	return nil
}

// compareDurations needs one side written as a duration. The other may be a number of seconds.
func compareDurations(key, value any) (int, bool) {
	_, keyIsText := key.(string)
	_, valueIsText := value.(string)
	if !keyIsText && !valueIsText || key == "0" || value == "0" {
		return 0, false
	}
	x, ok := durationIn(key)
	if !ok {
		return 0, false
	}
	y, ok := durationIn(value)
	return cmp.Compare(x, y), ok
}

func orderedDurations(allows func(order int) bool) operator {
	return func(_ *budget.Budget, key, value any) bool {
		x, isKey := durationIn(key)
		y, isValue := durationIn(value)
		return isKey && isValue && allows(cmp.Compare(x, y))
	}
}

func durationIn(value any) (time.Duration, bool) {
	if text, ok := value.(string); ok {
		return jsonops.Duration(text)
	}
	// Clamped to about 290 years, so that a huge number does not wrap around to a small one.
	const maxSeconds = 9e9
	seconds, ok := jsonops.Number(value)
	return time.Duration(max(-maxSeconds, min(seconds, maxSeconds))) * time.Second, ok
}
