// Package jmespath evaluates Kyverno's dialect of JMESPath under a budget.
//
// It keeps the parser of kyverno/go-jmespath and replaces the interpreter, which has no budget,
// cannot load variables on first use, takes an int64 for something other than a number, and
// sorts its input in place.
//
// An Expression is immutable and safe for concurrent use. Eval never modifies its input, and its
// result may share memory with the input and with the Expression, so callers must not modify it.
// Objects are always visited in key order. Eval blocks only in the hooks that it is given.
package jmespath

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// Runtime is what an evaluation may use besides its data.
type Runtime struct {
	Budget *budget.Budget
	// Now is the clock of the time functions.
	Now func() time.Time
	// DefaultRegistry is what image_normalize adds to an image that names no registry.
	// Empty means docker.io.
	DefaultRegistry string
	// ResolveHost serves is_external_url, which fails on a host name if this is nil.
	ResolveHost func(host string) ([]netip.Addr, error)
}

// Scope is a root object whose keys are loaded on first use.
type Scope interface {
	Lookup(name string) (value any, found bool, err error)
	// Field may give one field of an object that Lookup would have to build. If not, Lookup is called.
	Field(name, field string) (value any, known bool)
	// All is called only by an expression that uses the root as a whole, such as keys(@).
	All() (map[string]any, error)
}

// UnknownKeyError is the dialect's answer, in place of null, to a key that an object lacks.
// Most operators turn it into null; only plain paths and the right side of && let it out.
type UnknownKeyError struct{ Key string }

func (e *UnknownKeyError) Error() string { return `Unknown key "` + e.Key + `" in path` }

// ErrUnreadable matches the error of a function that got text of the right type and could not read it,
// such as a version that is none. That is never the same as a missing value.
var ErrUnreadable = errors.New("the value cannot be read")

// callError is a function's complaint about its arguments. Some projections turn it into null, unless it is ErrUnreadable.
type callError struct {
	unreadable bool
	function   string
	err        error
}

func (e *callError) Error() string {
	return fmt.Sprintf("JMESPath function '%s': %v", e.function, e.err)
}

func (e *callError) Is(target error) bool { return e.unreadable && target == ErrUnreadable }

func (e *callError) Unwrap() error { return e.err }

// scopeError carries a Scope's error, whatever its type, past the operators that give null.
type scopeError struct{ error }

// Expression is a compiled expression.
type Expression struct{ root node }

// Eval evaluates the expression on a JSON value or a Scope. An error of the Scope or the budget
// is always returned, never turned into null.
func (e *Expression) Eval(rt *Runtime, data any) (any, error) {
	value, err := e.root.eval(rt, data)
	if err == nil {
		return value, nil
	}
	if scopeErr, ok := err.(scopeError); ok { //nolint:errorlint // never wrapped
		return nil, scopeErr.error
	}
	return nil, err
}
