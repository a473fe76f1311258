package clusterpolicy

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/deletion"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxProblems keeps the error for a badly broken policy readable.
const maxProblems = 20

var (
	// plainPath is an expression that fails whenever its first key is undefined.
	plainPath = regexp.MustCompile(`^\w+(\.\w+|\."[^"]*"|\[\d+\])*$`)
	// assumedDefined matches the variables that Kyverno accepts without a definition. A test may supply their values.
	assumedDefined = regexp.MustCompile(`request|image`)
	// loopVariable is element and elementIndex, with an optional level of nesting.
	loopVariable = regexp.MustCompile(`^element(Index)?\d*$`)
)

// compiler gathers the faults of one document, and what it reads. After a fault its methods
// still return, though what they return must not be run.
type compiler struct {
	program  *eval.Program
	problems field.ErrorList
	// defined holds the context entries in scope, and loops counts the foreach blocks around.
	defined []string
	loops   int
	// forException is set for an exception, whose variables come from a rule that is not known yet.
	forException bool
	// validates is set if the current rule does.
	validates bool
	// onPredicate is set in the conditions of an attestation, which must hold, and whose variables are not known yet.
	onPredicate bool
	// targetCells is how much of maxTargetCells the rules so far have used.
	targetCells int
	// usesRoles is set once an expression of the current rule may read the user's roles.
	usesRoles bool
	// readsUser is set once one of them reads anything about the user.
	readsUser bool
	// usesRequest is how much those expressions may read of the parts of a request that are not stored, such as the user.
	usesRequest policy.RequestUse
	// objectFields are what the current rule's variables have read of the object so far.
	objectFields []reads.Field
	// liveReads covers what the current rule's calls can read beyond the program's Reads.
	liveReads []policy.Reach
	// readsContent is set once an expression may read more of a cleanup policy's target than its metadata.
	readsContent bool
	// celEffort bounds the work of compiling CEL across all the rules.
	celEffort celpolicy.Effort
}

// Refuse records a fault.
func (c *compiler) Refuse(problem *field.Error) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, problem)
	}
}

// Ignore warns of a mistake that Kyverno ignores, so that a policy that ran there still runs. It is refused
// in an exception, which would exempt more than it says, and in a cleanup policy, which would delete more.
func (c *compiler) Ignore(path *field.Path, problem string) {
	if c.forException || c.program.Deletion != nil {
		c.Refuse(field.Forbidden(path, problem))
	} else {
		c.warn("%s: ignored: %s", path, problem)
	}
}

func (c *compiler) refuseAll(problems field.ErrorList) {
	for _, problem := range problems {
		c.Refuse(problem)
	}
}

func (c *compiler) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); len(c.program.Warnings) < maxProblems && !slices.Contains(c.program.Warnings, warning) {
		c.program.Warnings = append(c.program.Warnings, warning)
	}
}

func (c *compiler) reads(queries ...policy.Query) {
	c.program.Reads = append(c.program.Reads, queries...)
}

func (c *compiler) oneOf(value string, path *field.Path, allowed ...string) string {
	if value != "" && !slices.Contains(allowed, value) {
		c.Refuse(field.NotSupported(path, value, allowed))
	}
	return value
}

// choice is one of several fields that exclude each other.
type choice struct {
	name string
	set  bool
}

// exactlyOne returns the name of the choice that is set.
func (c *compiler) exactlyOne(path *field.Path, choices ...choice) string {
	var names, set []string
	for _, candidate := range choices {
		names = append(names, candidate.name)
		if candidate.set {
			set = append(set, candidate.name)
		}
	}
	switch len(set) {
	case 0:
		c.Refuse(field.Required(path, "one of "+strings.Join(names, ", ")))
		return ""
	case 1:
	default:
		c.Refuse(field.Forbidden(path.Child(set[1]), "cannot be used together with "+set[0]))
	}
	return set[0]
}

// Template compiles a value that may hold variables.
func (c *compiler) Template(value any, path *field.Path) *template.Template {
	compiled, err := template.Compile(value)
	return c.checked(compiled, err, path)
}

func (c *compiler) require(text string, path *field.Path) {
	if text == "" {
		c.Refuse(field.Required(path, ""))
	}
}

func (c *compiler) requiredText(text string, path *field.Path) *template.Template {
	c.require(text, path)
	return c.Template(text, path)
}

// expression compiles JMESPath that is written without braces. It is nil for an empty source.
func (c *compiler) expression(source string, path *field.Path) *template.Expression {
	return c.expressionOn(false, source, path)
}

func (c *compiler) expressionOn(onVariables bool, source string, path *field.Path) *template.Expression {
	if strings.TrimSpace(source) == "" {
		return nil
	}
	compiled, err := template.CompileExpression(source, onVariables)
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
		return nil
	}
	_, isFixed := compiled.Fixed()
	c.readsContent = c.readsContent || !isFixed
	c.checked(compiled.Template, nil, path)
	return compiled
}

// fixedExpression compiles JMESPath that is evaluated where there are no variables.
func (c *compiler) fixedExpression(source string, path *field.Path) *jmespath.Expression {
	if source == "" {
		return nil
	}
	compiled, err := jmespath.Compile(source)
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
	}
	return compiled
}

// rootExpression is an expression that is applied to the rule's variables.
func (c *compiler) rootExpression(source string, path *field.Path) *template.Expression {
	compiled := c.expressionOn(true, source, path)
	if compiled == nil {
		return nil
	}
	if fixed, ok := compiled.Fixed(); ok {
		c.noteReads(fixed)
	} else if strings.Contains(strings.ToLower(source), "roles") {
		c.usesRoles = true
	}
	if sketch := compiled.Sketch(); sketch != nil {
		c.noteRequestUse(sketch)
	}
	return compiled
}

func (c *compiler) checked(compiled *template.Template, err error, path *field.Path) *template.Template {
	if err != nil {
		c.Refuse(eval.Invalid(pathIn(path, err), err))
		compiled, _ = template.Compile(nil)
	}
	for _, variable := range compiled.Variables() {
		c.noteReads(variable)
		c.checkDefined(variable, path)
	}
	c.noteFunctions(compiled, path)
	c.readsContent = c.readsContent || compiled.HasNested()
	c.usesRoles = c.usesRoles || compiled.Mentions("request.roles") || compiled.Mentions("request.clusterRoles")
	if slices.ContainsFunc([]string{"userInfo", "oldObject", "serviceAccountName"}, compiled.Mentions) {
		c.usesRequest = policy.UsesAnything
	}
	for _, sketch := range compiled.Sketches() {
		c.noteRequestUse(sketch)
	}
	return compiled
}

func pathIn(path *field.Path, err error) *field.Path {
	if templateErr, ok := errors.AsType[*template.Error](err); ok {
		for _, step := range templateErr.At {
			if step.InList {
				path = path.Index(step.Index)
			} else {
				path = path.Child(step.Key)
			}
		}
	}
	return path
}

// noteReads records which parts of the request, and of a cleanup policy's target, a variable needs.
func (c *compiler) noteReads(variable template.Variable) {
	for _, path := range variable.Expression.Reads() {
		c.usesRequest = max(c.usesRequest, requestUseOf(path))
		c.readsUser = c.readsUser || isAboutUser(path)
		c.noteObjectField(path)
		switch {
		case len(path) == 0, path[0] == "images", path[0] == "target" && (len(path) == 1 || !deletion.IsMetadata(path[1])):
			c.readsContent = true
		case path[0] == "request" && (len(path) == 1 || path[1] == "roles" || path[1] == "clusterRoles"):
			c.usesRoles = true
		}
	}
}

// checkDefined refuses a variable that could only ever fail, which under Enforce would block
// every request that the rule matches. Other doubtful names get a warning.
func (c *compiler) checkDefined(variable template.Variable, path *field.Path) {
	for _, read := range variable.Expression.Reads() {
		if len(read) == 0 || c.isDefined(read[0]) {
			continue
		}
		if plainPath.MatchString(variable.Source) && !assumedDefined.MatchString(variable.Source) && !strings.HasSuffix(path.String(), ".message") {
			c.Refuse(eval.Invalid(path, fmt.Errorf("the variable %q is not defined", read[0])))
		} else {
			c.warn("%s: the variable %q is not defined", path, read[0])
		}
	}
}

func (c *compiler) isDefined(name string) bool {
	switch name {
	case "request", "images", "serviceAccountName", "serviceAccountNamespace":
		return true
	default:
		return c.forException || c.onPredicate || slices.Contains(c.defined, name) || c.loops > 0 && loopVariable.MatchString(name)
	}
}

// isSet reports whether a block is there and holds something.
func isSet[T any](block *T) bool { return block != nil && !reflect.ValueOf(block).Elem().IsZero() }

// hasContent is false for null, and for objects with nothing in them, however deeply nested.
func hasContent(value any) bool {
	if object, ok := value.(map[string]any); ok {
		return slices.ContainsFunc(slices.Collect(maps.Values(object)), hasContent)
	}
	return value != nil
}
