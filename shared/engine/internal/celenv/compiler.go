package celenv

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/kinds"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// maxTypeDepth keeps nested types from piling up through a chain of variables.
const maxTypeDepth = 8

// Compiler compiles the expressions of one policy, and collects what is wrong with them.
type Compiler struct {
	env        *environment
	checker    *checker.Env
	provider   *provider
	analysis   reads.Analysis
	effort     *Effort
	variables  *Variables
	reads      []policy.Query
	paramItems bool
	// usesRequest is set once an expression reads request data that is not in the stored object, such as the user.
	usesRequest bool
	// requestReads counts such reads outside match conditions, and usernameReads those of them that are of the username.
	requestReads, usernameReads int
	generates                   bool
	tracer                      *kinds.Tracer
	content                     contentUse
	object                      objectUse
	problems                    field.ErrorList
	tagReads                    []*field.Path
	// fields is set after SplitRequirements, or for a dialect whose expressions keep their Fields.
	fields      *reads.Fields
	keepsFields bool
}

// NewCompiler starts on a policy, or on one rule of a policy whose effort so far is given.
func NewCompiler(dialect Dialect, effort *Effort) *Compiler {
	c := &Compiler{
		analysis:  reads.Analysis{Namespaced: dialect.isNamespaced()},
		effort:    cmp.Or(effort, &Effort{}),
		variables: &Variables{index: map[string]int{}, dialect: dialect},
	}
	if dialect.hasImages() {
		c.fields, c.keepsFields = &reads.Fields{}, true
	}
	env, err := environments[dialect]()
	if err == nil {
		c.provider = &provider{Provider: env.env.CELTypeProvider(), variables: map[string]*types.Type{}}
		c.checker, err = env.newChecker(c.provider)
	}
	if err != nil {
		c.Refuse(field.InternalError(field.NewPath("spec"), err))
		return c
	}
	c.env = env
	return c
}

// Refuse records something else that is wrong with the policy.
func (c *Compiler) Refuse(problems ...*field.Error) { c.problems = append(c.problems, problems...) }

// Finish returns the policy's variables and the cluster data that it reads. If there are
// problems, none of its expressions may be evaluated.
func (c *Compiler) Finish() (*Variables, []policy.Query, field.ErrorList) {
	return c.variables, append(c.reads, c.analysis.Finish()...), c.problems
}

// Variable declares variables.<name> for the expressions that follow.
func (c *Compiler) Variable(path *field.Path, name, source string) {
	if _, taken := c.variables.index[name]; taken {
		c.Refuse(field.Duplicate(path.Child("name"), name))
		return
	}
	if name == "" {
		c.Refuse(field.Required(path.Child("name"), ""))
	}
	path = path.Child("expression")
	var expression *Expression
	declared := types.DynType
	if checked := c.check(path, source); checked != nil {
		if t := checked.GetType(checked.Expr().ID()); depthOf(t) <= maxTypeDepth {
			declared = t
		}
		if c.tracer != nil {
			c.tracer.Variable(name, checked.Expr())
		}
		if c.fields != nil {
			c.fields.Variable(name, checked.Expr())
		}
		expression = c.plan(path, "variables."+name, checked, c.analysis.Variable(name, checked.Expr()))
	}
	if c.provider != nil {
		c.provider.variables[name] = declared
	}
	c.variables.index[name] = len(c.variables.expressions)
	c.variables.expressions = append(c.variables.expressions, expression)
	c.variables.sources = append(c.variables.sources, source)
}

func depthOf(t *types.Type) int {
	depth := 0
	for _, parameter := range t.Parameters() {
		depth = max(depth, depthOf(parameter))
	}
	return depth + 1
}

// Compile compiles the expression at path.
func (c *Compiler) Compile(path *field.Path, source string, want Result) *Expression {
	checked := c.check(path, source)
	if checked == nil {
		return nil
	}
	if t := checked.GetType(checked.Expr().ID()); !want.accepts(t) {
		c.Refuse(eval.Invalid(path, fmt.Errorf("must give %s, not %s", want, checker.FormatCELType(t))))
		return nil
	}
	var traced []policy.Reach
	if c.tracer != nil {
		traced = c.tracer.Expression(checked.Expr())
	}
	lookups := c.analysis.Expression(checked.Expr())
	expression := c.plan(path, strings.TrimSpace(source), checked, lookups)
	if expression != nil {
		expression.Kinds = traced
		if c.keepsFields {
			expression.Fields = c.fields.Of(checked.Expr())
		} else if c.fields != nil && want == Bool {
			expression.requirements = c.requirementsOf(expression, checked, lookups)
		}
	}
	return expression
}

func (c *Compiler) check(path *field.Path, source string) *ast.AST {
	switch {
	case c.env == nil || c.effort.spent && len(c.problems) > 0:
		// Already refused.
		return nil
	case strings.TrimSpace(source) == "":
		c.Refuse(field.Required(path, ""))
		return nil
	}
	checked, err := c.parseAndCheck(source)
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
		return nil
	}
	c.noteRequestRead(readsRequestIndirectly(checked.Expr()))
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(c.inspect))
	c.noteTagRead(path, checked)
	return checked
}

func (c *Compiler) inspect(e ast.Expr) {
	c.content.inspect(e)
	c.object.inspect(e)
	switch e.Kind() {
	case ast.IdentKind:
		switch strings.TrimPrefix(e.AsIdent(), ".") {
		case "namespaceObject":
			c.reads = []policy.Query{eval.NamespaceObjects()}
		case "oldObject", "authorizer":
			c.noteRequestRead(true)
		}
	case ast.LiteralKind:
		// In request.?userInfo and request['userInfo'], the field's name is a literal.
		c.noteRequestRead(e.AsLiteral() == types.String("userInfo") || e.AsLiteral() == types.String("oldObject"))
	case ast.CallKind:
		if name := e.AsCall().FunctionName(); kinds.IsApply(name) && !c.generates {
			c.Refuse(field.Forbidden(field.NewPath("spec"), name+" can be used only in a GeneratingPolicy"))
		}
	case ast.SelectKind:
		// userInfo and oldObject count on any operand, since a variable may hold the request. Fields such as
		// uid count only on request itself, since other objects have them too.
		name := e.AsSelect().FieldName()
		c.noteRequestRead(name == "userInfo" || name == "oldObject" || e.AsSelect().Operand().AsIdent() == "request" && eval.OnlyInRequest(name))
		if name == "username" && e.AsSelect().Operand().AsSelect().FieldName() == "userInfo" {
			c.usernameReads++
		}
		if name == "items" && e.AsSelect().Operand().AsIdent() == "params" {
			c.paramItems = true
		}
	}
}

func (c *Compiler) noteRequestRead(reads bool) {
	if reads {
		c.usesRequest = true
		c.requestReads++
	}
}

// CompileCondition compiles a match condition, which does not count for RequestUse.
func (c *Compiler) CompileCondition(path *field.Path, source string) *Expression {
	requestReads, usernameReads := c.requestReads, c.usernameReads
	defer func() { c.requestReads, c.usernameReads = requestReads, usernameReads }()
	return c.Compile(path, source, Bool)
}

// RequestUse says how much request data, beyond the stored object, goes into the results of the expressions so far.
func (c *Compiler) RequestUse() policy.RequestUse {
	switch c.requestReads {
	case 0:
		return policy.UsesNothing
	case c.usernameReads:
		return policy.UsesUsername
	}
	return policy.UsesAnything
}

// UsesRequest reports whether an expression so far reads request data that is not in the stored object.
func (c *Compiler) UsesRequest() bool { return c.usesRequest }

// Calls returns the places so far that call a service or a registry.
func (c *Compiler) Calls() []policy.Call { return c.analysis.Calls() }

// ReadsAnyKind reports whether a lookup so far works out its resource when it runs.
func (c *Compiler) ReadsAnyKind() bool { return c.analysis.ReadsAnyKind() }

// TraceKinds follows the kinds of objects through the expressions to come, and lets them generate
// if generates is set.
func (c *Compiler) TraceKinds(generates bool) *kinds.Tracer {
	c.tracer, c.generates = kinds.NewTracer(c.analysis.Namespaced), generates
	return c.tracer
}

// ReadsParamItems reports whether an expression so far has selected params.items.
func (c *Compiler) ReadsParamItems() bool { return c.paramItems }

func (c *Compiler) parseAndCheck(source string) (*ast.AST, error) {
	if err := c.effort.chargeSource(source); err != nil {
		return nil, err
	}
	parsed, issues := c.env.env.Parse(source)
	if len(issues.Errors()) > 0 {
		return nil, describe(issues.Errors())
	}
	hideKeyTypes(parsed.NativeRep())
	if err := c.effort.chargeCheck(parsed.NativeRep()); err != nil {
		return nil, err
	}
	checked, problems := checker.Check(parsed.NativeRep(), parsed.Source(), c.checker)
	if len(problems.GetErrors()) > 0 {
		return nil, describe(problems.GetErrors())
	}
	return checked, nil
}

// describe gives the first problem, since the others mostly follow from it.
func describe(problems []*common.Error) error {
	first := problems[0]
	message := truncate.Bytes(strings.TrimSuffix(first.Message, " (in container '')"), maxMessageBytes)
	if first.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("%s (line %d, column %d of the expression)", message, first.Location.Line(), first.Location.Column()+1)
}

func (c *Compiler) plan(path *field.Path, label string, checked *ast.AST, lookups reads.Lookups) *Expression {
	program, err := c.program(c.effort.patternBudget(), checked, lookups)
	if err != nil {
		c.Refuse(eval.Invalid(path, errors.New(truncate.Bytes(err.Error(), maxMessageBytes))))
		return nil
	}
	return &Expression{Path: path.String(), label: label, program: program}
}

func (c *Compiler) program(patterns *budget.Budget, checked *ast.AST, lookups reads.Lookups) (meter.Program, error) {
	return c.env.plan(patterns, checked, c.provider, lookups, c.variables)
}
