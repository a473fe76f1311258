package jmespath

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

func onNumber(f func(float64) float64) implementation {
	return func(_ *Runtime, args arguments) (any, error) { return number(f(toFloat(args[0]))), nil }
}

func toNumber(_ *Runtime, args arguments) (any, error) {
	if kindNumber.has(args[0]) {
		return args[0], nil
	}
	if whole, err := strconv.ParseInt(args.text(0), 10, 64); err == nil {
		return whole, nil
	}
	if f, err := strconv.ParseFloat(args.text(0), 64); err == nil && isFinite(f) {
		return number(f), nil
	}
	return nil, nil
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func avg(rt *Runtime, args arguments) (any, error) {
	list := args.list(0)
	if err := rt.Budget.Step(len(list)); err != nil || len(list) == 0 {
		return nil, err
	}
	total := 0.0
	for _, element := range list {
		if !kindNumber.has(element) {
			return nil, fmt.Errorf("invalid type: expected all numbers, found %v", kindOf(element))
		}
		total += toFloat(element)
	}
	return number(total / float64(len(list))), nil
}

func round(_ *Runtime, args arguments) (any, error) {
	digits := toFloat(args[1])
	if digits != math.Trunc(digits) || digits < 0 {
		return nil, errors.New("the number of digits must be a whole number, 0 or more")
	}
	return number(Round(toFloat(args[0]), digits)), nil
}

// Round keeps so many digits after the point. A negative count rounds to tens, hundreds and so on.
func Round(x, digits float64) float64 {
	scale := math.Pow(10, digits)
	switch {
	case scale == 0:
		return 0
	case !isFinite(x * scale):
		return x
	default:
		return math.Round(x*scale) / scale
	}
}
