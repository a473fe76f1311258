package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/discovery"
)

const (
	// Aggregated discovery answers in one request, from the API server's memory, whatever aggregated API is dead.
	acceptDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList," + acceptJSON
	discoveryTimeout = 5 * time.Second
	// shortestOutage is less than it takes to restore etcd and start an API server on it.
	shortestOutage = 10 * time.Second
)

var errNotAggregated = errors.New("the API server has no aggregated discovery, which needs Kubernetes 1.27 or later")

// discoveryCache keeps the API server's discovery.
type discoveryCache struct {
	api    api
	log    *slog.Logger
	latest discovery.Latest
	heard  atomic.Pointer[time.Time]
	// regained is when the last outage ended. It is set before heard.
	regained atomic.Pointer[time.Time]

	refreshing   *semaphore.Weighted // guards what follows
	core, groups document
	began        time.Time // of the last refresh
	err          error
}

// document is the content of /api or /apis.
type document struct {
	etag     string
	versions []*storev1.GroupVersion
}

// refresh returns the outcome of a request that began after the call. Callers that wait together share one.
func (c *discoveryCache) refresh(ctx context.Context) error {
	asked := time.Now()
	if err := c.refreshing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.refreshing.Release(1)
	if c.began.After(asked) {
		return c.err
	}
	began := time.Now()
	err := c.fetch(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	switch {
	case err != nil && c.err == nil:
		c.log.Warn("cannot read the API server's discovery", "error", err)
	case err == nil && c.err != nil:
		c.log.Info("the API server answers again")
	}
	c.began, c.err = began, err
	if err == nil {
		if c.inOutage() {
			c.regained.Store(new(time.Now()))
		}
		c.heard.Store(&began)
	}
	return err
}

func (c *discoveryCache) inOutage() bool {
	heard := c.heard.Load()
	return heard != nil && time.Since(*heard) > shortestOutage
}

// steadySince reports whether the API server has been heard all the time since a moment.
func (c *discoveryCache) steadySince(moment time.Time) bool {
	if c.inOutage() {
		return false
	}
	regained := c.regained.Load()
	return regained == nil || regained.Before(moment)
}

func (c *discoveryCache) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	groups, err := c.read(ctx, "apis", c.groups)
	if err != nil || groups.etag != "" && groups.etag == c.groups.etag {
		return err
	}
	// The core group changes only in an upgrade, which changes the others too.
	core, err := c.read(ctx, "api", c.core)
	if err != nil {
		return err
	}
	c.core, c.groups = core, groups
	c.latest.Publish(&storev1.Discovery{GroupVersions: slices.Concat(core.versions, groups.versions)})
	return nil
}

func (c *discoveryCache) read(ctx context.Context, path string, last document) (document, error) {
	r, err := c.api.do(ctx, call{path: path, accept: acceptDiscovery, etag: last.etag})
	if codeOf(err) == http.StatusNotModified {
		return last, nil
	}
	if err != nil {
		return last, err
	}
	defer r.close()
	next, kind := document{etag: r.etag}, ""
	err = r.members(func(name string) error {
		switch name {
		case "kind":
			return decode(r, &kind)
		case "items":
			return r.elements(func() error {
				var group discoveredGroup
				err := decode(r, &group)
				next.versions = append(next.versions, group.convert(c.latest.Load())...)
				return err
			})
		default:
			return r.skip()
		}
	})
	if err == nil && kind != "APIGroupDiscoveryList" {
		err = errNotAggregated
	}
	return next, err
}

type discoveredGroup struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Versions []struct {
		Version   string               `json:"version"`
		Freshness string               `json:"freshness"`
		Resources []discoveredResource `json:"resources"`
	} `json:"versions"`
}

type discoveredResource struct {
	Resource     string                  `json:"resource"`
	Subresource  string                  `json:"subresource"`
	Scope        string                  `json:"scope"`
	Verbs        []string                `json:"verbs"`
	Subresources []discoveredResource    `json:"subresources"`
	ResponseKind metav1.GroupVersionKind `json:"responseKind"`
}

func (g *discoveredGroup) convert(last discovery.Snapshot) []*storev1.GroupVersion {
	var versions []*storev1.GroupVersion
	for i, version := range g.Versions {
		gv := &storev1.GroupVersion{
			Group: g.Metadata.Name, Version: version.Version, Preferred: i == 0, Failed: version.Freshness == "Stale",
		}
		var verbs []string
		for _, resource := range version.Resources {
			// Those of nearly all CRDs are equal.
			if !slices.Equal(verbs, resource.Verbs) {
				verbs = resource.Verbs
			}
			resource.Verbs = verbs
			gv.Resources = append(gv.Resources, resource.convert(gv))
		}
		if gv.GetFailed() && len(gv.GetResources()) == 0 {
			known, _ := last.Find(gv.GetGroup(), gv.GetVersion(), "")
			gv.Resources = known.GetResources()
		}
		versions = append(versions, gv)
	}
	return versions
}

func (r *discoveredResource) convert(gv *storev1.GroupVersion) *storev1.Resource {
	resource := &storev1.Resource{Plural: r.Resource, Kind: r.ResponseKind.Kind, Namespaced: r.Scope == "Namespaced", Verbs: r.Verbs}
	for _, sub := range r.Subresources {
		body := sub.ResponseKind
		if body.Version == "" {
			body.Group, body.Version = gv.GetGroup(), gv.GetVersion()
		}
		resource.Subresources = append(resource.Subresources, &storev1.Subresource{
			Name: sub.Subresource, Group: body.Group, Version: body.Version, Kind: body.Kind, Verbs: sub.Verbs,
		})
	}
	return resource
}
