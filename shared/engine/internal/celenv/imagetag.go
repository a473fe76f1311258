package celenv

import (
	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *Compiler) noteTagRead(path *field.Path, checked *ast.AST) {
	if len(ast.MatchDescendants(ast.NavigateAST(checked), ast.FunctionMatcher("tag"))) > 0 {
		c.tagReads = append(c.tagReads, path)
	}
}

// TagDifferences returns a migration note for each expression that reads an image's tag.
func (c *Compiler) TagDifferences() (notes []string) {
	for _, path := range c.tagReads {
		notes = append(notes, path.String()+": tag() gives the tag beside a digest, and is empty in Kyverno")
	}
	return notes
}
