package cause

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// test is a comparison, or another call, that does not give what is wanted.
type test struct {
	term
	want bool
	// failed is set if it gave an error.
	failed bool
}

// subject is the operand that a test is about.
type subject struct {
	// inner is the operand without its conversions, and field is nil unless inner is one.
	inner       term
	field       *mismatch.Field
	ignoresCase bool
}

func (f *finder) subjectOf(t term) subject {
	s := subject{inner: t}
	for s.field = f.locate(t); s.field == nil; s.field = f.locate(s.inner) {
		call := f.follow(s.inner)
		switch call.function() {
		case "lowerAscii", "upperAscii":
			s.ignoresCase = true
		case overloads.TypeConvertInt, overloads.TypeConvertDouble, overloads.TypeConvertString, overloads.TypeConvertDuration, "quantity":
		default:
			return subject{inner: t}
		}
		s.inner = call.operands()[0]
	}
	return s
}

// rank is higher for the operand that the requester is more likely to have a say in.
func (f *finder) rank(t term) int {
	if t = f.follow(t); t.function() == overloads.Size {
		t = t.operands()[0]
	}
	switch field, kind := f.subjectOf(t).field, f.follow(t).Kind(); {
	case field != nil && field.InObject:
		return 4
	case slices.ContainsFunc(f.reads(f.follow(t)), func(part term) bool { at := f.locate(part); return at != nil && at.InObject }):
		return 3
	case field != nil:
		return 2
	case kind != ast.LiteralKind && kind != ast.ListKind && kind != ast.MapKind:
		return 1
	default:
		return 0
	}
}

// about says that an operand of a test should be as wanted. An error is explained only by a field that is missing.
func (f *finder) about(t test, operand term, wanted string) []mismatch.Finding {
	s := f.subjectOf(operand)
	switch {
	case t.failed && (s.field == nil || s.field.Value != nil):
		return mismatch.Unsure()
	case s.field == nil:
		value, ok := f.plain(operand)
		if !ok {
			return f.plainly(t.term)
		}
		field := f.expression(f.follow(operand), value)
		return []mismatch.Finding{{Field: field, Wanted: []string{wanted}, Found: mismatch.Show(value)}}
	case s.ignoresCase:
		wanted += " (ignoring case)"
	}
	if s.field.IsSet && f.mayBeUnset(t, s.inner) {
		return mismatch.Want(s.field, wanted, mismatch.Unset)
	}
	return mismatch.Want(s.field, wanted)
}

// mayBeUnset reports whether the test would give what is wanted for the default in a.?b.orValue(c).
func (f *finder) mayBeUnset(t test, operand term) bool {
	call := f.follow(operand)
	if call.function() != meter.OrValue || operand.tree != t.tree || operand.locals != t.locals {
		return false
	}
	_, isOptional := f.value(call.operands()[0]).(*types.Optional)
	return isOptional && f.valueWith(t.term, operand.Expr, f.value(call.operands()[1])) == types.Bool(t.want)
}

// shown returns the operand that the subject is held against, with its name if it is a field.
func (f *finder) shown(t term) (string, bool) {
	value, ok := f.plain(t)
	if s := f.subjectOf(t); s.field != nil && s.field.IsSet && !s.ignoresCase {
		return mismatch.Show(value) + " (from " + s.field.Name() + ")", ok
	}
	return mismatch.Show(value), ok
}

// compare explains a test that holds if the operator holds for left and right.
func (f *finder) compare(t test, operator string, left, right term) []mismatch.Finding {
	if f.rank(right) > f.rank(left) {
		left, right, operator = right, left, mismatch.Mirrored(operator)
	}
	call := f.follow(left)
	if call.function() == "compareTo" && f.value(right) == types.IntZero {
		return f.compare(t, operator, call.operands()[0], call.operands()[1])
	}
	if !t.want {
		operator = mismatch.Negated(operator)
	}
	operand, ok := f.shown(right)
	if !ok {
		return f.plainly(t.term)
	}
	switch truth, isBool := f.value(right).(types.Bool); {
	case isBool && f.subjectOf(left).field == nil && f.rank(right) == 0 && (operator == "==" || operator == "!="):
		return f.explain(left, bool(truth) == (operator == "=="))
	case operator == "!=" && (operand == "true" || operand == "false") && f.value(left) == truth:
		return f.about(t, left, mismatch.Show(!bool(truth)))
	case call.function() == overloads.Size:
		return f.size(t, call, operator, operand)
	case call.function() == "verifyImageSignatures" || call.function() == "verifyAttestationSignatures":
		if image, count := f.locate(call.operands()[0]), f.value(call); image != nil && !t.failed {
			what := " of the attestors to verify it"
			if len(call.operands()) > 2 {
				what = " of the attestors to verify " + call.operands()[1].text()
			}
			found := fmt.Sprintf("%s, which %v did", image.Shown(), count.Value())
			return []mismatch.Finding{{Field: image, Wanted: []string{mismatch.Compared(operator, operand) + what}, Found: found}}
		}
	}
	return f.about(t, left, mismatch.Compared(operator, operand))
}

// size explains a test that wants the operator to hold for a call of size.
func (f *finder) size(t test, call term, operator, operand string) []mismatch.Finding {
	sized := call.operands()[0]
	wantsNone := slices.Contains([]string{"==0", "<=0", "<1"}, operator+operand)
	wantsSome := slices.Contains([]string{"!=0", ">0", ">=1"}, operator+operand)
	filter := loopOf(f.follow(sized))
	switch isFilter, field := filter.macro == transform && filter.test != nil, f.locate(sized); {
	case isFilter && wantsNone:
		return f.every(filter, false)
	case isFilter && wantsSome && f.locate(filter.over()) != nil:
		return f.some(filter, true)
	case field == nil:
		return f.about(t, call, mismatch.Compared(operator, operand))
	case wantsNone:
		return f.about(t, sized, mismatch.Empty)
	case wantsSome:
		return f.about(t, sized, mismatch.NotEmpty)
	default:
		found := f.about(t, sized, "a size of "+mismatch.Compared(operator, operand))
		if size, known := f.value(call).(types.Int); known && field.IsSet && len(found) == 1 && !found[0].Unsure {
			found[0].Found = fmt.Sprintf("a size of %d", size)
		}
		return found
	}
}

// membership explains item in list, where list may be a map.
func (f *finder) membership(t test, item, list term) []mismatch.Finding {
	if f.rank(item) >= f.rank(list) {
		choices, ok := f.plain(list)
		if !ok {
			return f.plainly(t.term)
		}
		if entries := jsonvalue.Object(choices); entries != nil {
			choices = jsonvalue.Strings(slices.Sorted(maps.Keys(entries)))
		}
		return f.about(t, item, mismatch.OneOf(choices, t.want))
	}
	value, ok := f.plain(item)
	key, isText := value.(string)
	_, isMap := f.value(list).(traits.Mapper)
	switch at := f.locate(list); {
	case !ok:
		return f.plainly(t.term)
	case at != nil && isText && (isMap || at.HoldsLabels()):
		return presence(at.Key(key), t.want)
	case t.want:
		return f.about(t, list, mismatch.Entry+mismatch.Show(value))
	case t.failed:
		return mismatch.Unsure()
	default:
		return f.about(t, list, mismatch.NoEntry+mismatch.Show(value))
	}
}

func presence(at *mismatch.Field, want bool) []mismatch.Finding {
	switch {
	case at.IsSet == want:
		return mismatch.Unsure()
	case want:
		return mismatch.Want(at, mismatch.Set)
	default:
		return mismatch.Want(at, mismatch.Unset)
	}
}

// text explains a string function, with the words for when it is wanted to hold and not to.
func (f *finder) text(t test, holds, fails string) []mismatch.Finding {
	operands := t.operands()
	operand, ok := f.shown(operands[1])
	switch {
	case !ok || f.rank(operands[1]) > f.rank(operands[0]):
		return f.plainly(t.term)
	case t.want:
		return f.about(t, operands[0], holds+operand)
	default:
		return f.about(t, operands[0], fails+operand)
	}
}

// call explains the calls that can be put into words.
func (f *finder) call(t test) []mismatch.Finding {
	name, operands := t.function(), t.operands()
	if name == "hasValue" {
		if at := f.locate(operands[0]); at != nil {
			return presence(at, t.want)
		}
	}
	if len(operands) != 2 {
		return f.plainly(t.term)
	}
	switch name {
	case operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		operator, _ := operators.FindReverse(name)
		return f.compare(t, operator, operands[0], operands[1])
	case "isLessThan":
		return f.compare(t, "<", operands[0], operands[1])
	case "isGreaterThan":
		return f.compare(t, ">", operands[0], operands[1])
	case operators.In:
		return f.membership(t, operands[0], operands[1])
	case overloads.StartsWith:
		return f.text(t, mismatch.StartsWith, "text that does not start with ")
	case overloads.EndsWith:
		return f.text(t, mismatch.EndsWith, "text that does not end with ")
	case overloads.Contains:
		return f.text(t, mismatch.Contains, "text that does not contain ")
	case overloads.Matches:
		return f.text(t, mismatch.Matches, "text that does not match ")
	default:
		return f.plainly(t.term)
	}
}
