package jmespath

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/blang/semver/v4"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// onString adapts a function that builds a string about as long as its argument.
func onString(f func(string) string) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		if err := rt.Budget.Alloc(len(args.text(0))); err != nil {
			return nil, err
		}
		return f(args.text(0)), nil
	}
}

// onStrings adapts a function that builds nothing.
func onStrings[T bool | int64 | string](f func(a, b string) T) implementation {
	return func(_ *Runtime, args arguments) (any, error) { return f(args.text(0), args.text(1)), nil }
}

func compare(a, b string) int64 { return int64(strings.Compare(a, b)) }

func toString(rt *Runtime, args arguments) (any, error) { return ToString(rt.Budget, args[0]) }

func toBoolean(_ *Runtime, args arguments) (any, error) {
	switch s := args.text(0); {
	case strings.EqualFold(s, "true"):
		return true, nil
	case strings.EqualFold(s, "false"):
		return false, nil
	default:
		return nil, fmt.Errorf("%s is neither true nor false", excerpt(s))
	}
}

func join(rt *Runtime, args arguments) (any, error) {
	separator, list := args.text(0), args.list(1)
	size := 0
	for _, element := range list {
		s, ok := element.(string)
		if !ok {
			return nil, cmp.Or(rt.Budget.Step(len(list)), fmt.Errorf("invalid type: expected all strings, found %v", kindOf(element)))
		}
		size += len(separator) + len(s)
	}
	if err := cmp.Or(rt.Budget.Alloc(size), rt.Budget.Step(len(list))); err != nil {
		return nil, err
	}
	var joined strings.Builder
	joined.Grow(size)
	for i, element := range list {
		if i > 0 {
			joined.WriteString(separator)
		}
		joined.WriteString(jsonvalue.String(element))
	}
	return joined.String(), nil
}

func split(rt *Runtime, args arguments) (any, error) {
	s, separator := args.text(0), args.text(1)
	count := strings.Count(s, separator) + 1
	// Each part takes a string header besides its place in the list.
	if err := rt.Budget.Alloc(count * elementBytes); err != nil {
		return nil, err
	}
	parts, err := newList(rt.Budget, count)
	if err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(s, separator) {
		parts = append(parts, part)
	}
	return parts, nil
}

// replace also serves replace_all, which has no limit on the count.
func replace(rt *Runtime, args arguments) (any, error) {
	s, old, replacement := args.text(0), args.text(1), args.text(2)
	count := strings.Count(s, old)
	if len(args) > 3 {
		if limit := toFloat(args[3]); limit > -1 && limit < float64(count) {
			count = int(limit)
		}
	}
	if count == 0 {
		return args[0], nil
	}
	if err := cmp.Or(rt.Budget.Alloc(len(s)+count*(len(replacement)-len(old))), rt.Budget.Step(count)); err != nil {
		return nil, err
	}
	return strings.Replace(s, old, replacement, count), nil
}

func trim(rt *Runtime, args arguments) (any, error) {
	s, cutset := args.text(0), args.text(1)
	// A cutset outside ASCII is searched once for each character.
	if utf8.RuneCountInString(cutset) != len(cutset) || !utf8.ValidString(cutset) {
		if err := rt.Budget.Step(len(s) * len(cutset) / bytesPerStep); err != nil {
			return nil, err
		}
	}
	return strings.Trim(s, cutset), nil
}

func truncate(_ *Runtime, args arguments) (any, error) {
	s, left := args.text(0), toFloat(args[1])
	for offset := range s {
		left--
		if left < 0 {
			return s[:offset], nil
		}
	}
	return args[0], nil
}

func patternMatch(rt *Runtime, args arguments) (any, error) {
	matched := rt.Budget.Match(args.text(0), jsonops.ScalarText(args[1]))
	return matched, rt.Budget.Err()
}

func semverCompare(rt *Runtime, args arguments) (result any, err error) {
	if err := chargeParsing(rt, args.text(0), args.text(1)); err != nil {
		return nil, err
	}
	// The library panics on some malformed ranges, such as one with an empty alternative.
	defer func() {
		if recover() != nil {
			result, err = nil, fmt.Errorf("%s is not a range of versions", excerpt(args.text(1)))
		}
	}()
	inRange, err := semver.ParseRange(args.text(1))
	if err != nil {
		return nil, err
	}
	version, err := semver.Parse(args.text(0))
	if err != nil {
		return nil, fmt.Errorf("%s is not a version such as 1.2.3", excerpt(args.text(0)))
	}
	return inRange(version), nil
}

// chargeParsing pays for a library that makes many small values of short texts. It refuses long
// ones, which would otherwise be quoted whole in the library's errors.
func chargeParsing(rt *Runtime, texts ...string) error {
	const maxBytes = 16 << 10
	for _, text := range texts {
		if len(text) > maxBytes {
			return fmt.Errorf("%s is longer than the limit of %d KiB", excerpt(text), maxBytes>>10)
		}
		if err := rt.Budget.Step(4 + len(text)); err != nil {
			return err
		}
	}
	return nil
}
