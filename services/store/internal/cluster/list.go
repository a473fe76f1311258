package cluster

import (
	"context"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

const (
	pageSize = "500"
	// pageTimeout is longer than the API server's own limit of a minute.
	pageTimeout = 90 * time.Second
)

// list pages through the collection and returns its resourceVersion. It asks for none itself, which makes the
// list consistent and lets the server page it.
func (c collection) list(ctx context.Context, fill *feed.Fill) (version string, err error) {
	query := url.Values{"limit": {pageSize}}
	if name := fill.Name(); name != "" {
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	for {
		meta, err := c.page(ctx, query, fill.Put)
		switch {
		case codeOf(err) == http.StatusGone && query.Has("continue"):
			// Going on with the token in the refusal would give a list that no watch can follow.
			// One unlimited response cannot expire, and costs this end no more memory.
			query.Del("continue")
			query.Del("limit")
			fill.Restart()
		case err != nil || meta.Continue == "":
			return meta.ResourceVersion, err
		default:
			query.Set("continue", meta.Continue)
		}
	}
}

func (c collection) page(ctx context.Context, query url.Values, put func(*feed.Object) error) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	var meta metav1.ListMeta
	r, err := c.api.do(ctx, c.call(query, "PartialObjectMetadataList"))
	if err != nil {
		return meta, err
	}
	defer r.close()
	hasItems := false
	err = r.members(func(name string) error {
		switch name {
		case "metadata":
			return decode(r, &meta)
		case "items":
			hasItems = true
			return r.elements(func() error { return c.item(r, put) })
		default:
			return r.skip()
		}
	})
	if err == nil && !hasItems && meta.ResourceVersion == "" {
		err = errMalformed // Some other JSON must not pass for an empty list.
	}
	return meta, err
}

func (c collection) item(r *reply, put func(*feed.Object) error) error {
	raw, err := r.ReadValue()
	if err != nil {
		return r.explain(err)
	}
	object, _, err := c.identify(raw)
	if err != nil {
		return err
	}
	return put(&object)
}
