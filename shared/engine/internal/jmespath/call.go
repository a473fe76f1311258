package jmespath

import (
	"cmp"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// function is a signature and its code. The code sees only arguments of the declared kinds.
type function struct {
	run      implementation
	params   []kind
	variadic bool // the last parameter repeats
}

type implementation func(rt *Runtime, args arguments) (any, error)

func (f function) param(i int) kind { return f.params[min(i, len(f.params)-1)] }

type arguments []any

func (a arguments) text(i int) string { return jsonvalue.String(a[i]) }

func (a arguments) list(i int) []any { return jsonvalue.List(a[i]) }

func (a arguments) object(i int) map[string]any { return jsonvalue.Object(a[i]) }

func (a arguments) expression(i int) node {
	n, _ := a[i].(node)
	return n
}

type call struct {
	name string
	function
	args []node
}

func (n *call) eval(rt *Runtime, data any) (any, error) {
	args := make(arguments, len(n.args))
	for i, arg := range n.args {
		var err error
		if args[i], err = evalOrNull(rt, arg, data); err != nil {
			return nil, err
		}
	}
	result, err := n.apply(rt, args)
	if err == nil {
		return result, nil
	}
	// Report a spent budget as itself, because a projection may turn a callError into null.
	return nil, cmp.Or[error](rt.Budget.Err(), &callError{function: n.name, err: err, unreadable: n.gotText(args)})
}

// gotText reports whether the function was given text to read. Policies write || ” for a missing value,
// so empty text does not count, except as the layout and the end that time_since lets one leave out.
func (n *call) gotText(args arguments) bool {
	hasText := false
	for i, arg := range args {
		want := n.param(i)
		if want&kindAny != 0 && !want.has(arg) || arg == nil || kindArray.has(arg) || arg == "" && (n.name != "time_since" || i == 1) {
			return false
		}
		hasText = hasText || kindString.has(arg)
	}
	return hasText
}

func (n *call) apply(rt *Runtime, args arguments) (any, error) {
	// Every function may scan its string arguments once.
	steps := 2
	for i, arg := range args {
		steps += len(args.text(i)) / bytesPerStep
		if want := n.param(i); want&kindAny != 0 && !want.has(arg) {
			return nil, wrongType(i, want, arg)
		}
	}
	if err := rt.Budget.Step(steps); err != nil {
		return nil, err
	}
	return n.run(rt, args)
}

func wrongType(i int, want kind, got any) error {
	return fmt.Errorf("invalid type for argument #%d: expected %v, got %v", i+1, want, kindOf(got))
}

// excerpt quotes the start of a user's text for an error message.
func excerpt(s string) string {
	const limit = 64
	if len(s) > limit {
		return fmt.Sprintf("%q…", s[:limit])
	}
	return fmt.Sprintf("%q", s)
}
