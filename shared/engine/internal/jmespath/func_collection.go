package jmespath

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func length(_ *Runtime, args arguments) (any, error) {
	return int64(utf8.RuneCountInString(args.text(0)) + len(args.list(0)) + len(args.object(0))), nil
}

func typeOf(_ *Runtime, args arguments) (any, error) { return kindOf(args[0]).String(), nil }

func notNull(_ *Runtime, args arguments) (any, error) { return cmp.Or(args...), nil }

func toArray(rt *Runtime, args arguments) (any, error) {
	if kindArray.has(args[0]) {
		return args[0], nil
	}
	return []any{args[0]}, rt.Budget.Alloc(listBytes + elementBytes)
}

func contains(rt *Runtime, args arguments) (any, error) {
	if s, ok := args[0].(string); ok {
		return kindString.has(args[1]) && strings.Contains(s, args.text(1)), nil
	}
	for _, element := range args.list(0) {
		if same, err := equal(rt.Budget, element, args[1]); same || err != nil {
			return same, err
		}
	}
	return false, nil
}

func reverse(rt *Runtime, args arguments) (any, error) {
	if s, ok := args[0].(string); ok {
		if err := rt.Budget.Alloc(5 * len(s)); err != nil {
			return nil, err
		}
		runes := []rune(s)
		slices.Reverse(runes)
		return string(runes), nil
	}
	list, err := newList(rt.Budget, len(args.list(0)))
	if err != nil {
		return nil, err
	}
	list = append(list, args.list(0)...)
	slices.Reverse(list)
	return list, nil
}

func mapList(rt *Runtime, args arguments) (any, error) {
	return evalEach(rt, args.expression(0), args.list(1))
}

func evalEach(rt *Runtime, n node, list []any) ([]any, error) {
	results, err := newList(rt.Budget, len(list))
	if err != nil {
		return nil, err
	}
	for _, element := range list {
		result, err := evalOrNull(rt, n, element)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// orderKeys gives what a list is ordered by: its elements, or an expression's value for each.
// It charges for comparing each key the given number of times.
func orderKeys(rt *Runtime, args arguments, comparisons int) ([]any, error) {
	keys := args.list(0)
	if len(args) > 1 {
		if len(keys) < 2 {
			return keys, nil
		}
		var err error
		if keys, err = evalEach(rt, args.expression(1), keys); err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		if !kindText.has(key) || kindOf(key) != kindOf(keys[0]) {
			return nil, fmt.Errorf("invalid type: expected all numbers or all strings, found %v", kindOf(key))
		}
		if err := rt.Budget.Step(comparisons * (1 + len(jsonvalue.String(key))/(8*bytesPerStep))); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// minOrMax finds the first greatest element if sign is +1, and the first least if it is -1.
func minOrMax(sign int) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		keys, err := orderKeys(rt, args, 1)
		if err != nil || len(keys) == 0 {
			return nil, err
		}
		best := 0
		for i := 1; i < len(keys); i++ {
			if order(keys[i], keys[best]) == sign {
				best = i
			}
		}
		return args.list(0)[best], nil
	}
}

func sortList(rt *Runtime, args arguments) (any, error) {
	list := args.list(0)
	keys, err := orderKeys(rt, args, bits.Len(uint(len(list))))
	if err != nil {
		return nil, err
	}
	sorted, err := newList(rt.Budget, len(list))
	if err != nil {
		return nil, err
	}
	indexes := make([]int, len(list))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(i, j int) int { return cmp.Or(order(keys[i], keys[j]), i-j) })
	for _, i := range indexes {
		sorted = append(sorted, list[i])
	}
	return sorted, nil
}

func keys(rt *Runtime, args arguments) (any, error) {
	return eachKey(rt, args.object(0), func(key string) any { return key })
}

func values(rt *Runtime, args arguments) (any, error) {
	object := args.object(0)
	return eachKey(rt, object, func(key string) any { return object[key] })
}

func eachKey(rt *Runtime, object map[string]any, result func(key string) any) (any, error) {
	names, err := sortedKeys(rt.Budget, object)
	if err != nil {
		return nil, err
	}
	list, err := newList(rt.Budget, len(names))
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		list = append(list, result(name))
	}
	return list, nil
}

func items(rt *Runtime, args arguments) (any, error) {
	list, object := args.list(0), args.object(0)
	count := len(list) + len(object)
	nameSteps := (len(args.text(1)) + len(args.text(2))) / bytesPerStep
	if err := cmp.Or(rt.Budget.Alloc(count*(minObjectBytes+elementBytes)), rt.Budget.Step(count*(2+nameSteps))); err != nil {
		return nil, err
	}
	pair := func(key, value any) any { return map[string]any{args.text(1): key, args.text(2): value} }
	if kindObject.has(args[0]) {
		return eachKey(rt, object, func(key string) any { return pair(key, object[key]) })
	}
	pairs := make([]any, len(list))
	for i, element := range list {
		pairs[i] = pair(int64(i), element)
	}
	return pairs, nil
}

func merge(rt *Runtime, args arguments) (any, error) {
	size := 0
	for i := range args {
		size += len(args.object(i))
	}
	merged, err := newObject(rt.Budget, size)
	if err != nil {
		return nil, err
	}
	for i := range args {
		maps.Copy(merged, args.object(i))
	}
	return merged, nil
}

func lookup(_ *Runtime, args arguments) (any, error) {
	if object, ok := args[0].(map[string]any); ok {
		if !kindString.has(args[1]) {
			return nil, wrongType(1, kindString, args[1])
		}
		return object[args.text(1)], nil
	}
	if !kindNumber.has(args[1]) {
		return nil, wrongType(1, kindNumber, args[1])
	}
	list, index := args.list(0), toFloat(args[1])
	if index != math.Trunc(index) {
		return nil, errors.New("an index must be a whole number")
	}
	if index < 0 || index >= float64(len(list)) {
		return nil, nil
	}
	return list[int(index)], nil
}

func objectFromLists(rt *Runtime, args arguments) (any, error) {
	object, err := newObject(rt.Budget, len(args.list(0)))
	if err != nil {
		return nil, err
	}
	for i, key := range args.list(0) {
		if !(kindText | kindBoolean).has(key) {
			return nil, fmt.Errorf("a key cannot be of type %v", kindOf(key))
		}
		name := jsonops.ScalarText(key)
		if err := rt.Budget.Step(len(name) / bytesPerStep); err != nil {
			return nil, err
		}
		object[name] = elementAt(args.list(1), i)
	}
	return object, nil
}

func labelMatch(rt *Runtime, args arguments) (any, error) {
	return containsEntries(rt.Budget, args.object(1), args.object(0))
}
