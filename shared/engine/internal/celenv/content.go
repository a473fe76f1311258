package celenv

import (
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/deletion"
)

// contentUse counts the mentions of the object, and those that go straight to its metadata.
type contentUse struct{ mentions, ofMetadata int }

func (u *contentUse) inspect(e ast.Expr) {
	var operand ast.Expr
	var key string
	switch e.Kind() {
	case ast.IdentKind:
		if name, _, _ := strings.Cut(strings.TrimPrefix(e.AsIdent(), "."), "."); name == "object" || name == "request" {
			u.mentions++
		}
	case ast.SelectKind:
		operand, key = e.AsSelect().Operand(), e.AsSelect().FieldName()
	case ast.CallKind:
		switch call := e.AsCall(); call.FunctionName() {
		case operators.OptSelect, operators.Index, operators.OptIndex:
			literal, _ := call.Args()[1].AsLiteral().(types.String)
			operand, key = call.Args()[0], string(literal)
		}
	}
	if deletion.IsMetadata(key) && operand.AsIdent() == "object" {
		u.ofMetadata++
	}
}

// ReadsOnlyMetadata reports whether the expressions so far read nothing of the object but its
// apiVersion, kind and metadata. In doubt it is false.
func (c *Compiler) ReadsOnlyMetadata() bool { return c.content.mentions == c.content.ofMetadata }
