package celenv

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
)

// objectUse follows whether expressions are prepared for a deletion, in which object is null.
type objectUse struct {
	// uses counts the reads of object, and selections those that select a field, which fails on null.
	uses, selections int
	readsChange      bool
}

func (u *objectUse) inspect(e ast.Expr) {
	// A field counts on any operand, since a variable may hold the request.
	var name string
	switch e.Kind() {
	case ast.IdentKind:
		name = strings.TrimPrefix(e.AsIdent(), ".")
	case ast.LiteralKind:
		text, _ := e.AsLiteral().(types.String)
		name = string(text)
	case ast.SelectKind:
		name = e.AsSelect().FieldName()
		if !e.AsSelect().IsTestOnly() && e.AsSelect().Operand().AsIdent() == "object" {
			u.selections++
		}
	}
	switch name {
	case "object":
		u.uses++
	case "oldObject", "operation":
		u.readsChange = true
	}
}

// NeedsObject reports whether the expressions so far read object, and only in ways that fail if it is null.
func (c *Compiler) NeedsObject() bool {
	return c.object.uses > 0 && c.object.uses == c.object.selections
}

// TellsOperationsApart reports whether an expression so far reads oldObject or the operation.
func (c *Compiler) TellsOperationsApart() bool { return c.object.readsChange }
