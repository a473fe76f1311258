package storetest

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestChangesOnlyKeepsNothingAndAdmitsEveryGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x", "y")
		subscription := configMaps()
		subscription.ChangesOnly = true
		c := w.follow(subscription)
		want := func(after string, gap bool, keys ...string) {
			t.Helper()
			synctest.Wait()
			updates, decoded := c.take()
			var got []string
			for _, update := range updates {
				for _, item := range update.Changed {
					got = append(got, item.String())
				}
			}
			slices.Sort(got)
			reset := slices.ContainsFunc(updates, func(u storeclient.Update[storeclient.Object]) bool { return u.Reset })
			if status := c.Status(); reset != gap || fmt.Sprint(got) != fmt.Sprint(keys) || decoded > 0 || status.Objects > 0 || !status.Fresh() {
				t.Errorf("after %s: gap %t, keys %v, %d decoded, %+v; want gap %t and keys %v", after, reset, got, decoded, status, gap, keys)
			}
			w.store.wantMetric("plimsoll_store_bytes", 0)
		}
		want("subscribing", true)

		w.set("x", "2")
		w.set("z", "1")
		w.remove("a/y")
		want("three changes", false, "a/x", "a/y", "a/z")

		pass(time.Minute)
		w.api.behave(func(q *quirks) { q.watchLag = time.Second })
		w.api.endWatches()
		want("a routine reopening", false)

		w.set("x", "3")
		w.compact()
		pass(2 * time.Second)
		want("a new list", true)

		w.store.restart()
		pass(5 * time.Second)
		want("a restart", true)
	})
}

func TestAnUnkeptViewHandsEverythingOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x", "y")
		subscription := configMaps()
		subscription.Unkept = true
		c := w.follow(subscription)
		want := func(after, want string) {
			t.Helper()
			synctest.Wait()
			updates, _ := c.take()
			var got []string
			for _, update := range updates {
				if update.Reset {
					got = append(got, "!")
				}
				for _, item := range update.Changed {
					got = append(got, "+"+item.Value.Name)
				}
				for _, key := range update.Deleted {
					got = append(got, "-"+key.Name)
				}
			}
			slices.Sort(got)
			if status := c.Status(); fmt.Sprint(got) != want || status.Objects > 0 || status.Revision == 0 || !status.Fresh() {
				t.Errorf("after %s: got %v, %+v; want %s", after, got, status, want)
			}
		}
		want("subscribing", "[! +x +y]")

		w.set("z", "1")
		w.remove("a/y")
		want("two changes", "[+z -y]")

		w.store.restart()
		pass(5 * time.Second)
		want("a restart", "[! +x +z]")
	})
}
