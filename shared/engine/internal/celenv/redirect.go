package celenv

import (
	"slices"

	"github.com/google/cel-go/common/ast"
)

// Redirect says which selections lead into a controller's Pod template under autogen.
//
// Kyverno rewrites the text object.spec and the like, so other spellings, such as object.?spec
// and object['metadata'], stay with the controller. Policies use them to read its own fields.
type Redirect uint8

// The selections that can be redirected.
const (
	RedirectNothing Redirect = iota
	// RedirectLabels is spec, metadata.labels and metadata.annotations.
	RedirectLabels
	// RedirectMetadata is spec and all of metadata.
	RedirectMetadata
)

// Names that no source text can spell, for Inputs.Pod and Inputs.OldPod.
const (
	namePod    = "@pod"
	nameOldPod = "@oldPod"
)

// SetRedirect applies to the expressions that follow.
func (c *Compiler) SetRedirect(redirect Redirect) { c.redirect = redirect }

// apply makes the covered selections read the Pod in place of the object.
func (r Redirect) apply(parsed *ast.AST) {
	if r == RedirectNothing {
		return
	}
	factory := ast.NewExprFactory()
	for _, e := range ast.MatchDescendants(ast.NavigateAST(parsed), r.covers) {
		operand := e.AsSelect().Operand()
		root, name := operand.AsIdent(), operand.AsIdent()
		if operand.Kind() == ast.SelectKind && operand.AsSelect().Operand().AsIdent() == "request" {
			root, name = "request", operand.AsSelect().FieldName()
		}
		switch {
		case isShadowed(e, root):
		case name == "object":
			operand.SetKindCase(factory.NewIdent(operand.ID(), namePod))
		case name == "oldObject":
			operand.SetKindCase(factory.NewIdent(operand.ID(), nameOldPod))
		}
	}
}

func (r Redirect) covers(e ast.NavigableExpr) bool {
	if selects(e, "spec") || r == RedirectMetadata && selects(e, "metadata") {
		return true
	}
	parent, found := e.Parent()
	return found && selects(e, "metadata") && selects(parent, "labels", "annotations")
}

func selects(e ast.Expr, fields ...string) bool {
	return e.Kind() == ast.SelectKind && slices.Contains(fields, e.AsSelect().FieldName())
}

// isShadowed reports whether a loop or binding around e has taken the name.
func isShadowed(e ast.NavigableExpr, name string) bool {
	parent, found := e.Parent()
	if !found {
		return false
	}
	if parent.Kind() == ast.ComprehensionKind {
		loop := parent.AsComprehension()
		inside := e.ID() != loop.IterRange().ID() && e.ID() != loop.AccuInit().ID()
		if inside && slices.Contains([]string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()}, name) {
			return true
		}
	}
	return isShadowed(parent, name)
}
