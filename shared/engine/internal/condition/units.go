package condition

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

var (
	// timeField and portField match the end of a path.
	timeField = regexp.MustCompile(`((?i:timeout|lifetime|duration|interval|period|seconds|delay|retention|expir)|(\b|_)(ttl|age\b|time\b)|TTL|Ttl|Age\b|Time\b)[^.]*$`)
	portField = regexp.MustCompile(`(\.port|[a-z]Port)$`)
)

// reads reports whether the operand comes from such a field, directly or through variables and loops.
func reads(r template.Resolver, operand *template.Template, field *regexp.Regexp) bool {
	return slices.ContainsFunc(operand.Origins(r), func(o template.Origin) bool {
		return slices.ContainsFunc(o.Paths, func(path []string) bool { return field.MatchString("." + strings.Join(path, ".")) })
	})
}

func (c *condition) reads(r template.Resolver, field *regexp.Regexp) bool {
	return reads(r, c.key, field) || reads(r, c.value, field)
}

func isNamedPort(r template.Resolver, operand *template.Template, text string) bool {
	return len(validation.IsValidPortName(text)) == 0 && reads(r, operand, portField)
}

// isMinutesOrMilli is true for text such as 90m.
func isMinutesOrMilli(value any) bool {
	text, _ := value.(string)
	return strings.HasSuffix(text, "m") && isDuration(text) && isQuantity(text)
}

func isQuantity(value any) bool {
	text, _ := value.(string)
	_, ok := jsonops.Quantity(text)
	return ok
}

// decideMinutes settles text such as 90m beside a bare number, unless it is plainly a quantity.
func (c *condition) decideMinutes(r template.Resolver, key, value any) (holds, settled bool) {
	number := value
	if !isMinutesOrMilli(key) {
		number = key
	}
	if c.operator.family == membership || c.operator.isForDurations() || isMinutesOrMilli(key) == isMinutesOrMilli(value) {
		return false, false
	}
	seconds, isNumber := jsonops.Number(numberIn(r.Budget(), number))
	_, isQuoted := number.(string)
	if !isNumber || isQuoted && c.purpose != Releases {
		return false, false
	}
	asDurations, _ := compareAsDurations(r.Budget(), key, value)
	asQuantities, _ := compareAmounts(r.Budget(), key, value)
	inMinutes, inMilli := c.operator.accepts(asDurations), c.operator.accepts(asQuantities)
	// Below a minute, a number is more likely to count CPUs than seconds.
	const minute = 60
	switch {
	case inMinutes == inMilli:
		return inMilli, true
	case c.reads(r, timeField):
		return inMinutes && !isQuoted, true
	case c.reads(r, amountField), seconds < minute && c.purpose != Releases:
		return inMilli, true
	case c.purpose == Changes:
		return inMinutes, true
	default:
		return c.purpose == Checks, true
	}
}
