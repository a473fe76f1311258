package kube

import (
	"cmp"
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// An API that cannot give metadata alone falls back to whole objects.
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

	scanPageSize = 100
	// scanPageBytes is above the largest object that an API server stores.
	scanPageBytes = 4 << 20
)

// List calls each with the JSON of every item of one snapshot. options.Limit is the size of a page.
// Items of built-in kinds carry no apiVersion and kind.
func (c *Client) List(ctx context.Context, ref Ref, options metav1.ListOptions, each func(item []byte) error) error {
	options.Watch, options.Limit = false, cmp.Or(options.Limit, defaultPageSize)
	pager := Pager{Fetch: c.fetcher(ctx, ref, false), MaxPageBytes: maxResponseBytes, MaxUnpagedBytes: maxResponseBytes}
	_, err := pager.Each(options, func(_ *Page, item []byte) error { return each(item) })
	return err
}

// Scan is List for a caller that may be slow, or may meet large objects. It takes pages of a few MiB at most, and may
// move on to a newer snapshot. With metadataOnly, an item's apiVersion and kind are not the object's, and the rest may be missing.
func (c *Client) Scan(ctx context.Context, ref Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error {
	options.Limit = cmp.Or(options.Limit, scanPageSize)
	pager := Pager{Fetch: c.fetcher(ctx, ref, metadataOnly), MaxPageBytes: scanPageBytes, MaxUnpagedBytes: maxResponseBytes, Resume: true}
	_, err := pager.Each(options, func(_ *Page, item []byte) error { return each(item) })
	return err
}

func (c *Client) fetcher(ctx context.Context, ref Ref, metadataOnly bool) func(metav1.ListOptions, int64) ([]byte, error) {
	return func(options metav1.ListOptions, maxBytes int64) ([]byte, error) {
		request := c.collection(http.MethodGet, ref).SpecificallyVersionedParams(&options, c.params, metav1.Unversioned)
		if metadataOnly {
			request.SetHeader("Accept", acceptMetadataList)
		}
		return read(ctx, request, maxBytes)
	}
}
