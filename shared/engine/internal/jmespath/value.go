package jmespath

import (
	"cmp"
	"encoding/json"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// What Go spends on values, roughly.
const (
	elementBytes   = 16
	listBytes      = 24
	entryBytes     = 48
	minObjectBytes = 336
	// bytesPerStep is how much text can be scanned in the time of one step.
	bytesPerStep = 32
)

// kind is a set of JSON types.
type kind uint8

const (
	kindNull kind = 1 << iota
	kindBoolean
	kindNumber
	kindString
	kindArray
	kindObject
	// The last two are only for parameters, which the compiler prepares.
	kindExpression
	kindRegexp

	kindAny = kindNull | kindBoolean | kindNumber | kindString | kindArray | kindObject
)

func kindOf(value any) kind {
	switch value.(type) {
	case string:
		return kindString
	case int64, float64:
		return kindNumber
	case []any:
		return kindArray
	case map[string]any:
		return kindObject
	case bool:
		return kindBoolean
	}
	return kindNull
}

func (k kind) has(value any) bool { return k&kindOf(value) != 0 }

func (k kind) String() string {
	var names []string
	for i, name := range [...]string{"null", "boolean", "number", "string", "array", "object", "expression", "string"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

func isTrue(value any) bool {
	switch v := value.(type) {
	case nil:
		return false
	case bool:
		return v
	case string:
		return v != ""
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	}
	return true
}

func toFloat(value any) float64 {
	f, _ := jsonops.Number(value)
	return f
}

// number gives a whole number the type that decoding gives it.
func number(f float64) any {
	if f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
		return int64(f)
	}
	return f
}

func bothIntegers(a, b any) (x, y int64, ok bool) {
	x, okA := a.(int64)
	y, okB := b.(int64)
	return x, y, okA && okB
}

// withIntegers applies number throughout a value that encoding/json has just decoded.
func withIntegers(value any) any {
	switch v := value.(type) {
	case float64:
		return number(v)
	case []any:
		for i, element := range v {
			v[i] = withIntegers(element)
		}
	case map[string]any:
		for key, element := range v {
			v[key] = withIntegers(element)
		}
	}
	return value
}

// equal charges for each value that it visits: [@,@] | [@,@] | … is small in memory but not as a tree.
func equal(b *budget.Budget, left, right any) (bool, error) {
	if err := b.Step(1); err != nil {
		return false, err
	}
	switch l := left.(type) {
	case string:
		r, ok := right.(string)
		if !ok || len(l) != len(r) {
			return false, nil
		}
		return l == r, b.Step(len(l) / bytesPerStep)
	case int64, float64:
		if x, y, ok := bothIntegers(left, right); ok {
			return x == y, nil
		}
		return kindNumber.has(right) && toFloat(left) == toFloat(right), nil
	case []any:
		r, ok := right.([]any)
		if !ok || len(l) != len(r) {
			return false, nil
		}
		for i := range l {
			if same, err := equal(b, l[i], r[i]); !same || err != nil {
				return false, err
			}
		}
		return true, nil
	case map[string]any:
		r, ok := right.(map[string]any)
		if !ok || len(l) != len(r) {
			return false, nil
		}
		return containsEntries(b, r, l)
	case bool:
		return right == l, nil
	}
	return left == nil && right == nil, nil
}

// containsEntries reports whether whole has every key of part, with an equal value.
func containsEntries(b *budget.Budget, whole, part map[string]any) (bool, error) {
	for key, want := range part {
		got, found := whole[key]
		if err := b.Step(len(key) / bytesPerStep); !found || err != nil {
			return false, err
		}
		if same, err := equal(b, want, got); !same || err != nil {
			return false, err
		}
	}
	return true, nil
}

// order compares two strings or two numbers.
func order(a, b any) int {
	if x, ok := a.(string); ok {
		return strings.Compare(x, jsonvalue.String(b))
	}
	sign, _ := jsonops.CompareNumbers(a, b)
	return sign
}

func newList(b *budget.Budget, size int) ([]any, error) {
	if err := cmp.Or(b.Alloc(listBytes+size*elementBytes), b.Step(size/4)); err != nil {
		return nil, err
	}
	return make([]any, 0, size), nil
}

func newObject(b *budget.Budget, size int) (map[string]any, error) {
	if err := cmp.Or(b.Alloc(max(minObjectBytes, size*entryBytes)), b.Step(size)); err != nil {
		return nil, err
	}
	return make(map[string]any, size), nil
}

func sortedKeys(b *budget.Budget, object map[string]any) ([]string, error) {
	comparisons := len(object) * bits.Len(uint(len(object)))
	if err := cmp.Or(b.Alloc(len(object)*elementBytes), b.Step(comparisons)); err != nil {
		return nil, err
	}
	keys := make([]string, 0, len(object))
	for key := range object {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys, nil
}

// ToString is to_string: a string as it is, and anything else as JSON. A result of Eval can be
// far larger as text than in memory, so it must not be encoded without a budget.
func ToString(b *budget.Budget, value any) (string, error) {
	if s, ok := value.(string); ok {
		return s, nil
	}
	if err := chargeEncoding(b, value); err != nil {
		return "", err
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

// chargeEncoding charges for a value's size as JSON, escapes included.
func chargeEncoding(b *budget.Budget, value any) error {
	const scalarBytes = 8
	if err := cmp.Or(b.Step(2), b.Alloc(scalarBytes)); err != nil {
		return err
	}
	switch v := value.(type) {
	case string:
		return b.Alloc(encodedLen(v))
	case []any:
		for _, element := range v {
			if err := chargeEncoding(b, element); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, element := range v {
			if err := cmp.Or(b.Alloc(encodedLen(key)), chargeEncoding(b, element)); err != nil {
				return err
			}
		}
	}
	return nil
}

func encodedLen(s string) int {
	size := len(s)
	for _, r := range s {
		if r < ' ' || r == '<' || r == '>' || r == '&' || r == '"' || r == '\\' || r == '\ufffd' {
			size += len(`u0000`)
		}
	}
	return size
}
