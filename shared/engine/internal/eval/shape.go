package eval

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Shape is the kind, operation and scope of a request: what targets are compared with.
type Shape struct {
	Resource    schema.GroupVersionResource
	Subresource string
	// Kind is the parent's for a subresource, and empty if that is unknown.
	Kind       string
	Operation  policy.Operation
	Namespaced bool
	Payload    bool
	// OnlyByName is as in policy.Request.
	OnlyByName bool
}

// ShapeOf returns the shape of a request.
func ShapeOf(request *policy.Request) Shape {
	if request.Payload != nil {
		return Shape{Payload: true}
	}
	kind := request.Kind.Kind
	if request.Subresource != "" {
		kind = request.ParentKind
	}
	return Shape{
		Resource:    request.Resource,
		Subresource: request.Subresource,
		Kind:        kind,
		Operation:   request.Operation,
		Namespaced:  request.IsNamespaced(),
		OnlyByName:  request.OnlyByName,
	}
}

// Bytes returns the length of the names in the shape.
func (s *Shape) Bytes() int {
	return len(s.Resource.Group) + len(s.Resource.Version) + len(s.Resource.Resource) + len(s.Subresource) + len(s.Kind)
}

// Clone copies the strings, so that a cached shape does not keep the request's body in memory.
func (s *Shape) Clone() Shape {
	c := *s
	for _, name := range []*string{&c.Resource.Group, &c.Resource.Version, &c.Resource.Resource, &c.Subresource, &c.Kind, (*string)(&c.Operation)} {
		*name = strings.Clone(*name)
	}
	return c
}

// FitsRule reports whether the shape is in one of the rule's targets.
func (s *Shape) FitsRule(rule *policy.Rule) bool {
	if s.Payload || rule.Payload {
		return s.Payload && rule.Payload
	}
	if s.OnlyByName && rule.Autogen {
		return false
	}
	for i := range rule.Targets {
		if target := &rule.Targets[i]; s.Fits(target) && (!s.OnlyByName || s.isNamedBy(target)) {
			return true
		}
	}
	return false
}

func (s *Shape) isNamedBy(target *policy.Target) bool {
	return !wildcard.Has(target.Kind) && !wildcard.Has(target.Resource) && (s.Subresource == "" || !wildcard.Has(target.Subresource))
}

// Fits compares the shape with a target, leaving out its namespaces and selectors.
func (s *Shape) Fits(target *policy.Target) bool {
	if target.Scope != policy.AnyScope && s.Namespaced != (target.Scope == policy.Namespaced) {
		return false
	}
	return slices.Contains(target.Operations, s.Operation) && s.IsOf(target)
}

// IsOf compares only the group, version, kind or resource, and subresource.
func (s *Shape) IsOf(target *policy.Target) bool {
	return s.hasName(target) &&
		wildcard.Match(target.Subresource, s.Subresource) &&
		wildcard.Match(target.Group, s.Resource.Group) &&
		wildcard.Match(target.Version, s.Resource.Version)
}

func (s *Shape) hasName(target *policy.Target) bool {
	switch {
	case target.Kind == "":
		return wildcard.Match(target.Resource, s.Resource.Resource)
	case s.Kind != "":
		return wildcard.Match(target.Kind, s.Kind)
	case strings.HasSuffix(target.Kind, "*"):
		return wildcard.Match(strings.ToLower(target.Kind), s.Resource.Resource)
	default:
		plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: target.Kind})
		return wildcard.Match(plural.Resource, s.Resource.Resource)
	}
}
