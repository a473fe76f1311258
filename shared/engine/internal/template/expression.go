package template

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// Placeholder stands for a variable in an outline. It is a valid name in JMESPath and in a URL.
const Placeholder = "plimsollplaceholder"

// Expression is a JMESPath expression written without braces, which may itself hold variables.
type Expression struct {
	// Template is the source.
	*Template
	// Either fixed or text is set.
	fixed         Variable
	text          *text
	startsWithKey bool
}

// CompileExpression prepares source, which is applied to all variables or to one value. Its error is an *Error.
func CompileExpression(source string, onVariables bool) (*Expression, error) {
	t, err := parse(source, nil)
	if err != nil {
		return nil, &Error{Err: err}
	}
	if len(t.slots) > 0 {
		compiled := &Template{root: t, variables: t.variables()}
		if onVariables || t.isNested() {
			compiled.nested = []string{source}
		}
		return &Expression{Template: compiled, text: t, startsWithKey: !onVariables}, nil
	}
	fixed, err := compileVariable(unescape(source))
	if err != nil {
		return nil, &Error{Err: err}
	}
	return &Expression{Template: &Template{root: constant{fixed.Source}}, fixed: fixed}, nil
}

// Fixed returns the expression if it holds no variable.
func (e *Expression) Fixed() (Variable, bool) { return e.fixed, e.fixed.Expression != nil }

// Complete returns the expression with its variables substituted.
func (e *Expression) Complete(r Resolver) (Variable, error) {
	if e.fixed.Expression != nil {
		return e.fixed, nil
	}
	return e.text.complete(r, e.startsWithKey)
}

// AsVariable returns the expression in the form in which its origin is traced.
func (e *Expression) AsVariable() Variable {
	if e.fixed.Expression != nil {
		return e.fixed
	}
	return Variable{builtFrom: e.text}
}

// Sketch returns an expression that reads what Complete's will, with Placeholder for any key
// that is not known yet. It is nil if even that much cannot be told.
func (e *Expression) Sketch() *jmespath.Expression {
	if e.fixed.Expression != nil {
		return e.fixed.Expression
	}
	sketch, _ := jmespath.Compile(e.text.sketch())
	return sketch
}

// Sole returns the expression of a template that is one variable and nothing else, or nil.
// Variables inside it are sketched.
func (t *Template) Sole() *jmespath.Expression {
	root, ok := t.root.(*text)
	if !ok || !root.isOneVariable() {
		return nil
	}
	return (&Expression{fixed: root.slots[0].Variable, text: root.slots[0].inner}).Sketch()
}

// sketch is the source of an expression with Placeholder for each variable. It is empty if a quote stays open.
func (t *text) sketch() string {
	var w sourceWriter
	for i := range t.slots {
		w.syntax(t.literals[i])
		if w.wantsJSON() {
			w.syntax("0")
		} else {
			w.syntax(Placeholder)
		}
	}
	w.syntax(t.literals[len(t.slots)])
	source, _ := w.source()
	return source
}

// SoleVariable returns the variable of a template that is one and nothing else, with the variables inside it substituted.
func (t *Template) SoleVariable(r Resolver) (Variable, bool) {
	root, ok := t.root.(*text)
	if !ok || !root.isOneVariable() {
		return Variable{}, false
	}
	variable, err := (&Expression{fixed: root.slots[0].Variable, text: root.slots[0].inner}).Complete(r)
	return variable, err == nil
}

// Written returns a template of one string with variables as the policy has it, and "" for any other.
func (t *Template) Written() string {
	if root, ok := t.root.(*text); ok {
		return root.asWritten()
	}
	return ""
}
