package template

// Bare is the text of an unquoted variable that YAML would read as another type. Which of the two is meant depends
// on the field that it fills: 1.10 is a number in one, and a version in another.
type Bare struct {
	Text  string
	Value any
}

// ResolveBare is Resolve for a template from CompileYAML, with a Bare in place of each such value.
func (t *Template) ResolveBare(r Resolver) (any, error) { return t.root.resolve(keepingBare{r}) }

type keepingBare struct{ Resolver }
