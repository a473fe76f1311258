package lookup

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	pageSize        = 250
	maxPageBytes    = 8 << 20
	maxUnpagedBytes = 32 << 20
)

// pages visits the items of one snapshot of a list, and returns the last page.
func (l *liveReader) pages(ctx context.Context, query policy.Query, visit func(from *kube.Page, item []byte) error) (*kube.Page, error) {
	pager := kube.Pager{MaxPageBytes: maxPageBytes, MaxUnpagedBytes: maxUnpagedBytes}
	pager.Fetch = func(options metav1.ListOptions, maxBytes int64) ([]byte, error) {
		parameters := url.Values{"limit": {strconv.FormatInt(options.Limit, 10)}}
		for key, value := range map[string]string{"labelSelector": query.LabelSelector, "continue": options.Continue} {
			if value != "" {
				parameters.Set(key, value)
			}
		}
		data, err := l.cluster.Raw(ctx, http.MethodGet, uriOf(query, parameters), nil, maxBytes)
		willRetry := errors.Is(err, kube.ErrOverLimit) && options.Limit > 1
		if err != nil && !willRetry {
			err = l.failed(err)
		}
		return data, err
	}
	return pager.Each(metav1.ListOptions{Limit: pageSize}, visit)
}

func itemKind(page *kube.Page) string { return strings.TrimSuffix(page.Kind, "List") }
