package storetest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// inBulk is a bulk subscription to one namespace. The objects of these tests are in "a".
func inBulk(namespace string) storeclient.Subscription {
	return storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: namespace, Bulk: true}
}

// followEmpty makes bulk subscriptions that each need a watch of their own, and have no objects.
func (w *world) followEmpty(count int) (consumers []*consumer) {
	for i := range count {
		consumers = append(consumers, w.subscribe(w.conn, inBulk(fmt.Sprint("empty", i))))
	}
	synctest.Wait()
	return consumers
}

func wantAll(consumers []*consumer, state storeclient.State) {
	for _, c := range consumers {
		c.want(state)
	}
}

// requests counts the lists, watches and access reviews since the last call.
func (w *world) requests() int {
	return len(strings.Fields(w.api.asked())) + int(w.api.reviews.Swap(0))
}

func (w *world) wantAtMost(limit int, during time.Duration) {
	w.t.Helper()
	w.requests()
	pass(during)
	if got := w.requests(); got > limit {
		w.t.Fatalf("%d requests in %v, want at most %d", got, during, limit)
	}
}

func TestBulkSubscriptionsAreSilentAndStayFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{noBookmarks: true})
		empty, c := w.followEmpty(50), w.follow(inBulk("a"))
		w.wantAtMost(13, 5*time.Minute)
		wantAll(empty, storeclient.Ready)
		w.store.wantMetric("subscriptions", 51)

		w.set("x", "1")
		synctest.Wait()
		c.want(storeclient.Ready, "a/x")

		w.api.behave(func(q *quirks) { q.mute = true })
		pass(15 * time.Second)
		wantAll(empty, storeclient.Unavailable)
		w.api.behave(func(q *quirks) { q.mute = false })
		pass(10 * time.Second)
		wantAll(empty, storeclient.Ready)

		for _, c := range empty {
			c.Close()
		}
		pass(4 * time.Second)
		w.store.wantMetric("subscriptions", 1)
		w.store.wantMetric("watches", 1)
	})
}

func TestARestartIsPacedAndWhatMattersGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		empty := w.followEmpty(400)
		occupied, policies := w.follow(inBulk("a")), w.follow(configMaps())
		policies.want(storeclient.Ready, "a/x")
		// One that waits in the queue is needed promptly after all.
		w.follow(storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: "empty399"}).want(storeclient.Ready)
		pass(5 * time.Second)
		wantAll(empty, storeclient.Ready)

		w.store.restart()
		w.wantAtMost(210, time.Second)
		policies.want(storeclient.Ready, "a/x")
		occupied.want(storeclient.Ready, "a/x")
		empty[398].want(storeclient.Syncing)
		pass(4 * time.Second)
		wantAll(empty, storeclient.Ready)

		w.api.endWatches()
		w.wantAtMost(210, time.Second)
		pass(4 * time.Second)
		wantAll(empty, storeclient.Ready)
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		bubble(t, fmt.Sprint(code), func(t *testing.T) {
			w := newWorld(t, quirks{status: code, retryAfter: "20"}, "x")
			c := w.follow(configMaps())
			w.api.behave(func(q *quirks) { q.status = 0 })
			pass(19 * time.Second)
			w.wantAsked("stream")
			pass(2 * time.Second)
			w.wantAsked("stream")
			c.want(storeclient.Ready, "a/x")

			// Also when a watch is reopened, and for the list of a late subscriber.
			w.api.behave(func(q *quirks) { q.status = code })
			late := w.follow(configMaps("x"))
			w.api.endWatches()
			pass(19 * time.Second)
			w.wantAsked("list:x")
			w.api.behave(func(q *quirks) { q.status = 0 })
			pass(2 * time.Second)
			late.want(storeclient.Ready, "a/x")
		})
	}
}

func TestAStreamingListThatAlwaysTimesOutGivesWayToAPagedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{streaming: "lagging"}, "x")
		c := w.follow(configMaps())
		w.wantAsked("stream")
		pass(2 * time.Second)
		w.wantAsked("list watch")
		c.want(storeclient.Ready, "a/x")
	})
}

func TestAnOverloadedServerPausesAllBulkWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{status: http.StatusTooManyRequests, retryAfter: "20"})
		empty := w.followEmpty(50)
		pass(19 * time.Second)
		if got := w.requests(); got > 17 {
			t.Errorf("%d requests were sent", got)
		}
		w.api.behave(func(q *quirks) { q.status = 0 })
		pass(3 * time.Second)
		wantAll(empty, storeclient.Ready)
	})
}

func TestManyRefusalsAreRetriedSlowlyAndHeal(t *testing.T) {
	for name, refusing := range map[string]quirks{"of the service": {denied: []string{"*", "configmaps"}}, "of the store": {status: http.StatusForbidden}} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, refusing)
			empty := w.followEmpty(40)
			pass(3 * time.Minute)
			wantAll(empty, storeclient.Forbidden)
			w.wantAtMost(130, 2*time.Minute)
			w.api.behave(func(q *quirks) { q.denied, q.status = q.denied[:min(1, len(q.denied))], 0 })
			pass(85 * time.Second)
			wantAll(empty, storeclient.Ready)
		})
	}
}

func TestARevokedRightEndsBulkSubscriptions(t *testing.T) {
	for name, test := range map[string]struct{ before, after []string }{
		"all resources":       {nil, []string{"*", "configmaps"}},
		"one resource":        {[]string{"*"}, []string{"*", "configmaps"}},
		"an exception to all": {nil, []string{"configmaps"}},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, quirks{denied: test.before}, "x")
			empty, c := w.followEmpty(30), w.follow(inBulk("a"))
			c.want(storeclient.Ready, "a/x")
			w.api.behave(func(q *quirks) { q.denied = test.after })
			pass(30 * time.Second)
			w.set("y", "1")
			synctest.Wait()
			c.want(storeclient.Forbidden, "a/x")
			if len(test.after) == 2 {
				pass(time.Minute)
				wantAll(empty, storeclient.Forbidden)
			}
			w.follow(inBulk("")).want(storeclient.Forbidden)
		})
	}
}

func TestAChangeThatWaitsForAReviewIsNotVouchedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{})
		c, other := w.follow(inBulk("a")), w.follow(inBulk("b"))
		pass(time.Second)
		answer := make(chan struct{})
		w.api.behave(func(q *quirks) { q.allowed = func(_, _, _ string) bool { <-answer; return true } })
		changed := time.Now()
		w.set("x", "1")
		pass(4 * time.Second)
		if c.Status().Confirmed.After(changed) || !other.Status().Confirmed.After(changed) {
			t.Errorf("got %+v and %+v", c.Status(), other.Status())
		}
		close(answer)
		synctest.Wait()
		c.want(storeclient.Ready, "a/x")
	})
}

func TestBulkSubscriptionsHaveTheirOwnLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		w.limits.Streams = 3 // the stream, and two subscriptions
		w.store.restart()
		small := inBulk("a")
		small.ByteBudget = 10
		invalid, over, first, second := w.follow(inBulk("..")), w.follow(small), w.follow(inBulk("b")), w.follow(inBulk("c"))
		pass(time.Second)
		invalid.want(storeclient.Invalid)
		over.want(storeclient.OverBudget)
		first.want(storeclient.Ready)
		second.wantMessage("limit of 3 open streams")

		first.Close()
		w.remove("a/x")
		pass(35 * time.Second)
		over.want(storeclient.Ready)
		second.want(storeclient.Ready)
	})
}

func TestChangesOnlySaysWhenThereIsNothingToList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{})
		subscription := inBulk("a")
		subscription.ChangesOnly = true
		isEmpty := func(c *consumer) bool {
			updates, _ := c.take()
			last := updates[len(updates)-1]
			if !last.Reset {
				t.Fatalf("the updates are %+v", updates)
			}
			return last.Empty
		}
		c := w.follow(subscription)
		atFirst := isEmpty(c)
		w.set("x", "1")
		synctest.Wait()
		afterEvent := isEmpty(w.follow(subscription))
		w.store.restart()
		pass(time.Second)
		if afterList := isEmpty(c); !atFirst || afterEvent || afterList {
			t.Errorf("empty at first: %v, after an event: %v, after a list: %v", atFirst, afterEvent, afterList)
		}
	})
}

func TestBulkSubscriptionsFailOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		api := newEndpoint(t, db, quirks{})
		r.clusterStore(api)
		r.clusterStore(newEndpoint(t, db, quirks{}))
		c := r.subscribe(r.client(), inBulk("a"))
		synctest.Wait()
		api.behave(func(q *quirks) { q.down = true })
		api.cut()
		db.set("x", "1")
		pass(7 * time.Second)
		c.want(storeclient.Ready, "a/x")
	})
}

func TestBulkSubscriptionsFollowAStoreThroughItsUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		var isUpgraded atomic.Bool
		var ownStreams atomic.Int32
		w.dialOptions = []grpc.DialOption{grpc.WithStreamInterceptor(
			func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				if strings.HasSuffix(method, "/Subscribe") {
					ownStreams.Add(1)
				} else if !isUpgraded.Load() {
					method += "IsUnknown"
				}
				return open(ctx, desc, conn, method, options...)
			})}
		w.conn = w.client()
		c, closed := w.follow(inBulk("a")), w.follow(inBulk("b"))
		pass(time.Minute)
		c.want(storeclient.Ready, "a/x")
		closed.Close()

		isUpgraded.Store(true)
		w.store.restart()
		w.set("y", "1")
		pass(time.Minute)
		c.want(storeclient.Ready, "a/x", "a/y")
		w.store.wantMetric("subscriptions", 1)
		if got := ownStreams.Load(); got != 2 {
			t.Errorf("%d streams were opened apart", got)
		}
	})
}
