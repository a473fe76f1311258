// Package projection cuts an encoded object down to what a subscriber may have and has asked for,
// without decoding it. A Projection is immutable; a Trimmer belongs to one goroutine at a time.
package projection

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/sensitive"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Projection says which parts of an object to keep.
type Projection struct {
	shape  *shape
	secret bool
}

// New keeps the given key paths, or everything if there are none, less what the store never keeps of the resource.
func New(group, resource string, paths [][]string) Projection {
	wanted := whole()
	if len(paths) > 0 {
		wanted = only("metadata", only("name", whole()).with("namespace", whole()))
		for _, path := range paths {
			wanted.add(path)
		}
	}
	secret := sensitive.Is(schema.GroupResource{Group: group, Resource: resource})
	return Projection{shape: intersect(wanted, permitted(secret)), secret: secret}
}

// permitted leaves out apiVersion and kind, which Trim writes itself.
func permitted(secret bool) *shape {
	if !secret {
		metadata := whole().with("managedFields", nil).with("annotations", whole().with(lastApplied, nil))
		return whole().with("apiVersion", nil).with("kind", nil).with("metadata", metadata)
	}
	// No annotation is safe: several tools copy the whole object into one.
	metadata := &shape{}
	for _, key := range []string{
		"name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"labels", "ownerReferences", "finalizers",
	} {
		metadata.with(key, whole())
	}
	return only("metadata", metadata)
}

// Secret reports whether the resource's content must never be kept, in any form.
func (p Projection) Secret() bool { return p.secret }

// MetadataOnly reports whether an object's metadata is all that the projection needs.
func (p Projection) MetadataOnly() bool {
	for key, child := range p.shape.keys {
		if child != nil && key != "metadata" {
			return false
		}
	}
	return !p.shape.rest
}

// Equal reports whether two projections do the same.
func (p Projection) Equal(other Projection) bool {
	return p.secret == other.secret && p.shape.equal(other.shape)
}

// String is equal for projections that keep the same parts.
func (p Projection) String() string {
	var text strings.Builder
	p.shape.describe(&text)
	return text.String()
}

// shape is the part of a JSON value to keep. A nil shape keeps nothing.
type shape struct {
	keys map[string]*shape
	rest bool // keep whatever keys does not name
}

func whole() *shape { return &shape{rest: true} }

func only(key string, child *shape) *shape { return new(shape).with(key, child) }

func (s *shape) isWhole() bool { return s.rest && len(s.keys) == 0 }

func (s *shape) equal(other *shape) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.rest == other.rest && maps.EqualFunc(s.keys, other.keys, (*shape).equal)
}

func (s *shape) with(key string, child *shape) *shape {
	if s.keys == nil {
		s.keys = map[string]*shape{}
	}
	s.keys[key] = child
	return s
}

func (s *shape) add(path []string) {
	for _, key := range path {
		if s.isWhole() {
			return
		}
		if s.keys[key] == nil {
			s.with(key, &shape{})
		}
		s = s.keys[key]
	}
	*s = *whole()
}

func (s *shape) child(key string) *shape {
	if child, named := s.keys[key]; named || !s.rest {
		return child
	}
	return whole()
}

func intersect(a, b *shape) *shape {
	if a == nil || b == nil {
		return nil
	}
	both := &shape{rest: a.rest && b.rest}
	for _, side := range []*shape{a, b} {
		for key := range side.keys {
			if _, done := both.keys[key]; done {
				continue
			}
			if child := intersect(a.child(key), b.child(key)); child != nil || both.rest {
				both.with(key, child)
			}
		}
	}
	return both
}

func (s *shape) describe(text *strings.Builder) {
	if s == nil {
		return
	}
	text.WriteByte('{')
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		fmt.Fprintf(text, "%q", key)
		s.keys[key].describe(text)
	}
	if s.rest {
		text.WriteByte('*')
	}
	text.WriteByte('}')
}
