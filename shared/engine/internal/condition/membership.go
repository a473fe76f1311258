package condition

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// count says how many of a key's items are in a value. It is zero if the two cannot be compared,
// and then every operator, negated or not, is false.
type count struct {
	valid     bool
	in, notIn int
	// unordered counts items that are not in a range because they are no numbers.
	unordered int
}

func anyIn(b *budget.Budget, key, value any) bool { return countIn(b, key, asSet(key, value)).in > 0 }

func anyNotIn(b *budget.Budget, key, value any) bool {
	return countIn(b, key, asSet(key, value)).notIn > 0
}

func allIn(b *budget.Budget, key, value any) bool {
	c := countIn(b, key, value)
	return c.valid && c.notIn+c.unordered == 0
}

func allNotIn(b *budget.Budget, key, value any) bool {
	c := countIn(b, key, value)
	return c.valid && c.in == 0
}

// asSet wraps a number or a boolean in a list if the key is a list. Only AnyIn and AnyNotIn allow that.
func asSet(key, value any) any {
	if _, isList := key.([]any); isList {
		switch value.(type) {
		case bool, int64, float64:
			return []any{value}
		}
	}
	return value
}

func countIn(b *budget.Budget, key, value any) count {
	switch k := key.(type) {
	case nil, map[string]any:
		return count{}
	case []any:
		return countList(b, k, value)
	default:
		return countOne(contains(b, value, textOf(b, key)))
	}
}

func countOne(found, valid bool) count {
	switch {
	case !valid:
		return count{}
	case found:
		return count{valid: true, in: 1}
	default:
		return count{valid: true, notIn: 1}
	}
}

func contains(b *budget.Budget, value any, key string) (found, valid bool) {
	switch v := value.(type) {
	case []any:
		return listHas(b, v, key), true
	case string:
		if b.Match(v, key) {
			return true, true
		}
		if r, isRange := pattern.ParseRange(v); isRange {
			return r.Contains(b, key), true
		}
		items, valid := listIn(b, v)
		return slices.Contains(items, any(key)), valid
	default:
		return false, false
	}
}

func countList(b *budget.Budget, keys []any, value any) count {
	c := count{valid: true}
	items, isList := value.([]any)
	if text, isText := value.(string); isText {
		if len(keys) == 1 && textOf(b, keys[0]) == text {
			return countOne(true, true)
		}
		if r, isRange := pattern.ParseRange(text); isRange {
			return countRange(b, keys, r)
		}
		items, isList = listIn(b, text)
	}
	if !isList {
		return count{}
	}
	has := func(key string) bool { return listHas(b, items, key) }
	if len(keys) > fewKeys {
		has = indexed(b, items)
	}
	for _, key := range keys {
		if has(textOf(b, key)) {
			c.in++
		} else {
			c.notIn++
		}
	}
	return c
}

func countRange(b *budget.Budget, keys []any, r *pattern.Range) count {
	c := count{valid: true}
	for _, key := range keys {
		switch text := textOf(b, key); {
		case r.Contains(b, text):
			c.in++
		case r.Excludes(b, text):
			c.notIn++
		default:
			c.unordered++
		}
	}
	return c
}

// listHas reports whether an item matches the key. Either of them may hold wildcards.
func listHas(b *budget.Budget, items []any, key string) bool {
	for _, item := range items {
		if text := textOf(b, item); b.Match(text, key) || b.Match(key, text) {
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

// listIn reads a JSON array of strings. Text that is not JSON is a list of itself, and other
// JSON is no list.
func listIn(b *budget.Budget, text string) ([]any, bool) {
	if b.Step(len(text)/2) != nil {
		return nil, false
	}
	if !json.Valid([]byte(text)) {
		return []any{text}, true
	}
	var items []string
	if json.Unmarshal([]byte(text), &items) != nil {
		return nil, false
	}
	return jsonvalue.Strings(items), true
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

// in and notIn are deprecated. Unlike their successors they take no ranges, a string must be a
// JSON array unless it matches outright, and the items of a list key are compared exactly.
func in(b *budget.Budget, key, value any) bool {
	c := countExactly(b, key, value)
	_, isBool := key.(bool)
	return c.valid && c.notIn == 0 && !isBool
}

func notIn(b *budget.Budget, key, value any) bool { return countExactly(b, key, value).notIn > 0 }

func countExactly(b *budget.Budget, key, value any) count {
	keys, keyIsList := key.([]any)
	text, isText := value.(string)
	items, isList := value.([]any)
	switch {
	case isText && len(keys) == 1 && keys[0] == any(text):
		return countOne(true, true)
	case isText && !json.Valid([]byte(text)) && (keyIsList || !b.Match(text, textOf(b, key))):
		return count{}
	case !keyIsList:
		return countIn(b, key, value)
	case isText:
		items, isList = listIn(b, text)
	}
	if !isList {
		return count{}
	}
	held := make(map[string]bool, len(items))
	for _, item := range items {
		held[textOf(b, item)] = true
	}
	c := count{valid: b.Step(len(items)+len(keys)) == nil}
	for _, k := range keys {
		if !held[textOf(b, k)] {
			c.notIn++
		}
	}
	return c
}
