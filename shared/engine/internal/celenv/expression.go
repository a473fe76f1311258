package celenv

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// maxMessageBytes is Kubernetes' limit for a computed message. Errors can quote a whole object.
const maxMessageBytes = 5 << 10

// Expression is a compiled expression.
type Expression struct {
	// Path is its field in the policy.
	Path string
	// label names it in an explanation.
	label   string
	program meter.Program
	// Kinds are those of the objects that it can give, if it was compiled after TraceKinds.
	Kinds []policy.Reach
	// Fields are what it reads of the object, in a dialect that has images.
	Fields []reads.Field

	requirements []Requirement
}

// Bool evaluates an expression that was compiled for Bool.
func (e *Expression) Bool(s *Scope) (bool, error) {
	value := e.value(s)
	if result, ok := value.(types.Bool); ok {
		return bool(result), nil
	}
	return false, resultError(value, Bool)
}

// Text evaluates an expression that was compiled for Text or TextOrNull. Null is the empty string.
func (e *Expression) Text(s *Scope) (string, error) {
	switch value := e.value(s).(type) {
	case types.String:
		return truncate.Bytes(string(value), maxMessageBytes), nil
	case types.Null:
		return "", nil
	default:
		return "", resultError(value, Text)
	}
}

// Object evaluates an expression that was compiled for Object.
func (e *Expression) Object(s *Scope) (map[string]any, error) {
	return asJSON[map[string]any](e, s, Object)
}

// Patches evaluates an expression that was compiled for Patches.
func (e *Expression) Patches(s *Scope) ([]any, error) { return asJSON[[]any](e, s, Patches) }

// JSON evaluates an expression that was compiled for Anything.
func (e *Expression) JSON(s *Scope) (any, error) {
	value := e.value(s)
	if types.IsError(value) {
		return nil, resultError(value, Anything)
	}
	return celvalue.JSON(s.run.Budget, value)
}

func asJSON[T any](e *Expression, s *Scope, want Result) (result T, err error) {
	value := e.value(s)
	if types.IsError(value) {
		return result, resultError(value, want)
	}
	converted, err := celvalue.JSON(s.run.Budget, value)
	if err != nil {
		return result, err
	}
	result, ok := converted.(T)
	if !ok {
		return result, resultError(value, want)
	}
	return result, nil
}

func resultError(value ref.Val, want Result) error {
	if err, failed := value.(*types.Err); failed {
		return errors.New(truncate.Bytes(err.Error(), maxMessageBytes))
	}
	return fmt.Errorf("gave %s, not %s", value.Type().TypeName(), want)
}

// Select adds what the expression and its variables read of object and oldObject.
func (e *Expression) Select(object *jsontree.Selection) { e.program.Select(object) }

func (e *Expression) value(s *Scope) ref.Val {
	// An explanation notes each variable, and lets tests compare the two ways. A variable that cel-go has worked out
	// must not be charged for again.
	if !s.run.Env.Explain && s.values == nil {
		if value := e.program.EvalDirectly(&s.direct); value != nil {
			return value
		}
	}
	return e.interpreted(s)
}

func (e *Expression) interpreted(s *Scope) (value ref.Val) {
	defer func() {
		// The libraries assert the types of some dynamic arguments, and count on the caller to recover.
		if cause := recover(); cause != nil {
			value = types.NewErr("a function was given a value that it cannot take: %v", cause)
		}
	}()
	value = e.program.Eval(s.run, &s.frame)
	if s.run.Env.Explain && !types.IsError(value) {
		s.note(e.label, value)
	}
	return value
}

// note records a value for an explanation. It has a budget of its own,
// so that asking for an explanation never changes the verdict.
func (s *Scope) note(label string, value ref.Val) {
	if s.notes == nil {
		s.notes = budget.New(s.run.Context)
	}
	shown, err := celvalue.JSON(s.notes, value)
	if err != nil {
		shown = "<" + value.Type().TypeName() + ">"
	}
	s.run.Note(label, shown)
}
