package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// View is the part of a storeclient.View that a Catalog reads.
type View interface {
	List() ([]storeclient.Item[*Entry], storeclient.Status)
	Status() storeclient.Status
}

// documentsConfig is what a Catalog needs.
type documentsConfig struct {
	// Subscribe opens a view that lasts until its context ends.
	Subscribe func(context.Context, storeclient.Subscription, storeclient.Handler[*Entry]) View
	// Changed is called when Read has something new. It must not block.
	Changed    func()
	Exceptions settings.Namespaces
	// Folder means that the store serves files.
	Folder bool
	// Cleanup means that the cleanup service is there to run its kinds.
	Cleanup bool
	// Authorization follows AuthorizationPolicies too.
	Authorization bool
	// SkipUnsupported leaves it to another service to report the policies that nothing runs.
	SkipUnsupported bool
	Log             *slog.Logger
}

// IsRun reports whether admission runs documents of a kind.
func IsRun(kind engine.Kind) bool {
	return kind.Role == engine.RolePolicy || kind.Role == engine.RoleException || kind.Role == engine.RoleGlobal || kind.Role == engine.RoleAuthorization
}

// Kinds returns the kinds that admission runs, in the order that it runs them.
func Kinds() []engine.Kind {
	return slices.DeleteFunc(knownKinds(), func(kind engine.Kind) bool { return !IsRun(kind) })
}

// knownKinds counts image policies as policies. None compiles, so a new one is refused, and a stored
// one follows its failurePolicy instead of letting unverified images in.
func knownKinds() []engine.Kind {
	kinds := engine.Kinds()
	for i, kind := range kinds {
		if strings.HasSuffix(kind.Kind, "ImageValidatingPolicy") {
			kinds[i].Role = engine.RolePolicy
		}
	}
	return kinds
}

// documents follows every kind that admission runs.
type documents struct {
	config documentsConfig
	kinds  []*kindEntries
	// unsupported are the served kinds that look like policies and are not run.
	unsupported map[string]*kindEntries

	mu sync.Mutex // guards each shelf's view and unserved, which only Read writes
}

// newDocuments subscribes to every kind until ctx ends.
func newDocuments(ctx context.Context, config documentsConfig) *documents {
	c := &documents{config: config, unsupported: map[string]*kindEntries{}}
	for _, kind := range Kinds() {
		if kind.Role == engine.RoleAuthorization && !config.Authorization {
			continue
		}
		s := &kindEntries{kind: kind}
		c.open(ctx, s, kind.Versions[0])
		c.kinds = append(c.kinds, s)
	}
	return c
}

func (c *documents) open(ctx context.Context, s *kindEntries, version string) {
	if s.close != nil {
		s.close()
	}
	ctx, s.close = context.WithCancel(ctx)
	view := c.config.Subscribe(ctx, storeclient.Subscription{
		Group: s.kind.Group, Version: version, Resource: s.kind.Resource, Span: "compile",
		// Without status and resourceVersion, a status write is no change.
		Fields: [][]string{{"spec"}, {"metadata", "annotations"}, {"metadata", "uid"}, {"metadata", "generation"}, {"metadata", "labels", policy.IgnoreLabel}},
	}, storeclient.Handler[*Entry]{
		Decode: func(object storeclient.Object) *Entry { return newEntry(s.kind, object, c.config.Exceptions) },
		Notify: func(storeclient.Update[*Entry]) { c.config.Changed() },
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	s.view, s.version = view, version
}

// Read returns what is in force, by kind, namespace and name, and then the strays. It fails until
// every kind has been known once; after that a kind that is not known keeps its last entries.
func (c *documents) Read(ctx context.Context, apis *discovery.Index) ([]*Entry, error) {
	var (
		entries  []*Entry
		problems []error
	)
	for _, s := range c.kinds {
		if err := c.refresh(ctx, s, apis); err != nil && s.seen == nil {
			problems = append(problems, fmt.Errorf("%s.%s: %w", s.kind.Resource, s.kind.Group, err))
		}
		entries = append(entries, s.inForce...)
	}
	entries = append(entries, c.readUnsupported(ctx, apis)...)
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return entries, nil
}

func (c *documents) refresh(ctx context.Context, s *kindEntries, apis *discovery.Index) error {
	items, status := s.view.List()
	// One absent version says nothing about the objects while the CRD serves another.
	versions := apis.Versions(s.kind.Group, s.kind.Resource)
	unserved := status.State == storeclient.Absent && len(versions) > 0
	c.mu.Lock()
	s.unserved = unserved
	c.mu.Unlock()
	switch {
	case unserved:
		known := slices.IndexFunc(s.kind.Versions, func(version string) bool { return slices.Contains(versions, version) })
		if known >= 0 && s.kind.Versions[known] != s.version {
			c.open(ctx, s, s.kind.Versions[known])
		}
		return fmt.Errorf("waiting for one of the versions %v; discovery lists %v", s.kind.Versions, versions)
	case !status.Synced:
		return fmt.Errorf("not synced (%s): %s", status.State, status.Message)
	}
	if c.config.Folder && s.seen == nil {
		if err := checkFirstSet(items); err != nil {
			return err
		}
	}
	s.update(items, c.config.Log)
	return nil
}

// checkFirstSet keeps a restart from ending a policy that a broken edit had left in force, where no stand-in can take its place.
func checkFirstSet(items []storeclient.Item[*Entry]) error {
	for _, item := range items {
		if e := item.Value; e.Policy != nil && e.Policy.Info().Partial && !e.Policy.Info().IgnoreErrors {
			return fmt.Errorf("%s: cannot tell which requests %s is for: %w", e.file, e.Object.Name, e.Problem)
		}
	}
	return nil
}

func (c *documents) readUnsupported(ctx context.Context, apis *discovery.Index) (entries []*Entry) {
	for _, resource := range apis.All() {
		name := resource.Plural + "." + resource.Group
		if !c.config.SkipUnsupported && c.unsupported[name] == nil && c.isUnsupported(resource) {
			s := &kindEntries{kind: engine.Kind{Group: resource.Group, Kind: resource.Kind, Resource: resource.Plural, Namespaced: resource.Namespaced, Role: engine.RoleUnsupported}}
			c.open(ctx, s, resource.Version)
			c.unsupported[name] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.unsupported)) {
		s := c.unsupported[name]
		if items, status := s.view.List(); status.Synced {
			s.update(items, c.config.Log)
		}
		entries = append(entries, s.inForce...)
	}
	return entries
}

// isUnsupported leaves native policies in a cluster to the API server. In a folder it also catches
// misspelt kinds, in the groups that hold nothing but policies.
func (c *documents) isUnsupported(resource storeclient.APIResource) bool {
	misspelt := false
	for _, kind := range knownKinds() {
		if kind.Group != resource.Group {
			continue
		}
		if kind.Resource == resource.Plural {
			return kind.Role == engine.RoleUnsupported || kind.Role == engine.RoleCleanup && !c.config.Cleanup || kind.Role == engine.RoleNative && c.config.Folder
		}
		misspelt = misspelt || IsRun(kind) && c.config.Folder
	}
	return misspelt
}

// Fresh reports whether every kind is known to be current.
func (c *documents) Fresh() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.kinds, func(s *kindEntries) bool { return s.unserved || !s.view.Status().Fresh() })
}

// Age is the time since every kind was last known to be current.
func (c *documents) Age() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	var age time.Duration
	for _, s := range c.kinds {
		age = max(age, s.view.Status().Age())
	}
	return age
}
