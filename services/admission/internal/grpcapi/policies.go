package grpcapi

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
)

const (
	maxPageSize = 500
	// pageBytes ends a page or a message, so that with one more policy it fits what clients accept by default.
	pageBytes = 512 << 10
)

func nameOf(kind engine.Kind) string { return strings.TrimSuffix(kind.Kind+"."+kind.Group, ".") }

// kindsNamed returns the kinds that admission runs under these names, or all of them.
func kindsNamed(compiler *engine.Compiler, names ...string) ([]engine.Kind, error) {
	all := append(catalog.Kinds(compiler), engine.Kind{Kind: regopolicy.Kind, Resource: "configmaps"})
	for _, name := range names {
		if !slices.ContainsFunc(all, func(kind engine.Kind) bool { return name == kind.Kind || name == nameOf(kind) }) {
			return nil, invalid("admission runs no kind %.80q", name)
		}
	}
	return slices.DeleteFunc(all, func(kind engine.Kind) bool {
		return len(names) > 0 && !slices.Contains(names, kind.Kind) && !slices.Contains(names, nameOf(kind))
	}), nil
}

// listed is an entry, with the key that orders it.
type listed struct {
	key string
	*catalog.Entry
}

// visible returns, in order, what the filter selects and the caller may read with the verb.
func (s *Server) visible(ctx context.Context, current *snapshot.Snapshot, filter *policyv1.PolicyFilter, verb string) (entries []listed, withheld []string, err error) {
	if err := checkNamespace("filter.namespace", filter.GetNamespace()); err != nil {
		return nil, nil, err
	}
	kinds, err := kindsNamed(current.Compiler, filter.GetKinds()...)
	if err != nil {
		return nil, nil, err
	}
	readable := map[[2]string]bool{}
	for _, kind := range kinds {
		right := callerauth.Right{Verb: verb, Group: kind.Group, Resource: kind.Resource}
		if kind.Namespaced {
			right.Namespace = filter.GetNamespace()
		}
		allowed, err := s.config.Guard.Allows(ctx, callerOf(ctx), right)
		if err != nil {
			return nil, nil, err
		}
		readable[[2]string{kind.Group, kind.Kind}] = allowed
		if !allowed {
			withheld = append(withheld, nameOf(kind))
		}
	}
	if len(withheld) == len(kinds) {
		return nil, nil, fmt.Errorf("%w: %q may not %s any of these kinds of policy %s", callerauth.ErrForbidden, callerOf(ctx).Username, verb, scopeOf(filter))
	}
	for _, entry := range current.Entries {
		object := entry.Object
		if readable[[2]string{entry.Kind.Group, entry.Kind.Kind}] && (filter.GetNamespace() == "" || !entry.Kind.Namespaced || object.Namespace == filter.GetNamespace()) {
			entries = append(entries, listed{strings.Join([]string{entry.Kind.Group, entry.Kind.Kind, object.Namespace, object.Name}, "\x00"), entry})
		}
	}
	slices.SortFunc(entries, func(a, b listed) int { return strings.Compare(a.key, b.key) })
	return entries, withheld, nil
}

func scopeOf(filter *policyv1.PolicyFilter) string {
	if filter.GetNamespace() == "" {
		return "across the cluster"
	}
	return fmt.Sprintf("in namespace %q", filter.GetNamespace())
}

// ListPolicies implements the gRPC method.
func (s *Server) ListPolicies(ctx context.Context, request *policyv1.ListPoliciesRequest) (*policyv1.ListPoliciesResponse, error) {
	from, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	if err != nil || len(from) > 0 && strings.Count(string(from), "\x00") < 3 {
		return nil, invalid("page_token is not one that this API gave")
	}
	size := int(request.GetPageSize())
	switch {
	case size < 0:
		return nil, invalid("page_size is negative")
	case size == 0 || size > maxPageSize:
		size = maxPageSize
	}
	current, used, err := s.current()
	if err != nil {
		return nil, err
	}
	entries, withheld, err := s.visible(ctx, current, request.GetFilter(), "list")
	if err != nil {
		return nil, err
	}
	start, _ := slices.BinarySearchFunc(entries, string(from), func(e listed, key string) int { return strings.Compare(e.key, key) })
	response := &policyv1.ListPoliciesResponse{WithheldKinds: withheld, Snapshot: used}
	response.Policies, entries = pageOf(entries[start:], size, request.GetIncludeDocuments())
	if len(entries) > 0 {
		response.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(entries[0].key))
	}
	return response, nil
}

func pageOf(entries []listed, size int, documents bool) (page []*policyv1.Policy, rest []listed) {
	for bytes := 0; len(entries) > 0 && len(page) < size && bytes < pageBytes; entries = entries[1:] {
		next := policyOf(entries[0].Entry, documents)
		page, bytes = append(page, next), bytes+proto.Size(next)
	}
	return page, entries
}

// GetPolicy implements the gRPC method.
func (s *Server) GetPolicy(ctx context.Context, request *policyv1.GetPolicyRequest) (*policyv1.GetPolicyResponse, error) {
	current, used, err := s.current()
	if err != nil {
		return nil, err
	}
	ref := request.GetRef()
	kind, err := kindOf(current.Compiler, ref)
	if err != nil {
		return nil, err
	}
	right := callerauth.Right{Verb: "get", Group: kind.Group, Resource: kind.Resource, Namespace: ref.GetNamespace(), Name: ref.GetName()}
	if err := s.config.Guard.Check(ctx, callerOf(ctx), right); err != nil {
		return nil, err
	}
	for _, entry := range current.Entries {
		if entry.Object.Name == ref.GetName() && entry.Object.Namespace == ref.GetNamespace() && nameOf(entry.Kind) == nameOf(kind) {
			return &policyv1.GetPolicyResponse{Policy: policyOf(entry, true), Snapshot: used}, nil
		}
	}
	return nil, status.Errorf(codes.NotFound, "admission holds no %s %.253q", kind.Kind, ref.GetName())
}

func kindOf(compiler *engine.Compiler, ref *policyv1.PolicyRef) (engine.Kind, error) {
	if ref.GetKind() == "" || ref.GetName() == "" {
		return engine.Kind{}, invalid("ref needs a kind and a name")
	}
	kinds, err := kindsNamed(compiler, nameOf(engine.Kind{Group: ref.GetGroup(), Kind: ref.GetKind()}))
	switch {
	case err != nil:
		return engine.Kind{}, err
	case len(kinds) > 1:
		return engine.Kind{}, invalid("ref needs a group: %s and %s both have the kind %s", kinds[0].Group, kinds[1].Group, kinds[0].Kind)
	case kinds[0].Namespaced && ref.GetNamespace() == "":
		return engine.Kind{}, invalid("ref needs a namespace for a %s", kinds[0].Kind)
	case !kinds[0].Namespaced && ref.GetNamespace() != "":
		return engine.Kind{}, invalid("ref has a namespace, but a %s is cluster-wide", kinds[0].Kind)
	}
	return kinds[0], checkNamespace("ref.namespace", ref.GetNamespace())
}

func policyOf(entry *catalog.Entry, document bool) *policyv1.Policy {
	wire := &policyv1.Policy{
		Ref:      refTo(entry),
		Revision: entry.Revision(), State: policyv1.PolicyState_POLICY_STATE_ACTIVE,
	}
	switch {
	case entry.Problem != nil:
		wire.State, wire.Message = policyv1.PolicyState_POLICY_STATE_INVALID, text(entry.Problem.Error())
	case entry.Policy == nil:
		wire.State, wire.Message = policyv1.PolicyState_POLICY_STATE_INACTIVE, "admission does not honour exceptions from this namespace"
	case !entry.Runs():
		wire.State, wire.Message = policyv1.PolicyState_POLICY_STATE_INACTIVE, "the policy is not meant for admission"
	}
	if entry.Policy != nil {
		info := entry.Policy.Info()
		wire.Annotations, wire.Warnings = info.Annotations, texts(info.Warnings)
		for i := range info.Rules {
			wire.Rules = append(wire.Rules, ruleOf(&info.Rules[i]))
		}
	}
	if document {
		wire.DocumentJson = text(string(entry.Document))
	}
	return wire
}
