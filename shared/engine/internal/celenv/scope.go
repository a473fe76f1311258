package celenv

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// Variables are the compiled variables of a policy.
type Variables struct {
	index       map[string]int
	expressions []*Expression
	// sources and dialect are what it takes to compile them again for an explanation.
	sources []string
	dialect Dialect
}

func (v *Variables) find(name string) (index int, program meter.Program, found bool) {
	index, found = v.index[name]
	if !found || v.expressions[index] == nil {
		return 0, meter.Program{}, false
	}
	return index, v.expressions[index].program, true
}

// Inputs are the JSON values that differ between the evaluations of one request.
type Inputs struct {
	Object, OldObject any
	Params            any
	// Request, if set, takes the place of the admission request.
	Request map[string]any
	// AllowedImages and AllowedValues are from the exceptions that apply.
	AllowedImages, AllowedValues []any
	// Own has the variables that only one dialect declares.
	Own map[string]any
}

// Scope gives names their values for one evaluation. Each is worked out on first use, and once.
type Scope struct {
	run       *eval.Run
	inputs    Inputs
	variables *Variables
	frame     interpreter.ExecutionFrame
	direct    meter.Direct

	// values holds the variables that cel-go has asked for. It is nil until then.
	values    []ref.Val
	request   map[string]any
	namespace any
	notes     *budget.Budget
}

// NewScope starts an evaluation.
func NewScope(run *eval.Run, variables *Variables, inputs Inputs) *Scope {
	return new(Scope).Reset(run, variables, inputs)
}

// Reset starts another evaluation in the same memory, once no value of the last one is in use.
func (s *Scope) Reset(run *eval.Run, variables *Variables, inputs Inputs) *Scope {
	s.run, s.inputs, s.variables = run, inputs, variables
	s.values, s.request, s.namespace, s.notes = nil, inputs.Request, nil, nil
	s.frame = interpreter.ExecutionFrame{Activation: activation{s}}
	s.direct.Reset(run, &s.frame)
	return s
}

// Incomplete reports whether the evaluation ran out of budget or could not read the Namespace.
// An error then says nothing about the object.
func (s *Scope) Incomplete() bool {
	_, unread := s.namespace.(*types.Err)
	return unread || s.run.Budget.Err() != nil
}

type activation struct{ *Scope }

func (activation) Parent() interpreter.Activation { return nil }

func (a activation) ResolveName(name string) (any, bool) {
	switch name {
	case meter.RunName:
		return a.run, true
	case "object":
		return a.inputs.Object, true
	case "oldObject":
		return a.inputs.OldObject, true
	case "params":
		return a.inputs.Params, true
	case "variables":
		return lazyVariables(a), true
	case "request":
		return a.Request(), true
	case "namespaceObject":
		return a.namespaceValue(), true
	case "exceptions":
		return map[string]any{"allowedImages": a.inputs.AllowedImages, "allowedValues": a.inputs.AllowedValues}, true
	case "authorizer":
		return authorizerValue(a.run), true
	case "authorizer.requestResource":
		return requestResourceValue(a.run), true
	default:
		value, found := a.inputs.Own[name]
		return value, found
	}
}

// sharedRequest is the part of request that is the same for every policy.
type sharedRequest struct{ fields map[string]any }

// Request returns the value of request.
func (s *Scope) Request() map[string]any {
	if s.request == nil {
		shared := eval.Once(s.run, func(run *eval.Run) *sharedRequest { return &sharedRequest{eval.RequestValue(run.Request)} })
		s.request = maps.Clone(shared.fields)
		s.request["object"], s.request["oldObject"] = s.inputs.Object, s.inputs.OldObject
	}
	return s.request
}

func (s *Scope) namespaceValue() any {
	if s.namespace == nil {
		object, err := s.run.Namespace()
		s.namespace = jsonops.OrNull(object)
		if err != nil {
			s.namespace = types.WrapErr(err)
		}
	}
	return s.namespace
}

// lazyVariables is the value of variables.
type lazyVariables struct{ *Scope }

func (v lazyVariables) Get(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	i, found := v.variables.index[string(text)]
	if !found {
		return types.NewErr("no such variable: %s", text)
	}
	if value, known := v.direct.Variable(i); known {
		return value
	}
	if v.values == nil {
		v.values = make([]ref.Val, len(v.variables.expressions))
	}
	switch v.values[i].(type) {
	case nil:
		v.values[i] = pending{}
		v.values[i] = v.variables.expressions[i].value(v.Scope)
	case pending:
		// Only dyn(variables) gets round the rule that a variable sees earlier ones.
		return types.NewErr("variable %s depends on itself", text)
	}
	return v.values[i]
}

// pending stands for a variable that is being evaluated.
type pending struct{ ref.Val }

func (v lazyVariables) IsSet(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	_, found := v.variables.index[string(text)]
	return types.Bool(found)
}

func (v lazyVariables) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("cannot convert variables to %s", to)
}

func (v lazyVariables) ConvertToType(to ref.Type) ref.Val {
	return types.NewErr("cannot convert variables to %s", to.TypeName())
}

func (v lazyVariables) Equal(other ref.Val) ref.Val {
	_, same := other.(lazyVariables)
	return types.Bool(same)
}

func (v lazyVariables) Type() ref.Type { return types.NewObjectType(typeVariables) }

func (v lazyVariables) Value() any { return nil }
