package jmespath

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"gopkg.in/inf.v0"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// quantitySteps is the cost of parsing and formatting exact decimals.
const quantitySteps = 20

var (
	errMismatch     = errors.New("types mismatch")
	errZeroDivisor  = errors.New("zero divisor passed")
	errNotIntegers  = errors.New("non-integer operands")
	errOutOfRange   = errors.New("the result is out of range")
	errNotAnOperand = errors.New("invalid operands: expected a number, a quantity or a duration")
)

type unit int

const (
	plain unit = iota
	quantity
	duration
)

// operand is a number, or a string that holds a quantity or a duration.
type operand struct {
	unit     unit
	number   float64
	quantity resource.Quantity
	duration time.Duration
}

// parseOperand tries a quantity first, so 5m is five thousandths and not five minutes.
func parseOperand(value any) (operand, error) {
	if kindNumber.has(value) {
		return operand{number: toFloat(value)}, nil
	}
	s, _ := value.(string)
	if q, ok := jsonops.Quantity(s); ok {
		return operand{unit: quantity, quantity: q}, nil
	}
	if d, ok := jsonops.Duration(s); ok {
		return operand{unit: duration, duration: d}, nil
	}
	return operand{}, errNotAnOperand
}

func arithmetic(operate func(a, b operand) (any, error)) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		a, err := parseOperand(args[0])
		if err != nil {
			return nil, err
		}
		b, err := parseOperand(args[1])
		if err != nil {
			return nil, err
		}
		if a.unit != plain || b.unit != plain {
			if err := rt.Budget.Step(quantitySteps); err != nil {
				return nil, err
			}
		}
		result, err := operate(a, b)
		if f, ok := result.(float64); ok && !isFinite(f) {
			return nil, errOutOfRange
		}
		return result, err
	}
}

func sum(rt *Runtime, args arguments) (any, error) {
	list := args.list(0)
	if len(list) == 0 {
		return nil, errors.New("at least one element in the array is required")
	}
	if err := rt.Budget.Step(len(list)); err != nil {
		return nil, err
	}
	total, addTwo := list[0], arithmetic(add)
	for _, element := range list[1:] {
		var err error
		if total, err = addTwo(rt, arguments{total, element}); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func add(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit:
		return nil, errMismatch
	case a.unit == quantity:
		a.quantity.Add(b.quantity)
		return a.quantity.String(), nil
	case a.unit == duration:
		total := a.duration + b.duration
		if (total > a.duration) != (b.duration > 0) {
			return nil, errOutOfRange
		}
		return total.String(), nil
	}
	return number(a.number + b.number), nil
}

func subtract(a, b operand) (any, error) {
	b.quantity.Neg()
	b.number, b.duration = -b.number, -b.duration
	return add(a, b)
}

func multiply(a, b operand) (any, error) {
	if a.unit == plain {
		a, b = b, a
	}
	switch {
	case b.unit != plain:
		return nil, errMismatch
	case a.unit == quantity:
		factor, err := decimal(b.number)
		if err != nil {
			return nil, err
		}
		return a.inFormat(new(inf.Dec).Mul(a.quantity.AsDec(), factor)), nil
	case a.unit == duration:
		return seconds(a.duration.Seconds() * b.number)
	}
	return number(a.number * b.number), nil
}

func divide(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit && b.unit != plain:
		return nil, errMismatch
	case b.float() == 0:
		return nil, errZeroDivisor
	case a.unit == quantity && b.unit == quantity:
		// As floats, 300m divided by 100m would not be 3.
		const digits = 30
		ratio, err := strconv.ParseFloat(new(inf.Dec).QuoRound(a.quantity.AsDec(), b.quantity.AsDec(), digits, inf.RoundHalfEven).String(), 64)
		if err != nil {
			return nil, errOutOfRange
		}
		return number(ratio), nil
	case a.unit == b.unit:
		return number(a.float() / b.float()), nil
	case a.unit == duration:
		return seconds(a.duration.Seconds() / b.number)
	}
	divisor, err := decimal(b.number)
	if err != nil {
		return nil, err
	}
	dividend := a.quantity.AsDec()
	quotient := new(inf.Dec).QuoRound(dividend, divisor, max(dividend.Scale(), divisor.Scale()), inf.RoundDown)
	if quotient.Sign() == 0 {
		// Half of one CPU is 500m. Zero would mean no limit.
		const milli = 3
		quotient.QuoRound(dividend, divisor, milli, inf.RoundDown)
	}
	return a.inFormat(quotient), nil
}

func modulo(a, b operand) (any, error) {
	x, y := a.float(), b.float()
	switch {
	case a.unit != b.unit:
		return nil, errMismatch
	case a.unit != duration && (!fitsInt64(x) || !fitsInt64(y)):
		return nil, errNotIntegers
	case y == 0:
		return nil, errZeroDivisor
	case a.unit == duration:
		return (a.duration % b.duration).String(), nil
	case a.unit == quantity:
		return resource.NewQuantity(int64(x)%int64(y), a.quantity.Format).String(), nil
	}
	return int64(x) % int64(y), nil
}

func fitsInt64(f float64) bool { return f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 }

func (o operand) float() float64 {
	switch o.unit {
	case quantity:
		return o.quantity.AsApproximateFloat64()
	case duration:
		return o.duration.Seconds()
	default:
		return o.number
	}
}

// inFormat writes an amount with the same family of suffixes as the operand.
func (o operand) inFormat(amount *inf.Dec) string {
	return resource.NewDecimalQuantity(*amount, o.quantity.Format).String()
}

func decimal(f float64) (*inf.Dec, error) {
	q, ok := jsonops.Quantity(fmt.Sprint(f))
	if !ok {
		return nil, fmt.Errorf("%v is out of range for a quantity", f)
	}
	return q.AsDec(), nil
}

func seconds(s float64) (any, error) {
	nanoseconds := math.Trunc(s * float64(time.Second))
	if !fitsInt64(nanoseconds) {
		return nil, errOutOfRange
	}
	return time.Duration(nanoseconds).String(), nil
}
