package generate

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// turn is the lock on a session's state. It is a channel so that goroutines get it in the order that they asked.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

// with is for a goroutine that does not have the turn.
func (t turn) with(do func()) {
	t <- struct{}{}
	defer func() { <-t }()
	do()
}

// without lets others work while the goroutine that has the turn waits for something.
func (t turn) without(wait func()) {
	<-t
	defer func() { t <- struct{}{} }()
	wait()
}

// await is without for a wait that can fail.
func (t turn) await(wait func() error) (err error) {
	t.without(func() { err = wait() })
	return err
}

// yieldingCluster gives up the turn for each request, and takes it back for each item of a list.
type yieldingCluster struct {
	cluster Cluster
	turn    turn
}

func (c yieldingCluster) Get(ctx context.Context, ref kube.Ref, into any) error {
	return c.turn.await(func() error { return c.cluster.Get(ctx, ref, into) })
}

func (c yieldingCluster) Create(ctx context.Context, ref kube.Ref, object, into any) error {
	return c.turn.await(func() error { return c.cluster.Create(ctx, ref, object, into) })
}

func (c yieldingCluster) Update(ctx context.Context, ref kube.Ref, object, into any) error {
	return c.turn.await(func() error { return c.cluster.Update(ctx, ref, object, into) })
}

func (c yieldingCluster) Patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch, into any) error {
	return c.turn.await(func() error { return c.cluster.Patch(ctx, ref, kind, patch, into) })
}

func (c yieldingCluster) Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error {
	return c.turn.await(func() error { return c.cluster.Delete(ctx, ref, options) })
}

func (c yieldingCluster) Raw(ctx context.Context, method, uri string, body []byte, maxBytes int64) (reply []byte, err error) {
	c.turn.without(func() { reply, err = c.cluster.Raw(ctx, method, uri, body, maxBytes) })
	return reply, err
}

func (c yieldingCluster) List(ctx context.Context, ref kube.Ref, options metav1.ListOptions, each func([]byte) error) error {
	return c.turn.await(func() error { return c.cluster.List(ctx, ref, options, c.withTurn(each)) })
}

func (c yieldingCluster) Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, metadataOnly bool, each func([]byte) error) error {
	return c.turn.await(func() error { return c.cluster.Scan(ctx, ref, options, metadataOnly, c.withTurn(each)) })
}

func (c yieldingCluster) withTurn(each func([]byte) error) func([]byte) error {
	return func(item []byte) (err error) {
		c.turn.with(func() { err = each(item) })
		return err
	}
}
