package generate

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// traffic counts the service's requests outside its own namespace, and makes them take time.
type traffic struct {
	reported atomic.Int32

	mu sync.Mutex // guards the rest
	// latency passes half before a request takes effect and half after, so a watch shows a write before its answer does.
	latency time.Duration
	// unlisted is a resource that the service may not list.
	unlisted string
	counts   counts
	open     int
}

type counts struct {
	all, gets, writes, conflicts int
	// mostAtOnce is the most requests that were open at one time.
	mostAtOnce int
}

// measure sets the latency, and returns the counts since the last call.
func (t *traffic) measure(latency time.Duration) counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	was := t.counts
	t.latency, t.counts = latency, counts{}
	return was
}

func (t *traffic) request(verb string, ref kube.Ref) (answer func()) {
	if ref.Namespace == ownNamespace {
		return func() {}
	}
	t.mu.Lock()
	t.open++
	t.counts.all, t.counts.mostAtOnce = t.counts.all+1, max(t.counts.mostAtOnce, t.open)
	switch verb {
	case "get":
		t.counts.gets++
	case "write":
		t.counts.writes++
	}
	half := t.latency / 2
	t.mu.Unlock()
	time.Sleep(half)
	return func() {
		time.Sleep(half)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.open--
	}
}

type slowCluster struct {
	*fakeCluster
	traffic *traffic
}

func (c slowCluster) Get(ctx context.Context, ref kube.Ref, into any) error {
	defer c.traffic.request("get", ref)()
	return c.fakeCluster.Get(ctx, ref, into)
}

func (c slowCluster) Create(ctx context.Context, ref kube.Ref, object, into any) error {
	defer c.traffic.request("write", ref)()
	return c.fakeCluster.Create(ctx, ref, object, into)
}

func (c slowCluster) Update(ctx context.Context, ref kube.Ref, object, into any) error {
	defer c.traffic.request("write", ref)()
	err := c.fakeCluster.Update(ctx, ref, object, into)
	if err != nil {
		c.traffic.mu.Lock()
		defer c.traffic.mu.Unlock()
		c.traffic.counts.conflicts++
	}
	return err
}

func (c slowCluster) Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error {
	defer c.traffic.request("write", ref)()
	return c.fakeCluster.Delete(ctx, ref, options)
}

func (c slowCluster) Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func([]byte) error) error {
	c.traffic.request("list", ref)()
	c.traffic.mu.Lock()
	isRefused := c.traffic.unlisted == ref.Resource.Resource
	c.traffic.mu.Unlock()
	if isRefused {
		return errors.New("forbidden")
	}
	return c.fakeCluster.Scan(ctx, ref, options, metadataOnly, each)
}
