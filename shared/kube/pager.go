package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrOverLimit is wrapped by the error for a reply that is too large to read.
var ErrOverLimit = errors.New("over the limit")

// Page is one reply to a list request.
type Page struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ListMeta   `json:"metadata"`
	Items      []json.RawMessage `json:"items"`
}

// Pager reads a list, and holds one page at a time.
type Pager struct {
	// Fetch makes one request. A reply of more than maxBytes must give ErrOverLimit.
	Fetch func(options metav1.ListOptions, maxBytes int64) ([]byte, error)
	// A page over MaxPageBytes is asked for again with fewer items. MaxUnpagedBytes is for an API that ignores that.
	MaxPageBytes, MaxUnpagedBytes int64
	// Resume makes a list whose continue token has expired carry on from the same key, in a newer snapshot.
	Resume bool
}

// Each visits every item, and returns the last page. options.Limit is the size of a full page.
func (p Pager) Each(options metav1.ListOptions, visit func(from *Page, item []byte) error) (*Page, error) {
	fullPage := options.Limit
	for {
		page, size, err := p.read(options)
		switch token := resumeToken(err); {
		case p.Resume && token != "" && token != options.Continue:
			options.Continue = token
			continue
		case errors.Is(err, ErrOverLimit) && options.Limit > 1:
			options.Limit = max(1, options.Limit/4)
			continue
		case err != nil:
			return nil, err
		}
		for _, item := range page.Items {
			if err := visit(page, item); err != nil {
				return nil, err
			}
		}
		if page.Metadata.Continue == "" {
			return page, nil
		}
		options.Continue, options.ResourceVersion, options.ResourceVersionMatch = page.Metadata.Continue, "", ""
		if size < p.MaxPageBytes/4 {
			options.Limit = min(2*options.Limit, fullPage)
		}
	}
}

func (p Pager) read(options metav1.ListOptions) (_ *Page, size int64, _ error) {
	maxBytes := p.MaxPageBytes
	if options.Limit == 1 {
		maxBytes = p.MaxUnpagedBytes
	}
	reply, err := p.Fetch(options, maxBytes)
	if err != nil {
		return nil, 0, err
	}
	var page Page
	if err := json.Unmarshal(reply, &page); err != nil {
		return nil, 0, fmt.Errorf("the answer is not a list: %w", err)
	}
	if page.Items == nil && page.Kind != "" && !strings.HasSuffix(page.Kind, "List") {
		return nil, 0, fmt.Errorf("the answer is of kind %q, not a list", page.Kind)
	}
	return &page, int64(len(reply)), nil
}

func resumeToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}
