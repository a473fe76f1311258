package meter

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
)

// Calls that no source text can spell, put where cel-go does work that is not a call.
const (
	// markIteration wraps the condition of a loop.
	markIteration = "@turn"
	// markRange wraps what a loop goes over.
	markRange = "@range"
	// markKey wraps a value that cel-go hashes, or prints in full if it has the wrong type.
	markKey = "@key"
)

// marks rewrites an expression in place, and remembers what the decorator needs to know.
type marks struct {
	factory ast.ExprFactory
	nextID  int64
	// iterations holds the steps of one iteration, by the ID of its markIteration call.
	iterations map[int64]int
	// appends holds the additions that extend a macro's own result.
	appends map[int64]bool
}

func newMarks(checked *ast.AST) *marks {
	return &marks{
		factory:    ast.NewExprFactory(),
		nextID:     ast.MaxID(checked),
		iterations: map[int64]int{},
		appends:    map[int64]bool{},
	}
}

func (m *marks) wrap(function string, e ast.Expr) ast.Expr {
	m.nextID++
	return m.factory.NewCall(m.nextID, function, e)
}

func (m *marks) wrapKey(e ast.Expr) ast.Expr {
	if e.Kind() == ast.LiteralKind {
		return e
	}
	return m.wrap(markKey, e)
}

// mark returns the steps that e takes outside its loops.
func (m *marks) mark(e ast.Expr) int {
	switch e.Kind() {
	case ast.LiteralKind:
		text, _ := e.AsLiteral().(types.String)
		return 1 + len(text)/celvalue.BytesPerStep
	case ast.SelectKind:
		return 1 + len(e.AsSelect().FieldName())/celvalue.BytesPerStep + m.mark(e.AsSelect().Operand())
	case ast.CallKind:
		return 1 + m.markCall(e)
	case ast.ListKind:
		return 1 + m.markList(e)
	case ast.MapKind:
		return 1 + m.markMap(e)
	case ast.StructKind:
		return 1 + m.markStruct(e)
	case ast.ComprehensionKind:
		return 1 + m.markLoop(e)
	default:
		return 1
	}
}

func (m *marks) markCall(e ast.Expr) (steps int) {
	call := e.AsCall()
	if call.IsMemberFunction() {
		steps = m.mark(call.Target())
	}
	args := call.Args()
	for _, arg := range args {
		steps += m.mark(arg)
	}
	switch name := call.FunctionName(); name {
	case operators.Index, operators.OptIndex:
		e.SetKindCase(m.factory.NewCall(e.ID(), name, args[0], m.wrapKey(args[1])))
	case operators.Add:
		if args[0].Kind() == ast.IdentKind && args[0].AsIdent() == parser.HiddenAccumulatorName {
			m.appends[e.ID()] = true
		}
	}
	return steps
}

func (m *marks) markList(e ast.Expr) (steps int) {
	list := e.AsList()
	elements := slices.Clone(list.Elements())
	for _, element := range elements {
		steps += m.mark(element)
	}
	for _, i := range list.OptionalIndices() {
		elements[i] = m.wrapKey(elements[i])
	}
	e.SetKindCase(m.factory.NewList(e.ID(), elements, list.OptionalIndices()))
	return steps
}

func (m *marks) markMap(e ast.Expr) (steps int) {
	entries := make([]ast.EntryExpr, e.AsMap().Size())
	for i, item := range e.AsMap().Entries() {
		entry := item.AsMapEntry()
		value := entry.Value()
		steps += m.mark(entry.Key()) + m.mark(value)
		if entry.IsOptional() {
			value = m.wrapKey(value)
		}
		entries[i] = m.factory.NewMapEntry(item.ID(), m.wrapKey(entry.Key()), value, entry.IsOptional())
	}
	e.SetKindCase(m.factory.NewMap(e.ID(), entries))
	return steps
}

func (m *marks) markStruct(e ast.Expr) (steps int) {
	fields := make([]ast.EntryExpr, len(e.AsStruct().Fields()))
	for i, item := range e.AsStruct().Fields() {
		field := item.AsStructField()
		value := field.Value()
		steps += m.mark(value)
		if field.IsOptional() {
			value = m.wrapKey(value)
		}
		fields[i] = m.factory.NewStructField(item.ID(), field.Name(), value, field.IsOptional())
	}
	e.SetKindCase(m.factory.NewStruct(e.ID(), e.AsStruct().TypeName(), fields))
	return steps
}

func (m *marks) markLoop(e ast.Expr) int {
	const setUp = 8
	loop := e.AsComprehension()
	steps := setUp + m.mark(loop.IterRange()) + m.mark(loop.AccuInit()) + m.mark(loop.Result())
	turn := m.mark(loop.LoopCondition()) + m.mark(loop.LoopStep())
	condition := m.wrap(markIteration, loop.LoopCondition())
	m.iterations[condition.ID()] = turn
	e.SetKindCase(m.factory.NewComprehensionTwoVar(e.ID(), m.wrap(markRange, loop.IterRange()),
		loop.IterVar(), loop.IterVar2(), loop.AccuVar(), loop.AccuInit(), condition, loop.LoopStep(), loop.Result()))
	return steps
}
