package generate

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxConflicts is how often a target that others keep changing is read again within one job.
const maxConflicts = 5

// evaluation is the cluster as one run of a rule sees it: live, and with a note of what was read and what was not there.
// The engine calls its methods without the turn.
type evaluation struct {
	attempt *attempt
	apis    *discovery.Index
	base    policy.Env
	// mutates is set if the existing objects are targets, and not sources.
	mutates bool

	// lookups and existing are the queries that a generation has made.
	lookups, existing []policy.Query
	// incomplete is set if some answer was missing, though the rule may have had a default for it.
	incomplete bool
	// firstErr is the first error of the API server's, which the engine gives back only as text.
	firstErr   error
	namespaces map[string]map[string]any
	// conflict is set by a visitor whose write met a newer object.
	conflict bool
}

func (e *evaluation) env() *policy.Env {
	env := e.base.Intercept(e.intercept)
	env.Existing = e
	return &env
}

func (e *evaluation) intercept(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	switch lookup.Source {
	case policy.FromObjects:
		return e.read(ctx, lookup, next)
	case policy.FromRoles:
		if lookup.User.Username == "" {
			return policy.Answer{}, nil
		}
		// The roles that a user has now may not be those of the request.
		e.incomplete = true
	case policy.FromAPI, policy.FromHTTP:
		e.withTurn(func(a *attempt) {
			a.reads.latest = a.rule.queue.tick()
			a.reads.isOpaque = a.reads.isOpaque || lookup.Source == policy.FromAPI && lookup.Method == http.MethodGet
		})
		answer, err := next(ctx, lookup)
		e.incomplete = e.incomplete || lookup.Source == policy.FromHTTP && answer.Status/100 != 2
		return answer, e.note(err)
	}
	return next(ctx, lookup)
}

func (e *evaluation) withTurn(do func(*attempt)) {
	e.attempt.api.turn.with(func() { do(e.attempt) })
}

func (e *evaluation) note(err error) error {
	e.incomplete = e.incomplete || err != nil
	if e.firstErr == nil && apierrors.IsForbidden(err) {
		e.firstErr = err
	}
	return err
}

func namespaces() schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
}

func (e *evaluation) read(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	query := &lookup.Query
	query.Live, query.Fields = true, nil
	isNamespace := query.Resource == namespaces() && query.Name != ""
	if known := e.namespaces[query.Name]; isNamespace && known != nil {
		return policy.Answer{Value: known}, nil
	}
	if !isNamespace && !e.mutates {
		e.lookups = append(e.lookups, *query)
	}
	answer, err := e.readShared(ctx, lookup, next)
	if isNamespace {
		// Targets come by namespace, so the last one is enough.
		e.namespaces = map[string]map[string]any{query.Name: jsonvalue.Object(answer.Value)}
	}
	return answer, e.note(err)
}

func (e *evaluation) readShared(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	var read *sharedRead
	e.withTurn(func(a *attempt) { read = a.beginRead(lookup.Query, false) })
	if read.isAnswered {
		return policy.Answer{Value: read.objects[0]}, nil
	}
	answer, err := next(ctx, lookup)
	if object := jsonvalue.Object(answer.Value); err == nil && object != nil {
		bytes := weigh(object)
		e.withTurn(func(a *attempt) { a.endRead(read, []map[string]any{object}, bytes) })
	}
	return answer, err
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

// Resources returns an error for a kind that is not served, so that it does not pass for an empty list.
func (e *evaluation) Resources(reach policy.Reach) ([]policy.Resource, error) {
	target := reach.Target()
	resources := resourcesOf(e.apis, &target)
	if len(resources) == 0 {
		return nil, fmt.Errorf("the API server does not serve %s", policy.Reach{Group: reach.Group, Kind: reach.Kind, Resource: reach.Resource})
	}
	return resources, nil
}

func (e *evaluation) Each(ctx context.Context, query policy.Query, subresource string, visit func(map[string]any) error) error {
	if e.mutates || subresource != "" {
		return e.each(ctx, query, subresource, visit)
	}
	e.existing = append(e.existing, query)
	var read *sharedRead
	e.withTurn(func(a *attempt) { read = a.beginRead(query, true) })
	if read.isAnswered {
		for _, object := range read.objects {
			if err := visit(object); err != nil {
				return e.note(err)
			}
		}
		return nil
	}
	var objects []map[string]any
	bytes := 0
	err := e.each(ctx, query, "", func(object map[string]any) error {
		if bytes += weigh(object); bytes <= maxSharedBytes {
			objects = append(objects, object)
		}
		return visit(object)
	})
	if err == nil {
		e.withTurn(func(a *attempt) { a.endRead(read, objects, bytes) })
	}
	return err
}

func (e *evaluation) each(ctx context.Context, query policy.Query, subresource string, visit func(map[string]any) error) error {
	resource := e.apis.Find(query.Resource)
	if resource == nil {
		return fmt.Errorf("the API server does not serve %s", query.Resource)
	}
	ref := kube.Ref{Resource: query.Resource, Namespace: query.Namespace, Name: query.Name, Subresource: subresource}
	if query.Name != "" && query.LabelSelector == "" && (query.Namespace != "" || !resource.Namespaced) {
		return e.note(e.visit(ctx, ref, nil, visit))
	}
	options := metav1.ListOptions{LabelSelector: query.LabelSelector}
	if query.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", query.Name).String()
	}
	return e.note(e.attempt.api.direct.Scan(ctx, kube.Ref{Resource: query.Resource, Namespace: query.Namespace}, options, false, func(item []byte) error {
		var object unstructured.Unstructured
		if err := json.Unmarshal(item, &object.Object); err != nil {
			return err
		}
		object.SetGroupVersionKind(query.Resource.GroupVersion().WithKind(resource.Kind))
		ref.Namespace, ref.Name = object.GetNamespace(), object.GetName()
		if subresource != "" {
			return e.visit(ctx, ref, nil, visit)
		}
		return e.visit(ctx, ref, object.Object, visit)
	}))
}

// visit reads the object unless it is given, and again after each conflict.
func (e *evaluation) visit(ctx context.Context, ref kube.Ref, object map[string]any, visit func(map[string]any) error) error {
	if e.mutates {
		var (
			unlock func()
			err    error
		)
		e.withTurn(func(a *attempt) { object, unlock, err = a.lockTarget(ctx, ref, object) })
		if err != nil {
			return err
		}
		defer e.attempt.api.turn.with(unlock)
	}
	for range maxConflicts {
		if object == nil {
			live, err := history.Current(ctx, e.attempt.api.direct, ref)
			if live == nil {
				return err
			}
			object = live
		}
		e.conflict = false
		if err := errors.Join(visit(object), e.attempt.mayWrite()); err != nil || !e.conflict {
			return err
		}
		object = nil
	}
	return fmt.Errorf("%s %q keeps changing", ref.Resource.Resource, ref.Name)
}

// errorOf returns the error of a result that has one.
func (e *evaluation) errorOf(request *policy.Request, result policy.Result) error {
	switch {
	case result.Outcome != policy.Error:
		return nil
	case e.firstErr != nil:
		return e.firstErr
	case !e.incomplete:
		return objectError{errors.New(result.ErrorText(request))}
	}
	return errors.New(result.ErrorText(request))
}
