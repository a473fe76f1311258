// Package library holds the CEL functions that Kyverno adds to those of cel-go and Kubernetes.
//
// They block only inside the methods of an eval.Run, which is all the I/O that they have.
package library

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

// overload is one signature of a function.
type overload struct {
	// names are its spellings, separated by spaces. A leading dot makes one a method of the first argument.
	names  string
	args   []*types.Type
	result *types.Type
	run    meter.Function
}

func takes(args ...*types.Type) []*types.Type { return args }

// Library is a set of functions. It is safe for concurrent use.
type Library struct {
	functions map[string][]overload
	decls     []*decls.FunctionDecl
}

// New returns the functions of a cluster-wide policy or, if namespaced, those of a namespaced
// one, whose lookups take no namespace. verifies adds those of an ImageValidatingPolicy.
func New(namespaced, verifies bool) (*Library, error) {
	text, err := textFunctions()
	if err != nil {
		return nil, err
	}
	if verifies {
		text = append(text, verifyFunctions()...)
	}
	l := &Library{functions: map[string][]overload{}}
	for _, o := range slices.Concat(clusterFunctions(namespaced), generatorFunctions(namespaced), httpFunctions(), imageFunctions(), valueFunctions(), text) {
		for spelling := range strings.FieldsSeq(o.names) {
			name, isMethod := strings.CutPrefix(spelling, ".")
			declare, id := decls.Overload, overloadID(name, len(l.functions[name]))
			if isMethod {
				declare = decls.MemberOverload
			}
			function, err := decls.NewFunction(name, declare(id, o.args, o.result))
			if err != nil {
				return nil, err
			}
			l.functions[name], l.decls = append(l.functions[name], o), append(l.decls, function)
		}
	}
	return l, nil
}

// Placeholders names the calls that cel-go refuses to plan without a binding: those with no
// arguments, and our overload of a function of its own.
func Placeholders() []string {
	return []string{"random", "random.random", "time.now", overloadID("math.round", 0)}
}

func overloadID(name string, i int) string { return "@" + name + strconv.Itoa(i) }

// Declarations returns the signatures, for the type checker.
func (l *Library) Declarations() []*decls.FunctionDecl { return l.decls }

// Function returns the implementation of a call with so many arguments, or nil if there is none.
// If it is resource.Get or resource.List, it asks for the fields that lookup holds when it runs.
func (l *Library) Function(name string, arity int, lookup *Lookup) meter.Function {
	candidates := slices.DeleteFunc(slices.Clone(l.functions[name]), func(o overload) bool { return len(o.args) != arity })
	if len(candidates) == 0 {
		return nil
	}
	return func(run *eval.Run, args []ref.Val) (any, error) {
		at := slices.IndexFunc(candidates, func(o overload) bool {
			return slices.EqualFunc(o.args, args, (*types.Type).IsAssignableRuntimeType)
		})
		if at < 0 {
			return nil, fmt.Errorf("no such overload: %s", name)
		}
		result, err := candidates[at].run(run, args)
		if query, isQuery := result.(pendingQuery); isQuery && err == nil {
			result, err = lookup.read(run, query)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return result, nil
	}
}

func str(value ref.Val) string {
	s, _ := value.(types.String)
	return string(s)
}

// opaque is a Go value that CEL can only hand back to this library.
type opaque[T comparable] struct {
	celType *types.Type
	value   T
}

func unwrap[T comparable](value ref.Val) T {
	o, _ := value.(opaque[T])
	return o.value
}

func (o opaque[T]) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("cannot convert %s to %s", o.celType, to)
}

func (o opaque[T]) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return o.celType
	}
	return types.NewErr("cannot convert %s to %s", o.celType, to.TypeName())
}

func (o opaque[T]) Equal(other ref.Val) ref.Val {
	same, ok := other.(opaque[T])
	return types.Bool(ok && o.value == same.value)
}

func (o opaque[T]) Type() ref.Type { return o.celType }

func (o opaque[T]) Value() any { return o.value }
