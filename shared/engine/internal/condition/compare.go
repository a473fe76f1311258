package condition

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
)

// bytesPerStep is how much text one step of the budget reads.
const bytesPerStep = 32

// equals ignores the quotes around a number or a boolean, since labels and annotations can hold only text.
func equals(b *budget.Budget, key, value any) bool {
	switch key.(type) {
	case nil:
		return false
	case bool:
		return jsonops.ScalarText(key) == jsonops.ScalarText(value)
	case string, int64, float64:
		if order, ok := compareAmounts(b, key, value); ok {
			return order == 0
		}
		return isScalar(value) && matches(b, jsonops.ScalarText(value), jsonops.ScalarText(key))
	default:
		return jsonops.Visit(b, key) == nil && patch.Equal(key, value)
	}
}

func notEquals(b *budget.Budget, key, value any) bool { return !equals(b, key, value) }

func isScalar(value any) bool {
	switch value.(type) {
	case string, bool, int64, float64:
		return true
	default:
		return false
	}
}

// compareAmounts tries numbers, quantities and durations. So 5m is five minutes only beside what can only be a duration.
func compareAmounts(b *budget.Budget, key, value any) (int, bool) {
	_, keyIsText := key.(string)
	_, valueIsText := value.(string)
	if !keyIsText || !valueIsText {
		if order, ok := jsonops.CompareNumbers(numberIn(b, key), numberIn(b, value)); ok {
			return order, true
		}
	}
	if x, ok := jsonops.Quantity(jsonops.ScalarText(key)); ok {
		if y, ok := jsonops.Quantity(jsonops.ScalarText(value)); ok {
			return x.Cmp(y), true
		}
	}
	if !isDuration(key) && !isDuration(value) {
		return 0, false
	}
	return compareAsDurations(b, key, value)
}

// compare orders amounts, numbers too long for a quantity, percentages and semantic versions.
func compare(b *budget.Budget, key, value any) (int, bool) {
	if order, ok := compareAmounts(b, key, value); ok {
		return order, true
	}
	keyText, valueText := jsonops.ScalarText(key), jsonops.ScalarText(value)
	if isPercentage(key) && isPercentage(value) {
		key, value = strings.TrimSuffix(keyText, "%"), strings.TrimSuffix(valueText, "%")
	}
	if order, ok := jsonops.CompareNumbers(numberIn(b, key), numberIn(b, value)); ok {
		return order, true
	}
	if b.Step(len(keyText)+len(valueText)) != nil {
		return 0, false
	}
	x, keyErr := semver.ParseTolerant(keyText)
	y, valueErr := semver.ParseTolerant(valueText)
	return x.Compare(y), keyErr == nil && valueErr == nil && keyText != "" && valueText != ""
}

func isPercentage(value any) bool {
	text, _ := value.(string)
	return strings.HasSuffix(text, "%")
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
		if number, err := strconv.ParseFloat(v, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return number
		}
	}
	return nil
}

func isDuration(value any) bool {
	text, _ := value.(string)
	_, ok := jsonops.Duration(text)
	return ok
}

// compareAsDurations takes a number for so many seconds.
func compareAsDurations(b *budget.Budget, key, value any) (int, bool) {
	x, isKey := durationIn(b, key)
	y, isValue := durationIn(b, value)
	return cmp.Compare(x, y), isKey && isValue
}

func durationIn(b *budget.Budget, value any) (time.Duration, bool) {
	text, _ := value.(string)
	if duration, ok := jsonops.Duration(text); ok {
		return duration, true
	}
	// Clamped to about 290 years, so that a huge number does not wrap around to a small one.
	const maxSeconds = 9e9
	seconds, ok := jsonops.Number(numberIn(b, value))
	whole, fraction := math.Modf(max(-maxSeconds, min(seconds, maxSeconds)))
	return time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*float64(time.Second))), ok
}
