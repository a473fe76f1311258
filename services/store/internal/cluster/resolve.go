package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

// absentRecheck covers a resource that appears while discovery is slow to say so.
const absentRecheck = time.Minute

var (
	errAbsent        = errors.New("the API server does not serve this resource")
	errUndiscovered  = errors.New("the resource is not in discovery yet")
	errNotWatchable  = errors.New("the resource cannot be listed and watched")
	errClusterScoped = errors.New("a namespace is given, but the resource is cluster-scoped")
)

// resolve finds the target in discovery. It is errAbsent only if a new discovery lacks it and a list says 404:
// discovery alone lags behind new CRDs, and a 404 alone may come from a proxy.
func (w *watcher) resolve(ctx context.Context) (collection, error) {
	t := w.feed.Target()
	c := collection{api: w.source.api, target: t}
	gv, resource := w.source.Discovery().Find(t.Group, t.Version, t.Resource)
	// Bulk watches fail in thousands, and can wait for the next poll.
	if resource == nil || w.failure != (feed.Health{}) && !w.isBulk() {
		if err := w.source.discovery.refresh(ctx); err != nil {
			return c, err
		}
		gv, resource = w.source.Discovery().Find(t.Group, t.Version, t.Resource)
	}
	switch {
	case resource == nil && gv.GetFailed():
		return c, fmt.Errorf("the aggregated API %s does not answer", path.Join(t.Group, t.Version))
	case resource == nil:
		return c, confirmAbsent(ctx, c)
	case !slices.Contains(resource.GetVerbs(), "list") || !slices.Contains(resource.GetVerbs(), "watch"):
		return c, errNotWatchable
	case t.Namespace != "" && !resource.GetNamespaced():
		return c, errClusterScoped
	}
	c.kind = resource.GetKind()
	return c, nil
}

func confirmAbsent(ctx context.Context, c collection) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	r, err := c.api.do(ctx, c.call(url.Values{"limit": {"1"}}, "PartialObjectMetadataList"))
	switch {
	case codeOf(err) == http.StatusNotFound:
		return errAbsent
	case err != nil:
		return err
	}
	r.close()
	return errUndiscovered
}

// awaitResource returns when the absence of the target has to be checked again.
func (w *watcher) awaitResource(ctx context.Context) {
	t := w.feed.Target()
	recheck := time.After(absentRecheck)
	for !w.feed.Wanting() {
		known := w.source.Discovery()
		if gv, resource := known.Find(t.Group, t.Version, t.Resource); resource != nil || gv.GetFailed() {
			w.feed.SetHealth(feed.Health{State: storev1.State_STATE_SYNCING})
			return
		}
		select {
		case <-known.Changed:
		case <-w.feed.Demand():
		case <-recheck:
			return
		case <-ctx.Done():
			return
		}
	}
}
