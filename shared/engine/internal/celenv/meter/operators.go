package meter

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
)

// shortText is the length up to which the step for a node also covers work on its text.
const shortText = 256

// stepsPerKey is what sorting costs for each key of a map.
const stepsPerKey = 8

type (
	unaryFunc  func(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val
	binaryFunc func(frame *interpreter.ExecutionFrame, left, right ref.Val) ref.Val
)

// unary and binary are faster forms of strict, for the operators that policies use most. They build
// no argument list, and look for the budget only when there is something to charge.
func unary(arg interpreter.InterpretableV2, function unaryFunc) execFunc {
	return func(frame *interpreter.ExecutionFrame) ref.Val {
		value := arg.Exec(frame)
		if types.IsError(value) {
			return value
		}
		return function(frame, value)
	}
}

func binary(args []interpreter.InterpretableV2, function binaryFunc) execFunc {
	first, second := args[0], args[1]
	return func(frame *interpreter.ExecutionFrame) ref.Val {
		left := first.Exec(frame)
		if types.IsError(left) {
			return left
		}
		right := second.Exec(frame)
		if types.IsError(right) {
			return right
		}
		return function(frame, left, right)
	}
}

// weigh charges for a pass over value. It returns nil, or an error value.
func weigh(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val {
	if isSmall(value) {
		return nil
	}
	if _, err := celvalue.Weigh(runOf(frame).Budget, value); err != nil {
		return types.WrapErr(err)
	}
	return nil
}

func isSmall(value ref.Val) bool {
	switch v := value.(type) {
	case types.String:
		return len(v) <= shortText
	case types.Bool, types.Int, types.Null, types.Double, types.Uint:
		return true
	default:
		return false
	}
}

func weighKey(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val {
	if _, optional := value.(*types.Optional); optional {
		return value
	}
	if err := weigh(frame, value); err != nil {
		return err
	}
	return value
}

func iteration(condition interpreter.InterpretableV2, steps int) execFunc {
	return func(frame *interpreter.ExecutionFrame) ref.Val {
		if runOf(frame).Budget.Step(steps) != nil {
			return types.False
		}
		return condition.Exec(frame)
	}
}

func orValue(first, fallback interpreter.InterpretableV2) execFunc {
	return func(frame *interpreter.ExecutionFrame) ref.Val {
		value := first.Exec(frame)
		optional, ok := value.(*types.Optional)
		switch {
		case !ok:
			return value
		case optional.HasValue():
			return optional.GetValue()
		default:
			return fallback.Exec(frame)
		}
	}
}

func or(first, fallback interpreter.InterpretableV2) execFunc {
	return unary(first, func(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val {
		optional, ok := value.(*types.Optional)
		switch {
		case !ok:
			return types.NoSuchOverloadErr()
		case optional.HasValue():
			return optional
		default:
			return fallback.Exec(frame)
		}
	})
}

func size(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val {
	if _, counted := value.(types.String); counted {
		if err := weigh(frame, value); err != nil {
			return err
		}
	}
	if sizer, ok := value.(traits.Sizer); ok {
		return sizer.Size()
	}
	return types.NewErr("no such overload: size")
}

func equals(want bool) binaryFunc {
	return func(frame *interpreter.ExecutionFrame, left, right ref.Val) ref.Val {
		if !isSmall(left) && !isSmall(right) && !differInSize(left, right) {
			if err := weigh(frame, left); err != nil {
				return err
			}
		}
		return types.Bool((types.Equal(left, right) == types.True) == want)
	}
}

// differInSize keeps items != [] cheap however many items there are.
func differInSize(left, right ref.Val) bool {
	a, leftHolds := left.(collection)
	b, rightHolds := right.(collection)
	return leftHolds && rightHolds && celvalue.Size(a) != celvalue.Size(b)
}

// collection is a list or a map.
type collection interface {
	traits.Sizer
	traits.Iterable
}

func in(frame *interpreter.ExecutionFrame, element, container ref.Val) ref.Val {
	switch c := container.(type) {
	case traits.Mapper:
		if _, unhashable := element.(traits.Mapper); unhashable {
			return types.False
		}
		if key := weighKey(frame, element); types.IsError(key) {
			return key
		}
		return c.Contains(element)
	case traits.Lister:
		if isSmall(element) {
			if err := runOf(frame).Budget.Step(celvalue.Size(c)); err != nil {
				return types.WrapErr(err)
			}
		} else if err := weigh(frame, c); err != nil {
			return err
		}
		return c.Contains(element)
	default:
		return types.NoSuchOverloadErr()
	}
}

// add joins lists by copying them. cel-go's joined lists are views, which nest without limit,
// and it appends in place to any empty list that cel.bind has named.
func add(appends bool) binaryFunc {
	return func(frame *interpreter.ExecutionFrame, left, right ref.Val) ref.Val {
		adder, ok := left.(traits.Adder)
		if !ok {
			return types.NoSuchOverloadErr()
		}
		if appends {
			return adder.Add(right)
		}
		first, leftIsList := left.(traits.Lister)
		second, rightIsList := right.(traits.Lister)
		bothLists := leftIsList && rightIsList
		if bothLists && celvalue.Size(second) == 0 {
			return left
		}
		if err := runOf(frame).Budget.Alloc(shallowBytes(left) + shallowBytes(right)); err != nil {
			return types.WrapErr(err)
		}
		if bothLists {
			return celvalue.Of(slices.Concat(celvalue.Items(first), celvalue.Items(second)))
		}
		return adder.Add(right)
	}
}

// inOrder makes a loop visit a map by its sorted keys, so that a request always gets the same
// message and the same patch.
func inOrder(frame *interpreter.ExecutionFrame, value ref.Val) ref.Val {
	entries, ok := value.(traits.Mapper)
	if !ok {
		return value
	}
	if err := runOf(frame).Budget.Step(stepsPerKey * celvalue.Size(entries)); err != nil {
		return types.WrapErr(err)
	}
	keys := make([]ref.Val, 0, celvalue.Size(entries))
	for it := entries.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		if err := weigh(frame, key); err != nil {
			return err
		}
		keys = append(keys, key)
	}
	slices.SortFunc(keys, compareKeys)
	return sortedMap{Mapper: entries, keys: keys}
}

func compareKeys(a, b ref.Val) int {
	if comparer, ok := a.(traits.Comparer); ok {
		if order, ok := comparer.Compare(b).(types.Int); ok {
			return int(order)
		}
	}
	return cmp.Compare(a.Type().TypeName(), b.Type().TypeName())
}

type sortedMap struct {
	traits.Mapper
	keys []ref.Val
}

func (m sortedMap) Iterator() traits.Iterator {
	return types.NewRefValList(celvalue.Adapter{}, m.keys).Iterator()
}
