package cause

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

type macro uint8

const (
	notAMacro macro = iota
	all
	exists
	existsOne
	// transform is filter and map.
	transform
	bind
)

// loop is a comprehension as its macro was written. A map has no test, and only filter and map have a result.
type loop struct {
	macro        macro
	whole        term
	test, result ast.Expr
}

// loopOf recognizes a macro by what it expands to.
func loopOf(t term) loop {
	if t.Kind() != ast.ComprehensionKind {
		return loop{}
	}
	c := t.AsComprehension()
	if c.LoopCondition().AsLiteral() == types.False {
		return loop{macro: bind}
	}
	l, step := loop{whole: t}, c.LoopStep().AsCall()
	if step.FunctionName() == operators.Conditional {
		l.test, step = step.Args()[0], step.Args()[1].AsCall()
	}
	if len(step.Args()) != 2 || step.Args()[0].AsIdent() != c.AccuVar() {
		return loop{}
	}
	switch added := step.Args()[1]; {
	case step.FunctionName() == operators.LogicalAnd:
		l.macro, l.test = all, added
	case step.FunctionName() == operators.LogicalOr:
		l.macro, l.test = exists, added
	case step.FunctionName() != operators.Add:
	case added.Kind() == ast.LiteralKind && l.test != nil:
		l.macro = existsOne
	case added.Kind() == ast.ListKind && added.AsList().Size() == 1:
		l.macro, l.result = transform, added.AsList().Elements()[0]
	}
	return l
}

func (l loop) over() term { return l.whole.part(l.whole.AsComprehension().IterRange()) }

// turns returns the loop's term with the names of each turn bound, and whether its range could be evaluated.
func (f *finder) turns(l loop) (turns []term, ok bool) {
	c := l.whole.AsComprehension()
	add := func(key, value, only local) {
		if c.HasIterVar2() {
			turns = append(turns, l.whole.with(c.IterVar(), key).with(c.IterVar2(), value))
		} else {
			turns = append(turns, l.whole.with(c.IterVar(), only))
		}
	}
	switch over := f.value(l.over()).(type) {
	case traits.Lister:
		for i, element := range f.elements(l.over()) {
			add(local{value: types.Int(i)}, element, element)
		}
	case traits.Mapper:
		at := f.locate(l.over())
		for _, name := range f.keysOf(over) {
			key, value := local{value: name}, local{value: over.Get(name)}
			if text, isText := name.(types.String); isText && at != nil && at.IsSet {
				key.field, value.field = at.KeyName(string(text)), at.Key(string(text))
			}
			add(key, value, key)
		}
	default:
		return nil, false
	}
	return turns, true
}

func (f *finder) keysOf(entries traits.Mapper) (keys []ref.Val) {
	for each := entries.Iterator(); each.HasNext() == types.True && !f.isSpent(); {
		keys = append(keys, each.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		x, _ := a.(types.String)
		y, _ := b.(types.String)
		return strings.Compare(string(x), string(y))
	})
	return keys
}

// elements returns those of a list. Their values are always CEL's own, and their sources are kept only if they fit those.
func (f *finder) elements(t term) []local {
	list, isList := f.value(t).(traits.Lister)
	if !isList || f.budget.Step(stepsPerTerm*celvalue.Size(list)) != nil {
		return nil
	}
	elements := f.sources(f.follow(t))
	if len(elements) != celvalue.Size(list) {
		elements = make([]local, celvalue.Size(list))
	}
	for i := range elements {
		element := &elements[i]
		element.value = list.Get(types.Int(i))
		if text, isText := element.value.(types.String); isText && element.field != nil && jsonvalue.String(element.field.Value) != string(text) {
			element.field = nil
		}
	}
	return elements
}

// sources says where each element of a list comes from.
func (f *finder) sources(t term) (elements []local) {
	if at := f.locate(t); at != nil && at.IsSet {
		for i := range jsonvalue.List(at.Value) {
			elements = append(elements, local{field: at.Item(i)})
		}
		return elements
	}
	if taken, isBranch := f.branch(t); isBranch {
		return f.elements(taken)
	}
	switch group, isImages := t.fieldOfGlobal("images"); {
	case isImages:
		for _, field := range f.source.Images(group) {
			elements = append(elements, local{field: field})
		}
	case t.Kind() == ast.ListKind && len(t.AsList().OptionalIndices()) == 0:
		for _, element := range t.AsList().Elements() {
			elements = append(elements, local{term: new(t.part(element))})
		}
	case t.function() == operators.Add:
		return append(f.elements(t.operands()[0]), f.elements(t.operands()[1])...)
	case t.function() == meter.OrValue:
		if optional, isOptional := f.value(t.operands()[0]).(*types.Optional); isOptional && !optional.HasValue() {
			return f.elements(t.operands()[1])
		}
		return f.elements(t.operands()[0])
	case t.function() == "flatten" && len(t.operands()) == 1:
		for _, inner := range f.elements(t.operands()[0]) {
			if _, isList := inner.value.(traits.Lister); !isList {
				elements = append(elements, inner)
			} else {
				elements = append(elements, f.elements(f.nameFor(t, inner))...)
			}
		}
	case loopOf(t).macro == transform:
		return f.transformed(loopOf(t))
	}
	return elements
}

// nameFor returns a term that stands for an element.
func (f *finder) nameFor(t term, element local) term { return t.part(f.standIn).with(standIn, element) }

func (f *finder) transformed(l loop) (elements []local) {
	turns, _ := f.turns(l)
	for _, turn := range turns {
		if l.test == nil || f.value(turn.part(l.test)) == types.True {
			elements = append(elements, local{term: new(turn.part(l.result))})
		}
	}
	return elements
}

// every explains each element for which the loop's test does not give want.
func (f *finder) every(l loop, want bool) (found []mismatch.Finding) {
	turns, ok := f.turns(l)
	if !ok {
		return mismatch.Unsure()
	}
	isUnsure := false
	for _, turn := range turns {
		if mismatch.Enough(found) {
			break
		}
		if more := f.explain(turn.part(l.test), want); mismatch.IsUnsure(more) {
			isUnsure = true
		} else {
			found = append(found, more...)
		}
	}
	if isUnsure && len(found) == 0 {
		return mismatch.Unsure()
	}
	return mismatch.All(found)
}

// some explains a loop whose test gives want for no element.
func (f *finder) some(l loop, want bool) []mismatch.Finding {
	// Each of many alternatives would get less than a line.
	const maxAlternatives = 64
	turns, ok := f.turns(l)
	if at := f.locate(l.over()); at != nil && at.InObject && (ok || at.Value == nil) {
		return mismatch.Want(at, f.entry(l, at, want))
	}
	if len(turns) == 0 || len(turns) > maxAlternatives {
		return f.plainly(l.whole)
	}
	alternatives := make([][]mismatch.Finding, len(turns))
	for i, turn := range turns {
		alternatives[i] = f.explain(turn.part(l.test), want)
	}
	return mismatch.Either(alternatives...)
}

// entry puts a loop's test into words, by asking what it wants of an element that is missing.
func (f *finder) entry(l loop, list *mismatch.Field, want bool) string {
	const name = "entry"
	c, test, noun := l.whole.AsComprehension(), l.whole.part(l.test), "an entry"
	if jsonvalue.Object(list.Value) != nil || list.HoldsLabels() {
		noun = "a key"
	}
	isOneTest := test.Kind() != ast.ComprehensionKind && test.function() != operators.LogicalAnd && test.function() != operators.LogicalOr
	if isOneTest && !c.HasIterVar2() {
		missing := local{value: types.NewErr("no such element"), field: mismatch.Root(nil, nil).Key(name)}
		if found := f.explain(test.with(c.IterVar(), missing), want); len(found) == 1 && !found[0].Unsure {
			switch path, wanted := found[0].Field.Name(), mismatch.Or(found[0].Wanted); {
			case path == name && strings.HasPrefix(wanted, `"`):
				return noun + " " + wanted
			case path == name:
				return noun + " that is " + wanted
			case strings.HasPrefix(path, name+".") && wanted == mismatch.Set:
				return noun + " with " + strings.TrimPrefix(path, name+".")
			case strings.HasPrefix(path, name+"."):
				return noun + " whose " + strings.TrimPrefix(path, name+".") + " is " + wanted
			}
		}
	}
	if want {
		return "an entry for which " + test.text()
	}
	return "an entry for which " + test.text() + " is false"
}
