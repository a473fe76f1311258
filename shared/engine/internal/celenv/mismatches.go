package celenv

import (
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/cause"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/library"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// stepsPerByteChecked is about what it costs to parse and check an expression.
const stepsPerByteChecked = 64

// explainingParser keeps macros as they were written, so that a part of an expression can be shown.
var explainingParser = sync.OnceValues(func() (*cel.Env, error) {
	shared, err := sharedBase()
	if err != nil {
		return nil, err
	}
	return shared.env.Extend(cel.EnableMacroCallTracking())
})

// Origins says what a scope's inputs stand for.
type Origins struct {
	// Template is the path of the Pod template, if object is the Pod that a controller would make.
	Template []string
	// Images returns the fields of a list of the variable images, and Verifier repeats the answers about them.
	Images   func(group string) []*mismatch.Field
	Verifier library.Verifier
}

// Mismatches says why the expression was false in s, or why it gave an error if isError is set. There is always one.
//
// It compiles the expression again, since keeping its tree would cost every policy memory for what is rarely asked.
func (e *Expression) Mismatches(s *Scope, origins Origins, isError bool) []policy.Mismatch {
	if e.label == "false" {
		return mismatch.List(mismatch.Unconditional(s.run.Request))
	}
	found := s.run.Mismatches(func(aside *eval.Run) []policy.Mismatch {
		r := newReplay(s, aside, origins)
		if r == nil {
			return nil
		}
		defer library.UseVerifier(aside, origins.Verifier)()
		if checked := r.check(e.label); checked != nil {
			return mismatch.List(cause.Find(aside.Budget, r, checked))
		}
		return nil
	})
	if len(found) > 0 {
		return found
	}
	whole := mismatch.Finding{Field: (*mismatch.Field)(nil).Expression(e.label, false), Wanted: []string{"true"}}
	if isError {
		whole.Found = "an error"
	}
	return mismatch.List([]mismatch.Finding{whole})
}

// replay is a copy of a scope, with the values that its variables had. It implements cause.Source.
type replay struct {
	*Scope
	origins  Origins
	env      *environment
	parser   *cel.Env
	checker  *checker.Env
	provider *provider
	trees    map[string]*ast.AST
	patterns *budget.Budget
}

// newReplay returns nil only for errors that would have kept the expression from compiling.
func newReplay(s *Scope, aside *eval.Run, origins Origins) *replay {
	r := &replay{Scope: NewScope(aside, s.variables, s.inputs), origins: origins, trees: map[string]*ast.AST{}, patterns: budget.New(aside.Context)}
	r.values, r.namespace = slices.Clone(s.values), s.namespace
	var err error
	if r.parser, err = explainingParser(); err != nil {
		return nil
	}
	if r.env, err = environments[s.variables.dialect](); err != nil {
		return nil
	}
	r.provider = &provider{Provider: r.env.env.CELTypeProvider(), variables: map[string]*types.Type{}}
	for name := range s.variables.index {
		r.provider.variables[name] = types.DynType
	}
	if r.checker, err = r.env.newChecker(r.provider); err != nil {
		return nil
	}
	return r
}

func (r *replay) check(source string) *ast.AST {
	if r.run.Budget.Step(len(source)*stepsPerByteChecked) != nil {
		return nil
	}
	parsed, issues := r.parser.Parse(source)
	if len(issues.Errors()) > 0 {
		return nil
	}
	hideKeyTypes(parsed.NativeRep())
	checked, problems := checker.Check(parsed.NativeRep(), parsed.Source(), r.checker)
	if len(problems.GetErrors()) > 0 {
		return nil
	}
	// A part that is taken out of its loop could not tell .object from the loop's own object.
	isAmbiguous := false
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) { isAmbiguous = isAmbiguous || strings.HasPrefix(e.AsIdent(), ".") }))
	if isAmbiguous {
		return nil
	}
	return checked
}

func (r *replay) Variable(name string) *ast.AST {
	tree, known := r.trees[name]
	if i, declared := r.variables.index[name]; declared && !known {
		tree = r.check(r.variables.sources[i])
		r.trees[name] = tree
	}
	return tree
}

func (r *replay) Global(name string) *mismatch.Field {
	switch name {
	case "object":
		return mismatch.Root(r.inputs.Object, r.origins.Template)
	case "oldObject":
		return mismatch.Named(name, r.inputs.OldObject)
	case "params":
		return mismatch.Named(name, r.inputs.Params)
	case "request":
		return mismatch.Named(name, r.Request())
	case "namespaceObject":
		if object, isRead := r.namespace.(map[string]any); isRead {
			return mismatch.Named(name, object)
		}
	}
	return nil
}

func (r *replay) Images(group string) []*mismatch.Field {
	if r.origins.Images == nil {
		return nil
	}
	return r.origins.Images(group)
}

func (r *replay) Plan(checked *ast.AST) cause.Program {
	program, err := r.env.plan(r.patterns, checked, r.provider, nil, r.variables)
	return func(local func(string) ref.Val) (value ref.Val) {
		if err != nil {
			return types.WrapErr(err)
		}
		known := slices.Clone(r.values)
		defer func() {
			// See interpreted for the panics. A lookup that was not made may have left a wrong value in a variable.
			if recover() != nil || r.run.Missing != nil {
				value, r.values, r.run.Missing = types.NewErr("the value is not known"), known, nil
			}
		}()
		return program.Eval(r.run, &interpreter.ExecutionFrame{Activation: withLocals{activation{r.Scope}, local}})
	}
}

type withLocals struct {
	activation
	local func(name string) ref.Val
}

func (w withLocals) ResolveName(name string) (any, bool) {
	if value := w.local(name); value != nil {
		return value, true
	}
	return w.activation.ResolveName(name)
}
