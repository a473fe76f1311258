package generate

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// targetLocks holds the objects that jobs are working on, from reading one until it is written. A job has at most one.
type targetLocks map[source]*targetLock

type targetLock struct {
	rule     *rule
	released chan struct{}
}

// lock waits until no other job has the object. The rule is nil for one that has been deleted.
func (c *apiClient) lock(ctx context.Context, r *rule, ref kube.Ref) (unlock func(), err error) {
	target := sourceAt(ref)
	for held := c.targets[target]; held != nil; held = c.targets[target] {
		if r != nil && held.rule == r {
			// Jobs that wait for each other gain nothing by running together, and lose their order.
			r.queue.alone = jobsAfterCollision
		}
		c.turn.without(func() {
			select {
			case <-held.released:
			case <-ctx.Done():
			}
		})
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	own := &targetLock{r, make(chan struct{})}
	c.targets[target] = own
	return func() {
		delete(c.targets, target)
		close(own.released)
	}, nil
}

// lockTarget locks an object to mutate. It returns the version to start from, or nil if that has to be read.
func (a *attempt) lockTarget(ctx context.Context, ref kube.Ref, listed map[string]any) (object map[string]any, unlock func(), err error) {
	unlock, err = a.api.lock(ctx, a.rule, ref)
	if err != nil {
		return nil, nil, err
	}
	object = listed
	if object == nil && ref == a.at && a.job.request == nil {
		object = a.trigger.Object
	}
	if object != nil {
		version := unstructured.Unstructured{Object: object}
		if a.api.own.has(replacedVersion{string(version.GetUID()), revisionOf(&version)}) {
			object = nil
		}
	}
	return object, unlock, nil
}

func revisionOf(object *unstructured.Unstructured) uint64 {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // Zero matches no version.
	return revision
}
