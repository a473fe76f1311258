package library

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Lookup is one resource.Get or resource.List in a policy.
type Lookup struct {
	// Fields are the paths that the policy reads in each object; none means all of it.
	// They are set when the whole policy has been compiled.
	Fields [][]string
}

// pendingQuery is what a lookup's overload returns, for its call site to complete.
type pendingQuery policy.Query

func (l *Lookup) read(run *eval.Run, pending pendingQuery) (any, error) {
	query := policy.Query(pending)
	if l != nil { // A call that is planned again for an explanation has none.
		query.Fields = l.Fields
	}
	found, err := run.Read(query)
	if query.Name != "" && errors.Is(err, policy.ErrNotFound) {
		// Policies ask whether an object exists this way. Selecting a field of null still fails.
		run.Note("resource.Get", err.Error())
		return nil, nil
	}
	if err == nil && run.Rule != nil && run.Rule.Type == policy.Generate {
		run.NoteSources(found)
	}
	return found, err
}

func clusterFunctions(namespaced bool) []overload {
	text, gvr := types.StringType, types.NewOpaqueType("GroupVersionResource")
	selector, object := types.NewMapType(text, text), types.DynType
	namespace := takes(text)
	if namespaced {
		namespace = nil
	}
	scope := scoping{namespaced}
	functions := []overload{
		{"resource.Post resource.post", takes(text, text, types.DynType), object, post},
		{"resource.ToGVR resource.toGVR", takes(text, text), gvr, func(run *eval.Run, args []ref.Val) (any, error) {
			resource, _, err := run.ResourceFor(schema.FromAPIVersionAndKind(str(args[0]), str(args[1])))
			return opaque[schema.GroupVersionResource]{gvr, resource}, err
		}},
		{"globalContext.Get globalContext.get", takes(text), types.DynType, global},
		{"globalContext.Get globalContext.get", takes(text, text), types.DynType, global},
	}
	if !namespaced {
		functions = append(functions, overload{"resource.Post resource.post", takes(text, text, text, types.DynType), object, post})
	}
	for _, resource := range [][]*types.Type{takes(text, text), takes(gvr)} {
		functions = append(functions,
			overload{"resource.Get resource.get", slices.Concat(resource, namespace, takes(text)), object, scope.get},
			overload{"resource.List resource.list", slices.Concat(resource, namespace), object, scope.list},
			overload{"resource.List resource.list", slices.Concat(resource, namespace, takes(selector)), object, scope.list},
		)
	}
	return functions
}

// scoping says whether a lookup names its namespace or takes the policy's.
type scoping struct{ namespaced bool }

// resourceAndNamespace reads the resource and namespace of a lookup, and returns the other arguments.
func (s scoping) resourceAndNamespace(run *eval.Run, args []ref.Val) (query pendingQuery, rest []ref.Val, err error) {
	if gvr, ok := args[0].(opaque[schema.GroupVersionResource]); ok {
		query.Resource, rest = gvr.value, args[1:]
	} else {
		query.Resource, err = Resource(str(args[0]), str(args[1]))
		rest = args[2:]
	}
	if s.namespaced {
		query.Namespace = run.Policy.Namespace
		return query, rest, err
	}
	query.Namespace = str(rest[0])
	return query, rest[1:], err
}

func (s scoping) get(run *eval.Run, args []ref.Val) (any, error) {
	query, rest, err := s.resourceAndNamespace(run, args)
	query.Name = str(rest[0])
	if query.Name == "" {
		return nil, errors.New("the name is empty")
	}
	return query, err
}

func (s scoping) list(run *eval.Run, args []ref.Val) (any, error) {
	query, rest, err := s.resourceAndNamespace(run, args)
	if err != nil || len(rest) == 0 {
		return query, err
	}
	set, err := stringMap(run, rest[0])
	if err != nil {
		return nil, err
	}
	query.LabelSelector, err = Selector(set)
	return query, err
}

// Resource reads the first two arguments of a lookup.
func Resource(apiVersion, plural string) (schema.GroupVersionResource, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	return version.WithResource(plural), err
}

// Selector returns the selector for a set of labels. It refuses text that would add terms to it.
func Selector(set map[string]string) (string, error) {
	if _, err := labels.ValidatedSelectorFromSet(set); err != nil {
		return "", err
	}
	return labels.Set(set).String(), nil
}

func stringMap(run *eval.Run, value ref.Val) (map[string]string, error) {
	converted, err := celvalue.JSON(run.Budget, value)
	if err != nil {
		return nil, err
	}
	object := jsonvalue.Object(converted)
	texts := make(map[string]string, len(object))
	for key, item := range object {
		text, ok := item.(string)
		if !ok {
			return nil, fmt.Errorf("the value of %.100q is not a string", key)
		}
		texts[key] = text
	}
	return texts, nil
}

func post(run *eval.Run, args []ref.Val) (any, error) {
	resource, err := Resource(str(args[0]), str(args[1]))
	if err != nil {
		return nil, err
	}
	namespace := run.Policy.Namespace
	if len(args) == 4 {
		namespace = str(args[2])
	}
	segments := []string{"api", resource.Version}
	if resource.Group != "" {
		segments = []string{"apis", resource.Group, resource.Version}
	}
	if namespace != "" {
		segments = append(segments, "namespaces", namespace)
	}
	segments = append(segments, resource.Resource)
	for i, segment := range segments {
		if strings.Contains(segment, "/") {
			return nil, fmt.Errorf("%.100q is not a valid name in an API path", segment)
		}
		segments[i] = url.PathEscape(segment)
	}
	body, err := celvalue.JSON(run.Budget, args[len(args)-1])
	if err != nil {
		return nil, err
	}
	return run.Call(methodPost, "/"+strings.Join(segments, "/"), body, nil)
}

func global(run *eval.Run, args []ref.Val) (any, error) {
	projection := ""
	if len(args) > 1 {
		projection = str(args[1])
	}
	data, err := run.Global(str(args[0]), projection)
	// Policies ask whether an entry exists by comparing with null. A rule that writes other objects must not act on that.
	isAbsent := errors.Is(err, policy.ErrNotFound) && run.Globals[str(args[0])] == nil && run.Env.Globals == nil
	if isAbsent && run.Rule != nil && run.Rule.Effect == nil || errors.Is(err, policy.ErrNotLoaded) {
		run.Note("globalContext.Get", err.Error())
		return nil, nil
	}
	return data, err
}
