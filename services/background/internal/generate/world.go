package generate

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxConflicts is how often a target that others keep changing is read again within one job.
const maxConflicts = 5

// world is the cluster as one evaluation sees it: live, and with a note of what was read and what was not there.
type world struct {
	*attempt
	base policy.Env

	// lookups and existing are the queries that were made.
	lookups, existing []policy.Query
	// incomplete is set if some answer was missing, though the rule may have had a default for it.
	incomplete bool
	// failure is the first error of the API server's, which the engine gives back only as text.
	failure    error
	namespaces map[string]map[string]any
	// conflict is set by a visitor whose write met a newer object.
	conflict bool
}

func (a *attempt) newWorld() *world {
	return &world{attempt: a, base: a.snapshot.Env, namespaces: map[string]map[string]any{}}
}

func (w *world) env() *policy.Env {
	env := w.base.Intercept(w.intercept)
	env.Existing = w
	return &env
}

func (w *world) intercept(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	switch lookup.Source {
	case policy.FromObjects:
		return w.read(ctx, lookup, next)
	case policy.FromRoles:
		if lookup.User.Username == "" {
			return policy.Answer{}, nil
		}
		// The roles that a user has now may not be those of the request.
		w.incomplete = true
	case policy.FromAPI, policy.FromHTTP:
		answer, err := next(ctx, lookup)
		w.incomplete = w.incomplete || lookup.Source == policy.FromHTTP && answer.Status/100 != 2
		return answer, w.note(err)
	}
	return next(ctx, lookup)
}

func (w *world) note(err error) error {
	if w.incomplete = w.incomplete || err != nil; w.failure == nil && apierrors.IsForbidden(err) {
		w.failure = err
	}
	return err
}

func namespaces() schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
}

func (w *world) read(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	query := &lookup.Query
	query.Live, query.Fields = true, nil
	isNamespace := query.Resource == namespaces() && query.Name != ""
	if !isNamespace {
		w.lookups = append(w.lookups, *query)
	} else if known := w.namespaces[query.Name]; known != nil {
		return policy.Answer{Value: known}, nil
	}
	answer, err := next(ctx, lookup)
	if isNamespace {
		// Targets come by namespace, so the last one is enough.
		w.namespaces = map[string]map[string]any{query.Name: jsonvalue.Object(answer.Value)}
	}
	return answer, w.note(err)
}

// resourcesOf returns one version of each resource that a target names and that can be listed.
func resourcesOf(apis *discovery.Index, target *policy.Target) (resources []policy.Resource) {
	plain := *target
	plain.Subresource = ""
	for _, r := range apis.Preferred(&plain, "list") {
		resource := schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Plural}
		resources = append(resources, policy.Resource{GroupVersionResource: resource, Kind: r.Kind, Namespaced: r.Namespaced})
	}
	return resources
}

// Resources takes a kind that is not served for an error, and never for an empty list.
func (w *world) Resources(reach policy.Reach) ([]policy.Resource, error) {
	target := reach.Target()
	resources := resourcesOf(w.snapshot.APIs, &target)
	if len(resources) == 0 {
		return nil, fmt.Errorf("the API server does not serve %s", policy.Reach{Group: reach.Group, Kind: reach.Kind, Resource: reach.Resource})
	}
	return resources, nil
}

func (w *world) Each(ctx context.Context, query policy.Query, subresource string, visit func(map[string]any) error) error {
	w.existing = append(w.existing, query)
	resource := w.snapshot.APIs.Find(query.Resource)
	if resource == nil {
		return fmt.Errorf("the API server does not serve %s", query.Resource)
	}
	ref := kube.Ref{Resource: query.Resource, Namespace: query.Namespace, Name: query.Name, Subresource: subresource}
	if query.Name != "" && query.LabelSelector == "" && (query.Namespace != "" || !resource.Namespaced) {
		return w.note(w.visit(ctx, ref, nil, visit))
	}
	options := metav1.ListOptions{LabelSelector: query.LabelSelector}
	if query.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", query.Name).String()
	}
	return w.note(w.Cluster.Scan(ctx, kube.Ref{Resource: query.Resource, Namespace: query.Namespace}, options, false, func(item []byte) error {
		var object unstructured.Unstructured
		if err := json.Unmarshal(item, &object.Object); err != nil {
			return err
		}
		object.SetGroupVersionKind(query.Resource.GroupVersion().WithKind(resource.Kind))
		if ref.Namespace, ref.Name = object.GetNamespace(), object.GetName(); subresource != "" {
			return w.visit(ctx, ref, nil, visit)
		}
		return w.visit(ctx, ref, object.Object, visit)
	}))
}

// visit reads the object unless it is given, and again after each conflict.
func (w *world) visit(ctx context.Context, ref kube.Ref, object map[string]any, visit func(map[string]any) error) error {
	for range maxConflicts {
		if object == nil {
			live, err := w.get(ctx, ref)
			if live == nil {
				return err
			}
			object = live.Object
		}
		w.conflict = false
		if err := errors.Join(visit(object), w.mayWrite()); err != nil || !w.conflict {
			return err
		}
		object = nil
	}
	return fmt.Errorf("%s %q keeps changing", ref.Resource.Resource, ref.Name)
}

// errorOf returns the error of a result that has one.
func (w *world) errorOf(request *policy.Request, result policy.Result) error {
	switch {
	case result.Outcome != policy.Error:
		return nil
	case w.failure != nil:
		return w.failure
	}
	return errors.New(result.ErrorText(request))
}
