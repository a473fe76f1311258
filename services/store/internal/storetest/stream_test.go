package storetest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestProjections(t *testing.T) {
	const (
		head     = `"metadata":{"name":"x","namespace":"a"`
		metadata = head + `,"resourceVersion":"11","labels":{"colour":""}`
	)
	for name, test := range map[string]struct {
		subscription storeclient.Subscription
		want         string
	}{
		"whole": {configMaps(), `"ConfigMap",` + metadata + `,"annotations":{"copy":"1"}},"data":{"value":"1"}}`},
		"metadata": {
			storeclient.Subscription{Version: "v1", Resource: "configmaps", MetadataOnly: true},
			`"ConfigMap",` + metadata + `,"annotations":{"copy":"1"}}}`,
		},
		"fields": {
			storeclient.Subscription{Version: "v1", Resource: "configmaps", Fields: [][]string{{"data"}, {"metadata", "managedFields"}}},
			`"ConfigMap",` + head + `},"data":{"value":"1"}}`,
		},
		"whole secret": {storeclient.Subscription{Version: "v1", Resource: "secrets"}, `"Secret",` + metadata + `}}`},
		"secret's fields": {
			storeclient.Subscription{Version: "v1", Resource: "secrets", Fields: [][]string{{"data"}, {"metadata", "annotations", "copy"}}},
			`"Secret",` + head + `}}`,
		},
	} {
		bubble(t, name, func(t *testing.T) {
			got := newWorld(t, quirks{}, "x").follow(test.subscription).content()["a/x"]
			if want := `{"apiVersion":"v1","kind":` + test.want; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestUnchangedContentIsNeitherDecodedNorReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x", "y", "z")
		subscription := configMaps()
		subscription.Fields = [][]string{{"data"}}
		c := w.follow(subscription)
		c.take()
		w.put(item{namespace: "a", name: "x", value: "1", colour: "red"})
		synctest.Wait()

		w.store.stop()
		w.remove("a/y")
		w.api.behave(func(q *quirks) { q.streaming, q.listDelay = "reject", 3*time.Second })
		pass(time.Second)
		c.want(storeclient.Disconnected, "a/x", "a/y", "a/z")
		w.store.start()
		pass(2 * time.Second)
		c.want(storeclient.Syncing, "a/x", "a/y", "a/z")
		pass(3 * time.Second)
		c.want(storeclient.Ready, "a/x", "a/z")
		if decoded, got := c.decoded, c.changes(); decoded != 0 || got != "-a/y" {
			t.Errorf("decoded %d, changes %q", decoded, got)
		}
	})
}

func TestWatchIsSharedAndEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{listDelay: 10 * time.Millisecond}, "unwanted")
		var consumers []*consumer
		for i := range 1000 {
			w.set(fmt.Sprint("n", i), "1")
		}
		for i := range 1000 {
			subscription := configMaps(fmt.Sprint("n", i))
			subscription.Reason = fmt.Sprint("policy ", i)
			consumers = append(consumers, w.subscribe(w.conn, subscription))
		}
		pass(time.Second)
		size := 0
		for i, c := range consumers {
			c.want(storeclient.Ready, fmt.Sprint("a/n", i))
			size += int(c.Status().Bytes)
		}
		if asked := w.api.asked(); w.api.openWatches() != 1 || len(strings.Fields(asked)) > 20 {
			t.Errorf("%d watches, after %s", w.api.openWatches(), asked)
		}
		w.store.wantMetric("bytes", float64(size))
		w.store.wantMetric("subscriptions", 1000)
		if sum, series := w.store.metric("subscription_objects"); sum != 1000 || series != 101 {
			t.Errorf("%v objects in %d series", sum, series)
		}

		for _, c := range consumers {
			c.Close()
		}
		pass(4 * time.Second)
		if _, series := w.store.metric("subscription_bytes"); w.api.openWatches() != 0 || series != 0 {
			t.Errorf("%d watches and %d series are left", w.api.openWatches(), series)
		}
		w.store.wantMetric("bytes", 0)
		w.store.wantMetric("subscriptions", 0)
	})
}

func TestLateSubscriberDisturbsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{listDelay: time.Second}, "x", "y", "z")
		first := w.follow(configMaps())
		late := w.follow(configMaps("x", "y", "new"))
		w.remove("a/x")
		w.set("y", "2")
		w.set("new", "1")
		synctest.Wait()
		first.want(storeclient.Ready, "a/new", "a/y", "a/z")
		late.want(storeclient.Syncing)

		pass(time.Second) // The list that arrives now is from before those changes.
		late.want(storeclient.Ready, "a/new", "a/y")
		if got, want := late.content()["a/y"], first.content()["a/y"]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		w.wantAsked("stream list")
	})
}

func TestWatchThatLagsBehindAListRevivesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{watchLag: time.Second}, "x")
		w.follow(configMaps())
		w.set("brief", "1")
		w.remove("a/brief")
		subscription := configMaps("x", "brief")
		subscription.ByteBudget = 300 // One object fits, so a second shows however briefly it is there.
		late := w.follow(subscription)
		pass(2 * time.Second)
		late.want(storeclient.Ready, "a/x")
	})
}

func TestBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		subscription := configMaps()
		subscription.ByteBudget = 1000
		c, roomy := w.follow(subscription), w.follow(configMaps())
		c.want(storeclient.Ready, "a/x")
		c.take()

		w.set("big", strings.Repeat("b", 1000))
		synctest.Wait()
		c.want(storeclient.OverBudget)
		c.wantMessage("budget of 1000 bytes")
		roomy.want(storeclient.Ready, "a/big", "a/x")
		w.store.wantMetric("bytes", float64(roomy.Status().Bytes))

		roomy.Close()
		pass(time.Minute)
		if updates, _ := c.take(); len(updates) != 1 || updates[0].Status.Synced || len(updates[0].Deleted) > 0 {
			t.Errorf("want one update, unsynced and without deletions: %+v", updates)
		}
		w.store.wantMetric("watches", 0)

		w.remove("a/big")
		w.remove("a/x")
		w.set("y", "1")
		pass(time.Minute)
		c.want(storeclient.Ready, "a/y")
	})
}

func TestAccessIsCheckedAndRechecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{allowed: func(user, namespace, name string) bool {
			return user == "system:serviceaccount:plimsoll:plimsoll-admission" && (namespace == "own" || name == "x")
		}}, "x", "y")
		all, both := w.follow(configMaps()), w.follow(configMaps("x", "y"))
		all.want(storeclient.Forbidden)
		all.wantMessage("system:serviceaccount:plimsoll:plimsoll-admission may not list configmaps across the cluster")
		both.want(storeclient.Forbidden)
		w.wantAsked("")
		w.follow(configMaps("x")).want(storeclient.Ready, "a/x")
		w.follow(storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: "own"}).want(storeclient.Ready)
		w.follow(storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: "a"}).want(storeclient.Forbidden)

		w.api.behave(func(q *quirks) { q.allowed = nil })
		pass(3 * time.Second)
		all.want(storeclient.Ready, "a/x", "a/y")

		w.api.behave(func(q *quirks) { q.allowed = func(_, _, _ string) bool { return false } })
		pass(30 * time.Second)
		w.set("z", "1")
		synctest.Wait()
		all.want(storeclient.Forbidden, "a/x", "a/y")
	})
}

func TestStreamLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.limits.Streams = 1
		r.clusterStore(newEndpoint(t, newEtcd(), quirks{}))
		client := r.client()
		first := r.subscribe(client, configMaps())
		synctest.Wait()
		second := r.subscribe(client, configMaps())
		synctest.Wait()
		second.wantMessage("admission has reached the limit of 1 open streams")
		first.Close()
		pass(5 * time.Second)
		second.want(storeclient.Ready)
	})
}

func TestFiftyReconnectsAndAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.limits.Feed.DirtyKeys = 100
		db := newEtcd()
		write := func(value string) {
			for i := range 300 {
				db.set(fmt.Sprint("n", i), strings.Repeat(value, 1000))
			}
		}
		write("1")
		api := newEndpoint(t, db, quirks{})
		store := r.clusterStore(api)
		var consumers []*consumer
		for range 51 {
			consumers = append(consumers, r.subscribe(r.client(), configMaps()))
		}
		synctest.Wait()
		stalled, others := consumers[0], consumers[1:]
		stalled.stall()
		write("2")
		store.cut()
		pass(time.Second)
		write("3")
		synctest.Wait() // No time passes, so nobody has waited for the stalled reader.

		want := others[0].content()
		for _, c := range others {
			if got := c.content(); !c.Status().Fresh() || len(got) != 300 || !maps.Equal(got, want) || !strings.Contains(got["a/n299"], "333") {
				t.Fatalf("a reader lags: %+v", c.Status())
			}
		}
		if asked := api.asked(); asked != "stream" {
			t.Errorf("the API server was asked %q", asked)
		}
		store.wantMetric("bytes", float64(others[0].Status().Bytes))

		pass(time.Minute)
		stalled.resume()
		pass(time.Second)
		if !stalled.Status().Fresh() || !maps.Equal(stalled.content(), want) {
			t.Errorf("the stalled reader did not converge: %+v", stalled.Status())
		}
	})
}

func TestStalledReaderSkipsToTheLatest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		c.stall()
		for i := range 200 {
			w.set("x", fmt.Sprint(i, strings.Repeat(".", 10_000)))
			pass(100 * time.Millisecond)
		}
		c.take()
		c.resume()
		synctest.Wait()
		updates, decoded := c.take()
		if decoded > 50 || !strings.Contains(c.content()["a/x"], `"199.`) {
			t.Errorf("decoded %d versions", decoded)
		}
		if updates[1].Status.Fresh() {
			t.Error("a message that waited for 20 s counts as fresh")
		}
	})
}

func TestDeadStoreIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		w.store.swallow()
		w.set("y", "1")
		pass(8 * time.Second)
		c.want(storeclient.Disconnected, "a/x")
		c.wantMessage("the store has gone silent")
		pass(10 * time.Second)
		c.want(storeclient.Ready, "a/x", "a/y")
	})
}

func TestFailoverNeverGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		db.set("x", "1")
		behind := newEndpoint(t, db, quirks{watchLag: time.Hour})
		r.clusterStore(behind)
		r.subscribe(r.client(), configMaps()) // keeps the lagging store's watch open
		ahead := r.clusterStore(newEndpoint(t, db, quirks{}))
		r.stores[0], r.stores[1] = r.stores[1], r.stores[0]
		c := r.subscribe(r.client(), configMaps())
		synctest.Wait()
		db.set("y", "1")
		synctest.Wait()
		c.take()

		behind.behave(func(q *quirks) { q.status = 503 })
		ahead.stop()
		pass(20 * time.Second)
		if status := c.Status(); status.Fresh() || status.Objects != 2 {
			t.Errorf("status = %+v", status)
		}
		behind.behave(func(q *quirks) { q.status = 0 })
		pass(10 * time.Second)
		c.want(storeclient.Ready, "a/x", "a/y")
		if got := c.changes(); got != "" {
			t.Errorf("changes = %q", got)
		}
	})
}

func TestFailoverFromAStoreThatIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		api := newEndpoint(t, db, quirks{})
		r.clusterStore(api)
		r.clusterStore(newEndpoint(t, db, quirks{}))
		c := r.subscribe(r.client(), configMaps())
		synctest.Wait()
		api.behave(func(q *quirks) { q.down = true })
		api.cut()
		db.set("x", "1")
		pass(6 * time.Second)
		c.want(storeclient.Ready, "a/x")
	})
}

func TestFailoverFromAStoreWhoseListHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		hanging := newEndpoint(t, db, quirks{streaming: "reject", listDelay: time.Hour})
		r.clusterStore(hanging)
		r.clusterStore(newEndpoint(t, db, quirks{}))
		c := r.subscribe(r.client(), configMaps())
		synctest.Wait()
		hanging.behave(func(q *quirks) { q.mute = true })
		pass(16 * time.Second)
		c.want(storeclient.Ready)
	})
}

func TestRestoredEtcdIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		w.store.stop()
		w.restore()
		w.set("y", "1")
		w.store.start()
		pass(time.Second)
		c.want(storeclient.Ready, "a/y")
		if revision := c.Status().Revision; revision != 2 {
			t.Errorf("revision = %d", revision)
		}
	})
}

func TestAWatchIsNotResumedAcrossAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		c.take()
		// The API server vanishes without closing its connections, and the store learns of it once it is back.
		w.api.behave(func(q *quirks) { q.mute = true })
		pass(30 * time.Second)
		w.restore()
		w.set("y", "1")
		w.api.behave(func(q *quirks) { q.mute = false })
		pass(10 * time.Second)
		w.api.endWatches()
		pass(time.Second)
		c.want(storeclient.Ready, "a/y")
		updates, _ := c.take()
		if rewinds := slices.DeleteFunc(updates, func(u storeclient.Update[storeclient.Object]) bool { return !u.Rewound }); len(rewinds) != 1 {
			t.Errorf("%d updates say that the revision went back", len(rewinds))
		}
	})
}

func TestFailoverBehindOneAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, db := newRig(t), newEtcd()
		first, second := newEndpoint(t, db, quirks{widgets: "Stale"}), newEndpoint(t, db, quirks{widgets: "Stale"})
		r.clusterStore(first)
		r.clusterStore(second)
		client := r.clientOfService()
		c, ofDeadAPI := r.subscribe(client, configMaps()), r.subscribe(client, widgets())
		stays := func(state storeclient.State, keys ...string) {
			t.Helper()
			pass(time.Second)
			c.take()
			pass(time.Minute)
			c.want(state, keys...)
			if updates, _ := c.take(); slices.ContainsFunc(updates, func(u storeclient.Update[storeclient.Object]) bool { return u.Status.State != state }) {
				t.Errorf("the subscription was moved for nothing: %+v", updates)
			}
		}
		cutOff := func(api *endpoint) {
			api.behave(func(q *quirks) { q.down = true })
			api.cut()
		}
		stays(storeclient.Ready)
		ofDeadAPI.want(storeclient.Unavailable)

		cutOff(first)
		db.set("x", "1")
		pass(8 * time.Second)
		c.want(storeclient.Ready, "a/x")

		cutOff(second)
		stays(storeclient.Unavailable, "a/x")
	})
}

func TestAnEmptySubscriptionIsCheckedSeldomAndBeforeItsFirstObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{})
		c, staysEmpty := w.follow(configMaps()), w.follow(configMaps("y"))
		w.wantAtMost(5, 5*time.Minute)
		w.api.behave(func(q *quirks) { q.denied = []string{"configmaps"} })
		pass(30 * time.Second)
		w.set("x", "1")
		synctest.Wait()
		c.want(storeclient.Forbidden)
		pass(time.Minute)
		staysEmpty.want(storeclient.Forbidden)
	})
}
