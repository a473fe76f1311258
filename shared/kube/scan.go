package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// An API that cannot give metadata alone falls back to whole objects.
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

	scanPageSize = 100
	// scanPageBytes is above the largest object that an API server stores.
	scanPageBytes = 4 << 20
)

// ErrOverLimit is wrapped by the error for a reply that is too large to read.
var ErrOverLimit = errors.New("over the limit")

// Scan is List for a caller that may be slow, or may meet large objects. It outlasts its continue token by
// carrying on from the same key in a newer snapshot, and takes shorter pages where they grow past a few MiB.
// With metadataOnly, an item's apiVersion and kind are not the object's, and the rest may be missing.
func (c *Client) Scan(ctx context.Context, ref Ref, options metav1.ListOptions, metadataOnly bool, each func(item []byte) error) error {
	if options.Limit == 0 {
		options.Limit = scanPageSize
	}
	fullPage := options.Limit
	for {
		page, size, err := c.scanPage(ctx, ref, &options, metadataOnly)
		if token := resumeToken(err); token != "" && token != options.Continue {
			options.Continue = token
			continue
		}
		if errors.Is(err, ErrOverLimit) && options.Limit > 1 {
			options.Limit = max(1, options.Limit/4)
			continue
		}
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := each(item); err != nil {
				return err
			}
		}
		if options.Continue = page.Metadata.Continue; options.Continue == "" {
			return nil
		}
		if size < scanPageBytes/4 {
			options.Limit = min(2*options.Limit, fullPage)
		}
	}
}

type scannedPage struct {
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

func (c *Client) scanPage(ctx context.Context, ref Ref, options *metav1.ListOptions, metadataOnly bool) (page scannedPage, size int, err error) {
	request := c.collection(http.MethodGet, ref).SpecificallyVersionedParams(options, c.params, optionsVersion())
	if metadataOnly {
		request.SetHeader("Accept", acceptMetadataList)
	}
	limit := int64(scanPageBytes)
	if options.Limit == 1 {
		// What is still too large comes from an API that does not page.
		limit = maxResponseBytes
	}
	reply, err := read(ctx, request, limit)
	if err != nil {
		return page, 0, err
	}
	if err := json.Unmarshal(reply, &page); err != nil {
		return page, 0, fmt.Errorf("decode the reply from %s: %w", request.URL().Path, err)
	}
	return page, len(reply), nil
}

func resumeToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}
