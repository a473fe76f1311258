package jsonops

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// maxMeasureBytes is longer than any real quantity or duration.
	maxMeasureBytes = 64
	// maxExponentBytes keeps 1e999999999 from being expanded digit by digit.
	maxExponentBytes = 3
)

// Number returns a JSON number as a float.
func Number(value any) (float64, bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case float64:
		return v, true
	default:
		return 0, false
	}
}

// CompareNumbers orders two JSON numbers, exactly if both are whole.
func CompareNumbers(a, b any) (order int, ok bool) {
	if x, ok := a.(int64); ok {
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y), true
		}
	}
	x, isX := Number(a)
	y, isY := Number(b)
	return cmp.Compare(x, y), isX && isY
}

// Quantity reads text such as 500m or 1Gi.
func Quantity(text string) (resource.Quantity, bool) {
	// The parser takes a bare sign or dot for zero.
	if !startsLikeNumber(text) || !strings.ContainsAny(text, "0123456789") {
		return resource.Quantity{}, false
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 && len(strings.TrimLeft(text[i+1:], "+-")) > maxExponentBytes {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// Duration reads text such as 1h30m.
func Duration(text string) (time.Duration, bool) {
	if !startsLikeNumber(text) {
		return 0, false
	}
	duration, err := time.ParseDuration(text)
	return duration, err == nil
}

// startsLikeNumber spares most strings a parser's error, which allocates.
func startsLikeNumber(text string) bool {
	return text != "" && len(text) <= maxMeasureBytes && strings.IndexByte("+-.0123456789", text[0]) >= 0
}
