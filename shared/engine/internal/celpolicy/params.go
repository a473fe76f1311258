package celpolicy

import (
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// paramKind is the kind of a policy's parameters.
type paramKind struct {
	schema.GroupVersionKind
	// asList is for a policy that reads params.items, as Kyverno's CLI lets it: it is evaluated
	// once, with all that a selector finds.
	asList bool
}

// compileParamKind must be called after the policy's expressions are compiled, to know whether they read params.items.
func compileParamKind(c *celenv.Compiler, path *field.Path, spec *admissionv1.ParamKind) *paramKind {
	if spec == nil {
		return nil
	}
	version, err := schema.ParseGroupVersion(spec.APIVersion)
	if err != nil || version.Version == "" {
		c.Refuse(field.Invalid(path.Child("apiVersion"), spec.APIVersion, "must be a version, or a group and a version"))
	}
	if spec.Kind == "" {
		c.Refuse(field.Required(path.Child("kind"), ""))
	}
	return &paramKind{GroupVersionKind: version.WithKind(spec.Kind), asList: c.ReadsParamItems()}
}

// paramRef says which objects are parameters.
type paramRef struct {
	query        policy.Query
	allowMissing bool
}

func compileParamRef(path *field.Path, spec *admissionv1.ParamRef) (*paramRef, field.ErrorList) {
	if spec == nil {
		return nil, nil
	}
	var problems field.ErrorList
	ref := &paramRef{query: policy.Query{Namespace: spec.Namespace, Name: spec.Name}}
	if (spec.Name == "") == (spec.Selector == nil) {
		problems = append(problems, field.Required(path, "exactly one of name and selector"))
	} else if spec.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
		if err != nil {
			return nil, field.ErrorList{eval.Invalid(path.Child("selector"), err)}
		}
		ref.query.LabelSelector = selector.String()
	}
	if action := spec.ParameterNotFoundAction; action != nil {
		ref.allowMissing = *action == admissionv1.AllowAction
		if !ref.allowMissing && *action != admissionv1.DenyAction {
			problems = append(problems, field.NotSupported(path.Child("parameterNotFoundAction"), *action, []string{"Allow", "Deny"}))
		}
	}
	return ref, problems
}

// reads guesses the resource from the kind's usual plural. If that is wrong, the parameters are read live.
func (k *paramKind) reads(ref *paramRef) []policy.Query {
	if k == nil || ref == nil {
		return nil
	}
	query := ref.query
	query.Resource, _ = meta.UnsafeGuessKindToResource(k.GroupVersionKind)
	return []policy.Query{query}
}

// load returns one value of params for each evaluation: a single null if there are no
// parameters to look for, and none if they are missing and that is allowed.
func (k *paramKind) load(run *eval.Run, ref *paramRef) ([]any, error) {
	if k == nil || ref == nil {
		return []any{nil}, nil
	}
	query, err := k.query(run, ref)
	if err != nil {
		return nil, err
	}
	found, err := run.Read(query)
	items := jsonvalue.List(found, "items")
	switch {
	case err != nil && !errors.Is(err, policy.ErrNotFound):
		return nil, fmt.Errorf("reading params: %w", err)
	case err == nil && (query.Name != "" || k.asList && len(items) > 0):
		return []any{found}, nil
	case len(items) == 0 && !ref.allowMissing:
		return nil, fmt.Errorf("no %s was found for params, and parameterNotFoundAction is Deny", k.Kind)
	}
	return items, nil
}

func (k *paramKind) query(run *eval.Run, ref *paramRef) (policy.Query, error) {
	query := ref.query
	resource, namespaced, err := run.ResourceFor(k.GroupVersionKind)
	query.Resource = resource
	switch {
	case err != nil:
		return query, fmt.Errorf("finding paramKind %s: %w", k.Kind, err)
	case !namespaced && query.Namespace != "":
		return query, fmt.Errorf("paramRef has a namespace, but %s is cluster-scoped", k.Kind)
	case namespaced && query.Namespace == "":
		query.Namespace = run.Request.Namespace
		if query.Namespace == "" {
			return query, fmt.Errorf("paramRef needs a namespace for %s, since the object has none", k.Kind)
		}
	}
	return query, nil
}

// withParams evaluates once for each parameter, and returns the worst result.
func (k *paramKind) withParams(run *eval.Run, ref *paramRef, evaluate func(params any) policy.Result) policy.Result {
	all, err := k.load(run, ref)
	if err != nil {
		return errorResult(err)
	}
	if len(all) == 0 {
		return policy.Result{Outcome: policy.Pass}
	}
	var result policy.Result
	for _, params := range all {
		result = worse(result, evaluate(params))
		if result.Outcome == policy.Fail || run.Budget.Err() != nil {
			break
		}
	}
	return result
}
