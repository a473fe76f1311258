package catalog

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// shelf is the documents of one kind, in a version that is served.
type shelf[T any] struct {
	kind engine.Kind
	open func(version string) *storeclient.View[T]
	view atomic.Pointer[storeclient.View[T]]
	// version belongs to the goroutine that follows discovery.
	version string
	// served is set while discovery lists the resource in any version.
	served atomic.Bool
}

func newShelf[T any](ctx context.Context, store *storeclient.Client, kind engine.Kind, decode func(storeclient.Object) T, changed func()) *shelf[T] {
	s := &shelf[T]{kind: kind, version: kind.Versions[0]}
	s.open = func(version string) *storeclient.View[T] {
		return storeclient.Subscribe(ctx, store, storeclient.Subscription{
			Group: kind.Group, Version: version, Resource: kind.Resource, Reason: "cleanup policies", Span: "compile",
			// Without status and resourceVersion, a status write is no change.
			Fields: [][]string{
				{"spec"}, {"metadata", "annotations"}, {"metadata", "uid"}, {"metadata", "generation"}, {"metadata", "deletionTimestamp"},
				{"metadata", "labels", policy.DryRunAnnotation}, {"metadata", "labels", policy.MaxDeletionsAnnotation},
				{"metadata", "labels", policy.IgnoreLabel},
			},
		}, storeclient.Handler[T]{Decode: decode, Notify: func(storeclient.Update[T]) { changed() }})
	}
	s.view.Store(s.open(s.version))
	return s
}

// follow moves to another version if the CRD does not serve the one in use.
func (s *shelf[T]) follow(discovery cleanupplan.Discovery) {
	var served []string
	for _, r := range discovery {
		if r.Group == s.kind.Group && r.Plural == s.kind.Resource {
			served = append(served, r.Version)
		}
	}
	s.served.Store(len(served) > 0)
	known := slices.IndexFunc(s.kind.Versions, func(version string) bool { return slices.Contains(served, version) })
	if known >= 0 && !slices.Contains(served, s.version) {
		s.version = s.kind.Versions[known]
		s.view.Swap(s.open(s.version)).Close()
	}
}

func (s *shelf[T]) status() storeclient.Status { return s.view.Load().Status() }

func (s *shelf[T]) fresh() error {
	switch status := s.status(); {
	case !status.Fresh():
		return fmt.Errorf("the store's %s are not fresh (%s): %s", s.kind.Resource, status.State, status.Message)
	case status.State == storeclient.Absent && s.served.Load():
		return fmt.Errorf("%s are served, but not yet in a version that the store streams", s.kind.Resource)
	}
	return nil
}

func (s *shelf[T]) values() []T {
	items, _ := s.view.Load().List()
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = item.Value
	}
	return values
}
