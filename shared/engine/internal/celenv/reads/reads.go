// Package reads works out what cluster data the resource.Get and resource.List calls of a
// policy need.
//
// It follows each result through field selections, variables, bindings and loops over a list's
// items. Whatever is done with a part in any other way counts as reading all of that part, so
// the answer may be too wide but is never too narrow.
package reads

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Analysis covers the expressions of one policy.
type Analysis struct {
	// Namespaced says that lookups take no namespace.
	Namespaced bool

	sites     []*site
	calls     []policy.Call
	variables map[string]value
	// allVariables is set once variables has been used other than by naming one.
	allVariables bool
}

// value is what is known of an expression.
type value struct {
	// site is set if the value comes from a lookup; level and path then say which part it is.
	site  *site
	level level
	path  []string
	// constant is set for a string that does not depend on the request.
	constant *string
}

type level uint8

const (
	levelObject level = iota
	// levelItems is a list of whole objects.
	levelItems
	// levelList is what resource.List returns.
	levelList
)

// use records that all of v is read.
func (v value) use() {
	if v.site != nil {
		v.site.paths = append(v.site.paths, v.path)
	}
}

func (v value) field(name string) value {
	switch {
	case v.site == nil:
		return value{}
	case v.level == levelObject:
		return value{site: v.site, path: append(slices.Clip(v.path), name)}
	case v.level == levelList && name == "items":
		return value{site: v.site, level: levelItems}
	}
	v.use()
	return value{}
}

// either returns a value that stands for both.
func either(a, b value) value {
	switch {
	case a.site == nil:
		return value{site: b.site, level: b.level, path: b.path}
	case b.site == nil || a.site == b.site && a.level == b.level && slices.Equal(a.path, b.path):
		return a
	}
	a.use()
	b.use()
	return value{}
}

// Expression adds a checked expression whose result leaves the policy. It returns its lookups.
func (a *Analysis) Expression(e ast.Expr) Lookups {
	w := walker{Analysis: a, lookups: Lookups{}}
	w.walk(e, nil).use()
	return w.lookups
}

// Variable adds the checked expression of a variable. It returns its lookups.
func (a *Analysis) Variable(name string, e ast.Expr) Lookups {
	w := walker{Analysis: a, lookups: Lookups{}}
	if a.variables == nil {
		a.variables = map[string]value{}
	}
	a.variables[name] = w.walk(e, nil)
	return w.lookups
}

type walker struct {
	*Analysis
	lookups Lookups
}

// locals are the names bound by the loops around an expression.
type locals map[string]value

func (w walker) walk(e ast.Expr, bound locals) value {
	switch e.Kind() {
	case ast.LiteralKind:
		if s, ok := e.AsLiteral().(types.String); ok {
			return value{constant: new(string(s))}
		}
	case ast.IdentKind:
		w.allVariables = w.allVariables || isVariables(e, bound)
		return bound[e.AsIdent()]
	case ast.SelectKind:
		selected := w.selection(e.AsSelect().Operand(), e.AsSelect().FieldName(), bound)
		if !e.AsSelect().IsTestOnly() {
			return selected
		}
		if selected.level == levelObject {
			selected.use()
		}
	case ast.CallKind:
		return w.call(e, bound)
	case ast.ListKind:
		return w.list(e.AsList(), bound)
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			w.walk(entry.AsMapEntry().Key(), bound).use()
			w.walk(entry.AsMapEntry().Value(), bound).use()
		}
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			w.walk(entry.AsStructField().Value(), bound).use()
		}
	case ast.ComprehensionKind:
		return w.loop(e.AsComprehension(), bound)
	}
	return value{}
}

func isVariables(e ast.Expr, bound locals) bool {
	_, shadowed := bound["variables"]
	return e.Kind() == ast.IdentKind && (e.AsIdent() == ".variables" || e.AsIdent() == "variables" && !shadowed)
}

func (w walker) selection(operand ast.Expr, name string, bound locals) value {
	if isVariables(operand, bound) {
		return w.variables[name]
	}
	return w.walk(operand, bound).field(name)
}

func (w walker) call(e ast.Expr, bound locals) value {
	call := e.AsCall()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	args := make([]value, len(operands))
	for i, operand := range operands {
		args[i] = w.walk(operand, bound)
	}
	if result, followed := follow(call.FunctionName(), args); followed {
		return result
	}
	for _, arg := range args {
		arg.use()
	}
	w.noteCall(call.FunctionName(), operands, args)
	switch call.FunctionName() {
	case "resource.Get", "resource.get":
		return value{site: w.addSite(e, args, false)}
	case "resource.List", "resource.list":
		return value{site: w.addSite(e, args, true), level: levelList}
	}
	return value{}
}

// follow handles the functions that pass a value on, or that look only at its size.
func follow(function string, args []value) (result value, followed bool) {
	switch function {
	case overloads.TypeConvertDyn:
		return args[0], true
	case meter.OrValue:
		return either(args[0], args[1]), true
	case operators.Conditional:
		args[0].use()
		return either(args[1], args[2]), true
	case overloads.Size:
		return value{}, args[0].level == levelItems
	case operators.Add:
		if isItemsOrUnrelated(args[0]) && isItemsOrUnrelated(args[1]) {
			return either(args[0], args[1]), true
		}
	case operators.OptSelect, operators.Index, operators.OptIndex:
		args[1].use()
		if args[0].level == levelItems {
			return value{site: args[0].site}, true
		}
		if args[1].constant != nil {
			return args[0].field(*args[1].constant), true
		}
	}
	return value{}, false
}

func isItemsOrUnrelated(v value) bool { return v.site == nil || v.level == levelItems }

// list follows the one-element list with which filter keeps an item.
func (w walker) list(list ast.ListExpr, bound locals) value {
	for _, element := range list.Elements() {
		v := w.walk(element, bound)
		if list.Size() == 1 && v.site != nil && v.level == levelObject && len(v.path) == 0 {
			return value{site: v.site, level: levelItems}
		}
		v.use()
	}
	return value{}
}

func (w walker) loop(loop ast.ComprehensionExpr, bound locals) value {
	var element value
	if over := w.walk(loop.IterRange(), bound); over.level == levelItems {
		element = value{site: over.site}
	} else {
		// It may be a map, and the loop must see all of its keys.
		over.use()
	}
	accumulator := w.walk(loop.AccuInit(), bound)
	inner := with(bound, loop.AccuVar(), accumulator)
	if loop.HasIterVar2() {
		inner[loop.IterVar()], inner[loop.IterVar2()] = value{}, element
	} else {
		inner[loop.IterVar()] = element
	}
	w.walk(loop.LoopCondition(), inner).use()
	// One pass is enough, since macros only ever add to their accumulator.
	accumulator = either(accumulator, w.walk(loop.LoopStep(), inner))
	return w.walk(loop.Result(), with(bound, loop.AccuVar(), accumulator))
}

func with(bound locals, name string, v value) locals {
	extended := make(locals, len(bound)+2)
	maps.Copy(extended, bound)
	extended[name] = v
	return extended
}
