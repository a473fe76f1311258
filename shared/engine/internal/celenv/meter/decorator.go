package meter

import (
	"slices"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

// What cel-go's wrappers and an empty Go map take.
const (
	bytesPerList = 96
	bytesPerMap  = 400
)

// decorator replaces the nodes that cel-go plans with ones that pay for their work.
type decorator struct {
	dispatcher    interpreter.Dispatcher
	marks         *marks
	resolve       Resolver
	patternBudget *budget.Budget
	// pure holds the calls of cel-go's and Kubernetes' functions, by ID.
	pure map[int64]Function
}

func (d *decorator) decorate(planned interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	switch n := planned.(type) {
	case interpreter.InterpretableConstructor:
		return constructor(n)
	case interpreter.InterpretableCall:
		if overloads.IsTypeConversionFunction(n.Function()) && allConstant(n.Args()) {
			return fold(n)
		}
		exec, err := d.call(n)
		if exec != nil || err != nil {
			return &node{id: n.ID(), exec: exec}, err
		}
	}
	return planned, nil
}

func allConstant(nodes []interpreter.InterpretableV2) bool {
	return !slices.ContainsFunc(nodes, func(n interpreter.InterpretableV2) bool {
		_, constant := n.(interpreter.InterpretableConst)
		return !constant
	})
}

// fold evaluates a node of constants once, which also refuses duration('soon') at compile time.
func fold(n interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	value := n.Eval(interpreter.EmptyActivation())
	if err, failed := value.(*types.Err); failed {
		return nil, err
	}
	return interpreter.NewConstValue(n.ID(), value), nil
}

func constructor(n interpreter.InterpretableConstructor) (interpreter.InterpretableV2, error) {
	parts := n.InitVals()
	if allConstant(parts) {
		return fold(n)
	}
	bytes := bytesPerMap + len(parts)*celvalue.BytesPerValue
	if n.Type() == types.ListType {
		bytes += bytesPerList - bytesPerMap
	}
	return &node{id: n.ID(), exec: func(frame *interpreter.ExecutionFrame) ref.Val {
		if err := runOf(frame).Budget.Alloc(bytes); err != nil {
			return types.WrapErr(err)
		}
		return n.Exec(frame)
	}}, nil
}

// call returns nil for a call that takes the same time whatever its arguments.
func (d *decorator) call(n interpreter.InterpretableCall) (execFunc, error) {
	args := n.Args()
	switch n.Function() {
	case operators.LogicalNot, operators.Negate, operators.NotStrictlyFalse, operators.Subtract, operators.Multiply,
		operators.Divide, operators.Modulo, overloads.TypeConvertDyn, overloads.TypeConvertType,
		"optional.of", "optional.none", "optional.ofNonZeroValue", "hasValue", "value", "first", "last":
		return nil, nil
	case markIteration:
		return iteration(args[0], d.marks.iterations[n.ID()]), nil
	case markRange:
		return unary(args[0], inOrder), nil
	case markKey:
		return unary(args[0], weighKey), nil
	case OrValue:
		return orValue(args[0], args[1]), nil
	case "or":
		return or(args[0], args[1]), nil
	case overloads.Size:
		return unary(args[0], size), nil
	case operators.Equals, operators.NotEquals:
		return binary(args, equals(n.Function() == operators.Equals)), nil
	case operators.In:
		return binary(args, in), nil
	case operators.Add:
		return binary(args, add(d.marks.appends[n.ID()])), nil
	}
	if function := d.resolve(n); function != nil {
		return strict(args, priced(linear, function)), nil
	}
	function, err := d.bound(n)
	d.pure[n.ID()] = function
	return strict(args, function), err
}

// bound returns one of cel-go's or Kubernetes' functions, wrapped so that each call is charged first.
func (d *decorator) bound(n interpreter.InterpretableCall) (Function, error) {
	name := n.Function()
	binding, found := d.dispatcher.FindOverload(n.OverloadID())
	if !found {
		binding, _ = d.dispatcher.FindOverload(name)
	}
	function := func(run *eval.Run, args []ref.Val) (any, error) {
		result := invoke(name, binding, args)
		return result, run.Budget.Alloc(shallowBytes(result))
	}
	if isRegexFunction(name) {
		return d.withRegex(n, function)
	}
	if price := priceOf(name); price != nil {
		return priced(price, function), nil
	}
	return priced(linear, function), nil
}

func invoke(name string, binding *functions.Overload, args []ref.Val) ref.Val {
	switch {
	case binding == nil || binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
	case len(args) == 1 && binding.Unary != nil:
		return binding.Unary(args[0])
	case len(args) == 2 && binding.Binary != nil:
		return binding.Binary(args[0], args[1])
	case binding.Function != nil:
		return binding.Function(args...)
	}
	return types.NewErr("no such overload: %s", name)
}

func shallowBytes(value ref.Val) int {
	switch v := value.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	case traits.MutableMapper:
		// transformMap returns its growing result on every iteration.
		return 2 * celvalue.BytesPerValue
	case traits.Sizer:
		return bytesPerList + celvalue.Size(v)*celvalue.BytesPerValue
	default:
		return 0
	}
}

// priced charges for a call before it makes it.
func priced(charge price, function Function) Function {
	return func(run *eval.Run, args []ref.Val) (any, error) {
		if err := charge(run.Budget, args); err != nil {
			return nil, err
		}
		return function(run, args)
	}
}

// strict evaluates the arguments, and calls function unless one is an error.
func strict(args []interpreter.InterpretableV2, function Function) execFunc {
	return func(frame *interpreter.ExecutionFrame) ref.Val {
		values := make([]ref.Val, len(args))
		for i, arg := range args {
			values[i] = arg.Exec(frame)
			if types.IsError(values[i]) {
				return values[i]
			}
		}
		result, err := function(runOf(frame), values)
		if err != nil {
			return types.WrapErr(err)
		}
		return celvalue.Of(result)
	}
}
