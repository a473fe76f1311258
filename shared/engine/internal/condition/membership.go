package condition

import (
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// count says how many of a key's items are in a value. It is zero if the two cannot be compared,
// and then every operator, negated or not, is false.
type count struct {
	valid     bool
	in, notIn int
}

func anyIn(b *budget.Budget, key, value any) bool { return countIn(b, key, value).in > 0 }

func anyNotIn(b *budget.Budget, key, value any) bool { return countIn(b, key, value).notIn > 0 }

func allIn(b *budget.Budget, key, value any) bool {
	c := countIn(b, key, value)
	return c.valid && c.notIn == 0
}

func allNotIn(b *budget.Budget, key, value any) bool {
	c := countIn(b, key, value)
	return c.valid && c.in == 0
}

func countIn(b *budget.Budget, key, value any) count {
	keys, isList := key.([]any)
	if !isList && !isScalar(key) {
		return count{}
	}
	if !isList {
		keys = []any{key}
	}
	text, isText := value.(string)
	if isText && len(keys) == 1 && matches(b, text, textOf(b, keys[0])) {
		return count{valid: true, in: 1}
	}
	if r, isRange := pattern.ParseRange(text); isRange {
		return countEach(b, keys, func(key string) bool { return r.Contains(b, key) })
	}
	items, ok := itemsOf(b, value)
	switch {
	case !ok:
		return count{}
	case isText && !isList:
		// Only beside a list is a single key a pattern too.
		return countEach(b, keys, func(key string) bool { return listHas(b, items, hide(key)) })
	case len(keys) > fewKeys:
		return countEach(b, keys, indexed(b, items))
	default:
		return countEach(b, keys, func(key string) bool { return listHas(b, items, key) })
	}
}

func countEach(b *budget.Budget, keys []any, has func(key string) bool) count {
	c := count{valid: true}
	for _, key := range keys {
		if has(textOf(b, key)) {
			c.in++
		} else {
			c.notIn++
		}
	}
	return c
}

// listHas reports whether an item matches the key. Either of them may hold wildcards.
func listHas(b *budget.Budget, items []any, key string) bool {
	for _, item := range items {
		if text := textOf(b, item); matches(b, text, key) || matches(b, key, text) {
			return true
		}
		if b.Err() != nil {
			break
		}
	}
	return false
}

// fewKeys is how many scans of a list cost less than indexing it.
const fewKeys = 4

// indexed is listHas for many keys. Items without wildcards go in a map, so that two long lists do not take quadratic time.
func indexed(b *budget.Budget, items []any) func(key string) bool {
	plain := make(map[string]bool, len(items))
	var patterns []any
	for _, item := range items {
		if text := textOf(b, item); b.Step(1+len(text)/bytesPerStep) == nil && wildcard.Has(text) {
			patterns = append(patterns, text)
		} else {
			plain[text] = true
		}
	}
	return func(key string) bool {
		if b.Step(1+len(key)/bytesPerStep) == nil && wildcard.Has(key) {
			return listHas(b, items, key)
		}
		return plain[key] || listHas(b, patterns, key)
	}
}

func textOf(b *budget.Budget, value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	if jsonops.Charge(b, value) != nil {
		return ""
	}
	if number, ok := value.(float64); ok && number == float64(int64(number)) {
		value = int64(number)
	}
	return fmt.Sprint(value)
}

// in and notIn are deprecated. Unlike their successors, they compare the items of a list key exactly.
func in(b *budget.Budget, key, value any) bool {
	c := countExactly(b, key, value)
	return c.valid && c.notIn == 0
}

func notIn(b *budget.Budget, key, value any) bool { return countExactly(b, key, value).notIn > 0 }

func countExactly(b *budget.Budget, key, value any) count {
	keys, isList := key.([]any)
	if !isList {
		return countIn(b, key, value)
	}
	items, ok := itemsOf(b, value)
	if !ok || b.Step(len(items)+len(keys)) != nil {
		return count{}
	}
	held := make(map[string]bool, len(items))
	for _, item := range items {
		held[hide(textOf(b, item))] = true
	}
	return countEach(b, keys, func(key string) bool { return held[hide(key)] })
}
