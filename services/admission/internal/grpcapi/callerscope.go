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

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// group holds the resources that exist only for RBAC to name.
const group = "plimsoll.io"

// callerScope is one evaluation on a caller's behalf. It stands between the policies and their sources, and passes
// on only what the caller could read itself.
//
// A policy may swallow an error, and would then decide otherwise than in the webhook. So the first refusal
// cancels the evaluation, and is all that the caller is told.
type callerScope struct {
	guard  Guard
	caller policy.User
	// namespace is the one that the caller asks about, or empty.
	namespace string
	refuse    context.CancelCauseFunc
	// snapshot is a copy whose lookups are checked against the caller's rights.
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
	scope := &callerScope{guard: s.config.Guard, caller: callerOf(ctx), namespace: right.Namespace, refuse: refuse, snapshot: &confined}
	confined.Env = scope.env(current.Env, explain)
	err := judge(ctx, scope)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (c *callerScope) env(sources policy.Env, explain bool) policy.Env {
	env := sources.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
		if err := c.check(ctx, lookup); err != nil {
			return policy.Answer{}, err
		}
		answer, err := next(ctx, lookup)
		// The webhook has a room of its own, and would not have had this error.
		if errors.Is(err, waiting.ErrCrowded) {
			c.refuse(status.Error(codes.ResourceExhausted, "too many evaluations are waiting for the same lookup"))
		}
		return answer, err
	})
	env.Permit, env.Explain, env.DryRun = c.permit, explain, true
	return env
}

// check asks for the rights that the caller would need to make a lookup.
func (c *callerScope) check(ctx context.Context, lookup policy.Lookup) error {
	switch lookup.Source {
	case policy.FromObjects:
		return c.require(ctx, rightToRead(lookup.Query))
	case policy.FromAPI:
		if c.reviewsCaller(lookup.Method, lookup.Target, lookup.Body) {
			return nil
		}
		return c.permit(ctx, lookup.Method, lookup.Target)
	case policy.FromRoles:
		if c.isCaller(lookup.User) {
			return nil
		}
		list := func(bindings string) error {
			return c.require(ctx, callerauth.Right{Verb: "list", Group: "rbac.authorization.k8s.io", Resource: bindings})
		}
		return cmp.Or(list("rolebindings"), list("clusterrolebindings"))
	case policy.FromImages:
		// The caller wrote the object, and so chose its pull secrets.
		for _, secret := range lookup.Image.Credentials.PullSecrets {
			if err := c.require(ctx, callerauth.Right{Verb: "get", Resource: "secrets", Namespace: secret.Namespace, Name: secret.Name}); err != nil {
				return err
			}
		}
		return c.require(ctx, c.externalRight())
	default:
		return c.require(ctx, c.externalRight())
	}
}

func (c *callerScope) require(ctx context.Context, right callerauth.Right) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := c.guard.Check(ctx, c.caller, right)
	if errors.Is(err, callerauth.ErrForbidden) {
		err = fmt.Errorf("%w, which a policy needs for this request", err)
	}
	if err != nil {
		c.refuse(err)
	}
	return err
}

// externalRight is the right to what admission fetches from beyond the cluster, with its own network access and keys.
func (c *callerScope) externalRight() callerauth.Right {
	return callerauth.Right{Verb: "create", Group: group, Resource: "evaluations", Subresource: "external", Namespace: c.namespace}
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
func (c *callerScope) reviewsCaller(method, path string, body any) bool {
	review, _ := body.(map[string]any)
	if method != http.MethodPost || path != "/apis/authorization.k8s.io/v1/subjectaccessreviews" {
		return false
	}
	name, _, nameErr := unstructured.NestedString(review, "spec", "user")
	groups, _, groupsErr := unstructured.NestedStringSlice(review, "spec", "groups")
	return nameErr == nil && groupsErr == nil && c.isCaller(policy.User{Username: name, Groups: groups})
}

func (c *callerScope) isCaller(user policy.User) bool {
	return user.Username == c.caller.Username && !slices.ContainsFunc(user.Groups, func(g string) bool { return !slices.Contains(c.caller.Groups, g) })
}

// permit asks for the right that the API server would ask of the caller.
func (c *callerScope) permit(ctx context.Context, method, target string) error {
	if policy.CallTo(method, target).Source == policy.FromHTTP {
		return c.require(ctx, c.externalRight())
	}
	right, err := rightTo(method, target)
	if err != nil {
		c.refuse(fmt.Errorf("%w: a policy calls an API path whose rights cannot be checked", callerauth.ErrForbidden))
		return err
	}
	return c.require(ctx, right)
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
