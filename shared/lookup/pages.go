package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// A page over maxPageBytes is asked for again with fewer objects. maxUnpagedBytes is for an API that ignores that.
	pageSize        = 250
	maxPageBytes    = 8 << 20
	maxUnpagedBytes = 32 << 20
)

type page struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ListMeta   `json:"metadata"`
	Items      []json.RawMessage `json:"items"`
}

func (p *page) itemKind() string { return strings.TrimSuffix(p.Kind, "List") }

// pages visits a list's items, holding one page at a time, and returns the last page.
func (l *liveReader) pages(ctx context.Context, query policy.Query, visit func(from *page, item []byte) error) (*page, error) {
	parameters := url.Values{}
	if query.LabelSelector != "" {
		parameters.Set("labelSelector", query.LabelSelector)
	}
	for size := pageSize; ; {
		parameters.Set("limit", strconv.Itoa(size))
		maxBytes := int64(maxPageBytes)
		if size == 1 {
			maxBytes = maxUnpagedBytes
		}
		data, err := l.cluster.Raw(ctx, http.MethodGet, uriOf(query, parameters), nil, maxBytes)
		if errors.Is(err, kube.ErrOverLimit) && size > 1 {
			size = max(1, size/4)
			continue
		}
		if err != nil {
			return nil, l.failed(err)
		}
		var p page
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &p); err != nil {
			return nil, fmt.Errorf("the answer is not a list: %w", err)
		}
		if p.Items == nil && !strings.HasSuffix(p.Kind, "List") {
			return nil, fmt.Errorf("the answer is of kind %q, not a list", p.Kind)
		}
		for _, item := range p.Items {
			if err := visit(&p, item); err != nil {
				return nil, err
			}
		}
		if p.Metadata.Continue == "" {
			return &p, nil
		}
		parameters.Set("continue", p.Metadata.Continue)
		if len(data) < maxPageBytes/4 {
			size = min(2*size, pageSize)
		}
	}
}
