package reads

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// maxFields bounds the fields of one expression. With more, it counts as reading the whole object.
const maxFields = 64

// Field is a part of the request's object. An empty Path is all of it.
type Field struct {
	Path []string
	// OnlyPresence is set if the value does not matter, as in has().
	OnlyPresence bool
}

// Values returns what an expression with these fields sees of an object.
func Values(object any, fields []Field) (values []any) {
	for _, field := range fields {
		value, path := object, field.Path
		for ; len(path) > 0 && jsonvalue.List(value) == nil; path = path[1:] {
			value = jsonvalue.Get(value, path[0])
		}
		if field.OnlyPresence && len(path) == 0 {
			value = value != nil
		}
		values = append(values, value)
	}
	return values
}

// Fields works out what the expressions of one policy read of the request's object. The zero value is ready.
type Fields struct{ variables map[string]fieldUse }

// fieldUse is what an expression has read, and the path of its own value if that is a part of the request.
type fieldUse struct {
	read []Field
	path []string
}

// Variable adds the checked expression of a variable.
func (f *Fields) Variable(name string, e ast.Expr) {
	if f.variables == nil {
		f.variables = map[string]fieldUse{}
	}
	w := fieldWalker{Fields: f}
	path := w.walk(ast.NavigateExpr(ast.NewAST(e, nil), e))
	f.variables[name] = fieldUse{w.read, path}
}

// Of returns the fields that a checked expression reads.
func (f *Fields) Of(e ast.Expr) []Field {
	w := fieldWalker{Fields: f}
	w.use(w.walk(ast.NavigateExpr(ast.NewAST(e, nil), e)), false)
	return w.read
}

type fieldWalker struct {
	*Fields
	read []Field
}

// use records a path that starts with request. A nil path is no part of the request.
func (w *fieldWalker) use(path []string, onlyPresence bool) {
	switch {
	case len(path) == 1:
		w.add(Field{})
	case len(path) > 1 && path[1] == "object":
		w.add(Field{path[2:], onlyPresence})
	}
}

func (w *fieldWalker) add(field Field) {
	if len(w.read) == maxFields {
		w.read = []Field{{}}
	}
	if !slices.ContainsFunc(w.read, func(f Field) bool { return f.OnlyPresence == field.OnlyPresence && slices.Equal(f.Path, field.Path) }) {
		w.read = append(w.read, field)
	}
}

// walk returns the path of e's value, which the caller must use or pass on.
func (w *fieldWalker) walk(e ast.NavigableExpr) []string {
	operands := e.Children()
	key := func(at int) (string, bool) {
		text, isText := operands[at].AsLiteral().(types.String)
		return string(text), isText
	}
	switch name := strings.TrimPrefix(e.AsIdent(), "."); name {
	case "object":
		return []string{"request", name}
	case "request":
		return []string{name}
	case "variables": // Used as a whole, it can lead to any field.
		w.add(Field{})
	}
	if e.Kind() == ast.SelectKind {
		path := w.selection(operands[0], e.AsSelect().FieldName())
		if !e.AsSelect().IsTestOnly() {
			return path
		}
		w.use(path, true)
		return nil
	}
	switch e.AsCall().FunctionName() {
	case operators.OptSelect, operators.Index, operators.OptIndex:
		if name, isFixed := key(1); isFixed {
			return w.selection(operands[0], name)
		}
	case operators.In:
		// The operand may be a list, so the reader of a Field must stop at one.
		if name, isFixed := key(0); isFixed {
			w.use(w.selection(operands[1], name), true)
			return nil
		}
	case overloads.TypeConvertDyn:
		return w.walk(operands[0])
	case meter.OrValue:
		w.use(w.walk(operands[1]), false)
		return w.walk(operands[0])
	}
	for _, operand := range operands {
		w.use(w.walk(operand), false)
	}
	return nil
}

func (w *fieldWalker) selection(operand ast.NavigableExpr, name string) []string {
	if isVariables(operand, nil) {
		for _, field := range w.variables[name].read {
			w.add(field)
		}
		return w.variables[name].path
	}
	path := w.walk(operand)
	if path == nil || strings.Contains(name, "__") { // Such a name may be an escaped form of the key.
		w.use(path, false)
		return nil
	}
	return append(slices.Clip(path), name)
}
