package lookup

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	liveTimeout = 10 * time.Second
	// A list that outgrows largeListBytes must be one of concurrentLargeLists to grow further. One rule gets all but one.
	concurrentLargeLists = 3
	largeListBytes       = 2 << 20

	// maxCallBytes is for answers that cannot be paged, and so are decoded before they can be measured.
	maxCallBytes = 8 << 20
)

// withSlot runs work that asks the store once one of the slots is free. The time limit includes the wait.
func withSlot(ctx context.Context, slots *semaphore.Weighted, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	return waiting.Wait(ctx, "the store", func(ctx context.Context) error {
		if err := slots.Acquire(ctx, 1); err != nil {
			return fmt.Errorf("waiting behind other lookups: %w", err)
		}
		defer slots.Release(1)
		return work(ctx)
	})
}

// liveReader reads from the API server.
type liveReader struct {
	cluster     *kube.Client
	reads       *readCounts
	limit       int64
	gets, lists *waiting.Gate
	large       *waiting.Shares
}

func newLiveReader(cluster *kube.Client, reads *readCounts, limit int64) *liveReader {
	return &liveReader{
		cluster: cluster, reads: reads, limit: limit,
		gets: newGate(concurrentGets, reads), lists: newGate(concurrentLists, reads), large: waiting.NewShares(concurrentLargeLists),
	}
}

func (l *liveReader) Read(ctx context.Context, query policy.Query) (answer map[string]any, err error) {
	read, gate := l.get, l.gets
	if query.Name == "" {
		read, gate = l.list, l.lists
	}
	err = throughGate(ctx, gate, destinationOfGroup(query.Resource.Group), describe(query), func(ctx context.Context) error {
		answer, err = read(ctx, query)
		return err
	})
	return answer, err
}

func (l *liveReader) get(ctx context.Context, query policy.Query) (map[string]any, error) {
	data, err := l.send(ctx, http.MethodGet, uriOf(query, nil), nil)
	if err != nil {
		return nil, err
	}
	object, err := decodeAsCached(ctx, query, data)
	if err != nil {
		return nil, err
	}
	return object, checkSize(sizeOf(object), l.limit)
}

// decodeAsCached keeps an answer the same whether or not its subscription was fresh.
func decodeAsCached(ctx context.Context, query policy.Query, data []byte) (map[string]any, error) {
	object, err := decodeAnswer(ctx, data)
	if err == nil && !query.Live && !slices.ContainsFunc(query.Fields, isBookkeeping) {
		dropBookkeeping(object)
	}
	return object, err
}

func (l *liveReader) list(ctx context.Context, query policy.Query) (map[string]any, error) {
	items, keep := []any{}, newProjection(query.Fields)
	var grown growth
	var isLarge bool
	lane := waiting.LaneOf(ctx, destinationOfGroup(query.Resource.Group))
	defer func() {
		if isLarge {
			l.large.Release(lane, 1)
		}
	}()
	last, err := l.pages(ctx, query, func(from *kube.Page, item []byte) error {
		object, err := decodeAsCached(ctx, query, item)
		if err != nil {
			return err
		}
		// The API server leaves these out of built-in kinds' items. The store does not.
		object["apiVersion"], object["kind"] = from.APIVersion, cmp.Or(jsonvalue.String(object, "kind"), itemKind(from))
		kept := keep.apply(object)
		items = append(items, kept)
		if err := grown.add(ctx, kept, l.limit); err != nil {
			return err
		}
		if grown.size > largeListBytes && !isLarge {
			if err := l.large.Acquire(ctx, lane, 1); err != nil {
				return fmt.Errorf("waiting behind other large lists: %w", err)
			}
			isLarge = true
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// etcd's order differs: it has a-b/x before a/x.
	slices.SortFunc(items, compareItems)
	return newList(query.Resource, itemKind(last), last.Metadata.ResourceVersion, items), nil
}

func compareItems(a, b any) int {
	byField := func(field string) int {
		return cmp.Compare(jsonvalue.String(a, "metadata", field), jsonvalue.String(b, "metadata", field))
	}
	return cmp.Or(byField("namespace"), byField("name"))
}

func checkSize(size, limit int64) error {
	if size > limit {
		return fmt.Errorf("the answer needs more than the %d bytes of --lookup-live-limit", limit)
	}
	return nil
}

func (l *liveReader) each(ctx context.Context, query policy.Query, visit func([]byte) error) error {
	return throughGate(ctx, l.lists, destinationOfGroup(query.Resource.Group), describe(query), func(ctx context.Context) error {
		_, err := l.pages(ctx, query, func(_ *kube.Page, item []byte) error { return visit(item) })
		return err
	})
}

// uriOf relies on the engine, which refuses names that are not one path segment.
func uriOf(query policy.Query, parameters url.Values) string {
	root, scope := "/apis", ""
	if query.Resource.Group == "" {
		root = "/api"
	}
	if query.Namespace != "" {
		scope = "namespaces"
	}
	r := query.Resource
	target := url.URL{Path: path.Join(root, r.Group, r.Version, scope, query.Namespace, r.Resource, query.Name), RawQuery: parameters.Encode()}
	return target.RequestURI()
}

// Call implements policy.API.
func (l *liveReader) Call(ctx context.Context, method, uri string, body any) (answer any, err error) {
	if method != http.MethodGet && method != http.MethodPost {
		return nil, fmt.Errorf("a policy may send the API server GET and POST, not %.20q", method)
	}
	var data []byte
	if body != nil {
		data, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	l.reads.add(alwaysLive)
	err = throughGate(ctx, l.lists, destinationOfPath(uri), uri, func(ctx context.Context) error {
		reply, err := l.send(ctx, method, uri, data)
		if err != nil {
			return err
		}
		return memlimit.For(ctx, memlimit.Decoded(reply), func() error {
			if err := kjson.UnmarshalCaseSensitivePreserveInts(reply, &answer); err != nil {
				return fmt.Errorf("the answer is not JSON: %w", err)
			}
			return checkSize(sizeOf(answer), l.limit)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s %.200s: %w", method, uri, err)
	}
	return answer, nil
}

func (l *liveReader) send(ctx context.Context, method, uri string, body []byte) ([]byte, error) {
	data, err := l.cluster.Raw(ctx, method, uri, body, maxCallBytes)
	if err != nil {
		return nil, l.failed(err)
	}
	return data, nil
}

func (l *liveReader) failed(err error) error {
	if apierrors.IsNotFound(err) {
		return policy.ErrNotFound
	}
	l.reads.failures.Add(1)
	return err
}
