// Package celenv compiles and evaluates the CEL expressions of policies.
//
// A Compiler serves one policy on one goroutine. The Expressions that it returns are immutable
// once it has finished, and are evaluated in a Scope, which belongs to one evaluation. What all
// policies share is built on first use, so a process without CEL policies pays nothing for it.
package celenv

import (
	"maps"
	"slices"
	"sync"
	_ "time/tzdata" // For timestamp.getHours(zone) and the like: the images have no zone files.

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	kubelibrary "k8s.io/apiserver/pkg/cel/library"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/library"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
)

// Dialect says which variables and functions a policy has.
type Dialect uint8

// The dialects.
const (
	// Kubernetes is that of the API server's own policies, and of validate.cel.
	Kubernetes Dialect = iota
	// Kyverno adds its libraries and exceptions, and has no params or authorizer.
	Kyverno
	// NamespacedKyverno is Kyverno with lookups that take no namespace.
	NamespacedKyverno
	// Authorization has only variables, and a request that is a SubjectAccessReview's spec.
	Authorization
	// Images and NamespacedImages add to the two of Kyverno what verifies images.
	Images
	NamespacedImages
)

func (d Dialect) isNamespaced() bool { return d == NamespacedKyverno || d == NamespacedImages }
func (d Dialect) hasImages() bool    { return d == Images || d == NamespacedImages }

// stringsVersion keeps the output of format the same as the API server's.
const stringsVersion = 3

// base is what all dialects share.
type base struct {
	env     *cel.Env
	planner *meter.Planner
}

// environment is one dialect.
type environment struct {
	*base
	declarations *checker.Env
	library      *library.Library
}

var (
	sharedBase   = sync.OnceValues(newBase)
	environments = [...]func() (*environment, error){
		Kubernetes:        sync.OnceValues(func() (*environment, error) { return newEnvironment(Kubernetes) }),
		Kyverno:           sync.OnceValues(func() (*environment, error) { return newEnvironment(Kyverno) }),
		NamespacedKyverno: sync.OnceValues(func() (*environment, error) { return newEnvironment(NamespacedKyverno) }),
		Authorization:     sync.OnceValues(func() (*environment, error) { return newEnvironment(Authorization) }),
		Images:            sync.OnceValues(func() (*environment, error) { return newEnvironment(Images) }),
		NamespacedImages:  sync.OnceValues(func() (*environment, error) { return newEnvironment(NamespacedImages) }),
	}
)

func newBase() (*base, error) {
	env, err := cel.NewCustomEnv(
		cel.StdLib(), cel.OptionalTypes(), cel.ExpressionNodeLimit(maxNodes),
		ext.Bindings(), ext.Encoders(), ext.Lists(), ext.Math(), ext.Protos(), ext.Regex(), ext.Sets(),
		ext.Strings(ext.StringsVersion(stringsVersion), ext.StringsMaxPrecision(100)), ext.TwoVarComprehensions(),
		kubelibrary.Authz(), kubelibrary.AuthzSelectors(), kubelibrary.CIDR(), kubelibrary.Format(), kubelibrary.IP(),
		kubelibrary.JSONPatch(), kubelibrary.Lists(), kubelibrary.Quantity(), kubelibrary.Regex(),
		kubelibrary.SemverLib(kubelibrary.SemverVersion(1)), kubelibrary.URLs(),
		// Published policies call orValue on values that are not optional.
		cel.Macros(cel.ReceiverMacro("orValue", 1, expandOrValue)),
		cel.Function(meter.OrValue, cel.Overload(meter.OrValue, []*types.Type{types.DynType, types.DynType}, types.DynType)),
	)
	if err != nil {
		return nil, err
	}
	planner, err := meter.NewPlanner(env, library.Placeholders())
	return &base{env: env, planner: planner}, err
}

func expandOrValue(factory cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	return factory.NewCall(meter.OrValue, target, args[0]), nil
}

func newEnvironment(dialect Dialect) (*environment, error) {
	shared, err := sharedBase()
	if err != nil {
		return nil, err
	}
	e := &environment{base: shared, library: &library.Library{}}
	if dialect != Kubernetes && dialect != Authorization {
		if e.library, err = library.New(dialect.isNamespaced(), dialect.hasImages()); err != nil {
			return nil, err
		}
	}
	if e.declarations, err = checker.NewEnv(shared.env.Container, shared.env.CELTypeProvider()); err != nil {
		return nil, err
	}
	if err := e.declarations.AddIdents(slices.Concat(shared.env.Variables(), variablesOf(dialect))...); err != nil {
		return nil, err
	}
	functions := slices.Collect(maps.Values(shared.env.Functions()))
	return e, e.declarations.AddFunctions(append(functions, e.library.Declarations()...)...)
}

func (e *environment) newChecker(p *provider) (*checker.Env, error) {
	return checker.NewEnv(e.env.Container, p, checker.ValidatedDeclarations(e.declarations), checker.CrossTypeNumericComparisons(true))
}

func (e *environment) plan(patterns *budget.Budget, checked *ast.AST, p *provider, lookups reads.Lookups, variables *Variables) (meter.Program, error) {
	return e.planner.Plan(patterns, checked, p, func(call interpreter.InterpretableCall) meter.Function {
		return e.library.Function(call.Function(), len(call.Args()), lookups[call.ID()])
	}, variables.find)
}
