package storetest

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestAFullStoreShedsLookupsFirstAndThenTheLargest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		r.limits.Feed.TotalBytes = 200_000 // An object holds its value twice.
		w := &world{rig: r, etcd: db}
		r.clusterStore(newEndpoint(t, db, quirks{}))
		client := r.client()
		follow := func(name string, size int, budget uint64) *consumer {
			w.set(name, strings.Repeat("x", size))
			subscription := configMaps()
			subscription.Names, subscription.ByteBudget = []string{name}, budget
			c := r.subscribe(client, subscription)
			synctest.Wait()
			return c
		}
		needed, lookup, small := follow("needed", 50_000, 0), follow("lookup", 30_000, 1<<20), follow("small", 10_000, 1<<20)
		lookup.want(storeclient.Ready, "a/lookup")

		late := follow("late", 20_000, 0)
		lookup.want(storeclient.OverBudget)
		lookup.wantMessage("200000 bytes of the store's --max-total-bytes")
		needed.want(storeclient.Ready, "a/needed")
		small.want(storeclient.Ready, "a/small")

		w.set("late", strings.Repeat("x", 60_000))
		synctest.Wait()
		small.want(storeclient.OverBudget)
		late.want(storeclient.OverBudget)
		needed.want(storeclient.Ready, "a/needed")

		// All three fit only if every freed and deleted byte has left the total.
		w.remove("a/needed")
		w.set("late", strings.Repeat("x", 55_000))
		pass(time.Minute)
		lookup.want(storeclient.Ready, "a/lookup")
		small.want(storeclient.Ready, "a/small")
		late.want(storeclient.Ready, "a/late")
	})
}

func TestASubscriptionThatNeverFitsSeldomDisplacesALookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		r.limits.Feed.TotalBytes = 200_000
		r.clusterStore(newEndpoint(t, db, quirks{}))
		db.set("small", "x")
		db.set("large", strings.Repeat("x", 150_000))
		client, small, large := r.client(), configMaps(), configMaps()
		small.Names, small.ByteBudget, large.Names = []string{"small"}, 1<<20, []string{"large"}
		lookup := storeclient.Subscribe(t.Context(), client, small, storeclient.Handler[int]{Decode: func(storeclient.Object) int { return 0 }})
		synctest.Wait()
		r.subscribe(client, large)
		const samples = 360
		fresh := 0
		for range samples {
			pass(10 * time.Second)
			if lookup.Status().Fresh() {
				fresh++
			}
		}
		if fresh < samples*85/100 {
			t.Errorf("the lookup was fresh in %d of %d samples", fresh, samples)
		}
	})
}
