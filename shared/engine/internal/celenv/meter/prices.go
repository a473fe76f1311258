package meter

import (
	"errors"
	"math"
	"math/bits"
	"strings"

	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
)

const (
	stepsPerCall = 4
	// stepsPerZone is for a named time zone, which is loaded anew on each use.
	stepsPerZone = 1000
	// A quantity's arithmetic takes time by its digits, those that an exponent stands for included.
	maxQuantityBytes  = 256
	maxExponentDigits = 3
)

// price charges for a call before it runs. What the call returns is charged afterwards, so a
// price needs to cover memory only where the result can be many times the arguments.
type price func(b *budget.Budget, args []ref.Val) error

// HasOwnPrice reports whether a function pays for more, or less, than one pass over its arguments.
func HasOwnPrice(function string) bool { return isRegexFunction(function) || priceOf(function) != nil }

// priceOf returns nil for a function whose work is linear in its arguments.
func priceOf(function string) price {
	switch function {
	case overloads.StartsWith, overloads.EndsWith:
		return affix
	case "cel.@mapInsert":
		return insert
	case "sets.contains", "sets.equivalent", "sets.intersects", "distinct":
		return pairwise
	case "indexOf", "lastIndexOf":
		return search
	case "sort", "@sortByAssociatedKeys":
		return sorting
	case "replace":
		return replacing
	case "split":
		return splitting
	case "join":
		return joining
	case "format", "flatten", "json.encode", "strings.quote":
		return writing
	case "lists.range":
		return counting
	case "quantity", "isQuantity":
		return quantity
	case overloads.TimeGetFullYear, overloads.TimeGetMonth, overloads.TimeGetDayOfYear, overloads.TimeGetDate,
		overloads.TimeGetDayOfMonth, overloads.TimeGetDayOfWeek, overloads.TimeGetHours, overloads.TimeGetMinutes,
		overloads.TimeGetSeconds, overloads.TimeGetMilliseconds:
		return zoned
	case "url", "isURL", "getQuery", "validate", "semver", "isSemver":
		return parsing
	default:
		return nil
	}
}

// times multiplies without overflowing.
func times(a, b int) int {
	if a > 0 && b > math.MaxInt32/a {
		return math.MaxInt32
	}
	return a * b
}

func text(args []ref.Val, i int) string {
	if i >= len(args) {
		return ""
	}
	s, _ := args[i].(types.String)
	return string(s)
}

func count(value ref.Val) int {
	if list, ok := value.(traits.Lister); ok {
		return celvalue.Size(list)
	}
	return 0
}

// weighAll charges for one pass over each argument, and returns their sum.
func weighAll(b *budget.Budget, args []ref.Val) (celvalue.Weight, error) {
	var total celvalue.Weight
	for _, arg := range args {
		weight, err := celvalue.Weigh(b, arg)
		if err != nil {
			return total, err
		}
		total.Values += weight.Values
		total.Bytes += weight.Bytes
	}
	return total, b.Step(stepsPerCall)
}

func linear(b *budget.Budget, args []ref.Val) error {
	_, err := weighAll(b, args)
	return err
}

// scaled charges for a pass over the arguments, then for so many more, then for bytes.
func scaled(b *budget.Budget, args []ref.Val, passes, bytes int) error {
	weight, err := weighAll(b, args)
	if err != nil {
		return err
	}
	if err := b.Step(times(weight.Steps(), passes)); err != nil {
		return err
	}
	return b.Alloc(bytes)
}

func affix(b *budget.Budget, args []ref.Val) error { return linear(b, args[1:]) }

// insert is one iteration of transformMap, with a key and a value, or of transformMapEntry, with a map.
func insert(b *budget.Budget, args []ref.Val) error {
	if entries, ok := args[1].(traits.Mapper); ok {
		return scaled(b, args[1:2], 0, shallowBytes(entries))
	}
	return linear(b, args[1:2])
}

func pairwise(b *budget.Budget, args []ref.Val) error {
	return scaled(b, args, min(count(args[0]), count(args[len(args)-1]))/2, 0)
}

// search compares the needle at every offset of a string.
func search(b *budget.Budget, args []ref.Val) error {
	return scaled(b, args, len(text(args, 1))/4, 0)
}

func sorting(b *budget.Budget, args []ref.Val) error {
	keys := args[len(args)-1:]
	return scaled(b, keys, bits.Len(uint(count(keys[0]))), 0)
}

func replacing(b *budget.Budget, args []ref.Val) error {
	growth := max(len(text(args, 2))-len(text(args, 1)), 0)
	return scaled(b, args, 1, times(occurrences(args, 3), growth))
}

func splitting(b *budget.Budget, args []ref.Val) error {
	return scaled(b, args, 1, times(occurrences(args, 2), celvalue.BytesPerValue/2))
}

// occurrences counts the second argument in the first, up to an optional limit.
func occurrences(args []ref.Val, limitAt int) int {
	found := strings.Count(text(args, 0), text(args, 1))
	if limitAt < len(args) {
		if limit, ok := args[limitAt].(types.Int); ok && limit >= 0 {
			return min(found, int(limit))
		}
	}
	return found
}

func joining(b *budget.Budget, args []ref.Val) error {
	weight, err := weighAll(b, args)
	if err != nil {
		return err
	}
	return b.Alloc(weight.Bytes + times(count(args[0]), len(text(args, 1))))
}

func writing(b *budget.Budget, args []ref.Val) error {
	// Escapes and number formats make text longer than the values that it is from.
	const growth, stepsPerValue = 4, 16
	weight, err := weighAll(b, args)
	if err != nil {
		return err
	}
	if err := b.Step(times(weight.Values, stepsPerValue)); err != nil {
		return err
	}
	return b.Alloc(times(weight.Text(), growth))
}

func counting(b *budget.Budget, args []ref.Val) error {
	n, _ := args[0].(types.Int)
	return scaled(b, args, 0, times(max(int(n), 0), celvalue.BytesPerValue/2))
}

func parsing(b *budget.Budget, args []ref.Val) error {
	const passes, growth = 8, 16
	return scaled(b, args, passes, times(len(text(args, 0)), growth))
}

func quantity(b *budget.Budget, args []ref.Val) error {
	s := text(args, 0)
	exponent := ""
	if at := strings.LastIndexAny(s, "eE"); at >= 0 {
		exponent = strings.TrimLeft(s[at+1:], "+-0")
	}
	if len(s) > maxQuantityBytes || len(exponent) > maxExponentDigits && strings.Trim(exponent, "0123456789") == "" {
		return errors.New("the quantity has too many digits")
	}
	return scaled(b, args, stepsPerCall, 0)
}

func zoned(b *budget.Budget, args []ref.Val) error {
	if len(args) > 1 {
		if err := b.Step(stepsPerZone); err != nil {
			return err
		}
	}
	return linear(b, args)
}
