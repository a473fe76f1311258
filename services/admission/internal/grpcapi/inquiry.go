package grpcapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// group holds the resources that exist only for RBAC to name.
const group = "plimsoll.io"

// callerScope is one evaluation on a caller's behalf. It stands between the policies and their sources, and passes
// on only what the caller could read itself.
//
// A policy may swallow an error, and would then decide otherwise than in the webhook. So the first refusal
// ends the inquiry's context, and is its only answer.
type callerScope struct {
	guard  Guard
	caller policy.User
	// namespace is the one that the caller asks about, or empty.
	namespace string
	refuse    context.CancelCauseFunc
	// snapshot is a copy whose sources are the inquiry.
	snapshot *snapshot.Snapshot
}

// withCallerScope checks that the caller may create one of our resources in the namespace, and calls judge.
// What judge finds out may be used only if the error is nil.
func (s *Server) withCallerScope(ctx context.Context, current *snapshot.Snapshot, right callerauth.Right, explain bool, judge func(context.Context, *callerScope) error) error {
	if err := s.config.Guard.Check(ctx, callerOf(ctx), right); err != nil {
		return err
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	confined := *current
	q := &callerScope{guard: s.config.Guard, caller: callerOf(ctx), namespace: right.Namespace, refuse: refuse, snapshot: &confined}
	confined.Env = q.env(current.Env, explain)
	err := judge(ctx, q)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (q *callerScope) env(sources policy.Env, explain bool) policy.Env {
	env := sources.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
		if err := q.check(ctx, lookup); err != nil {
			return policy.Answer{}, err
		}
		return next(ctx, lookup)
	})
	env.Permit, env.Explain, env.DryRun = q.permit, explain, true
	return env
}

// check asks for the rights that the caller would need to make a lookup.
func (q *callerScope) check(ctx context.Context, lookup policy.Lookup) error {
	switch lookup.Source {
	case policy.FromObjects:
		return q.require(ctx, rightToRead(lookup.Query))
	case policy.FromAPI:
		if q.reviewsCaller(lookup.Method, lookup.Target, lookup.Body) {
			return nil
		}
		return q.permit(ctx, lookup.Method, lookup.Target)
	case policy.FromRoles:
		if q.isCaller(lookup.User) {
			return nil
		}
		list := func(bindings string) error {
			return q.require(ctx, callerauth.Right{Verb: "list", Group: "rbac.authorization.k8s.io", Resource: bindings})
		}
		return cmp.Or(list("rolebindings"), list("clusterrolebindings"))
	default:
		return q.require(ctx, q.outside())
	}
}

func (q *callerScope) require(ctx context.Context, right callerauth.Right) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := q.guard.Check(ctx, q.caller, right)
	if errors.Is(err, callerauth.ErrForbidden) {
		err = fmt.Errorf("%w, which a policy needs for this request", err)
	}
	if err != nil {
		q.refuse(err)
	}
	return err
}

// outside is the right to what admission fetches from beyond the cluster, with its own network access and keys.
func (q *callerScope) outside() callerauth.Right {
	return callerauth.Right{Verb: "create", Group: group, Resource: "evaluations", Subresource: "external", Namespace: q.namespace}
}

func rightToRead(query policy.Query) callerauth.Right {
	right := callerauth.Right{Verb: "list", Group: query.Resource.Group, Resource: query.Resource.Resource, Namespace: query.Namespace, Name: query.Name}
	if query.Name != "" {
		right.Verb = "get"
	}
	// For RBAC a Namespace is inside itself.
	if right.Group == "" && right.Resource == "namespaces" {
		right.Namespace = query.Name
	}
	return right
}

// reviewsCaller spots what the caller could ask with a SelfSubjectAccessReview.
func (q *callerScope) reviewsCaller(method, path string, body any) bool {
	review, _ := body.(map[string]any)
	if method != http.MethodPost || path != "/apis/authorization.k8s.io/v1/subjectaccessreviews" {
		return false
	}
	name, _, nameErr := unstructured.NestedString(review, "spec", "user")
	groups, _, groupsErr := unstructured.NestedStringSlice(review, "spec", "groups")
	return nameErr == nil && groupsErr == nil && q.isCaller(policy.User{Username: name, Groups: groups})
}

func (q *callerScope) isCaller(user policy.User) bool {
	return user.Username == q.caller.Username && !slices.ContainsFunc(user.Groups, func(g string) bool { return !slices.Contains(q.caller.Groups, g) })
}

// permit asks for the right that the API server would ask of the caller.
func (q *callerScope) permit(ctx context.Context, method, target string) error {
	if scheme, _, found := strings.Cut(target, "://"); found && !strings.Contains(scheme, "/") {
		return q.require(ctx, q.outside())
	}
	right, err := rightTo(method, target)
	if err != nil {
		q.refuse(fmt.Errorf("%w: a policy calls an API path whose rights cannot be checked", callerauth.ErrForbidden))
		return err
	}
	return q.require(ctx, right)
}

func rightTo(method, path string) (callerauth.Right, error) {
	location, err := url.ParseRequestURI("/" + strings.TrimLeft(path, "/"))
	if err != nil {
		return callerauth.Right{}, err
	}
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(&http.Request{Method: method, URL: location})
	switch {
	case err != nil:
		return callerauth.Right{}, err
	case !info.IsResourceRequest:
		return callerauth.Right{Verb: info.Verb, Path: info.Path}, nil
	}
	return callerauth.Right{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
	}, nil
}
