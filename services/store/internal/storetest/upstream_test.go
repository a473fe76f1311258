package storetest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// world is one API server, one store and one client.
type world struct {
	*rig
	*etcd
	api   *endpoint
	store *store
	conn  *storeclient.Client
}

func newWorld(t tb, q quirks, names ...string) *world {
	w := &world{rig: newRig(t), etcd: newEtcd()}
	for _, name := range names {
		w.set(name, "1")
	}
	w.api = newEndpoint(t, w.etcd, q)
	w.store = w.clusterStore(w.api)
	w.conn = w.client()
	return w
}

// follow subscribes, and waits for all that happens at once.
func (w *world) follow(subscription storeclient.Subscription) *consumer {
	c := w.subscribe(w.conn, subscription)
	synctest.Wait()
	return c
}

func (w *world) wantAsked(want string) {
	w.t.Helper()
	if got := w.api.asked(); got != want {
		w.t.Fatalf("the API server was asked %q, want %q", got, want)
	}
}

func configMaps(names ...string) storeclient.Subscription {
	return storeclient.Subscription{Version: "v1", Resource: "configmaps", Names: names}
}

func widgets() storeclient.Subscription {
	return storeclient.Subscription{Group: "example.io", Version: "v1", Resource: "widgets"}
}

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestEveryWayOfListing(t *testing.T) {
	for name, test := range map[string]struct {
		quirks quirks
		asked  string
	}{
		"streaming":               {quirks{}, "stream"},
		"streaming refused":       {quirks{streaming: "reject", pageSize: 2}, "stream list continue watch"},
		"streaming fails":         {quirks{streaming: "error-event"}, "stream list watch"},
		"no end bookmark":         {quirks{streaming: "no-bookmark"}, "stream list watch"},
		"limit ignored":           {quirks{streaming: "reject", pageSize: -1}, "stream list watch"},
		"continue token expires":  {quirks{streaming: "reject", pageSize: 1, expireContinue: true}, "stream list continue unlimited-list watch"},
		"opaque versions":         {quirks{opaqueVersions: true}, "stream"},
		"deletion has no version": {quirks{staleDeletes: true}, "stream"},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, test.quirks, "x", "y", "z")
			c := w.follow(configMaps())
			pass(6 * time.Second)
			c.want(storeclient.Ready, "a/x", "a/y", "a/z")
			w.wantAsked(test.asked)
			c.take()

			w.set("x", "2")
			w.remove("a/y")
			synctest.Wait()
			if got := c.changes(); got != "+a/x -a/y" {
				t.Errorf("changes = %q", got)
			}
			w.follow(configMaps("z")).want(storeclient.Ready, "a/z")
		})
	}
}

func TestStreamingIsGivenUpOnlyWhereItCannotWork(t *testing.T) {
	for streaming, want := range map[string]string{"busy": "stream list watch", "reject": "list watch", "no-bookmark": "list watch"} {
		bubble(t, streaming, func(t *testing.T) {
			w := newWorld(t, quirks{streaming: streaming}, "x")
			w.follow(configMaps())
			pass(time.Minute)
			w.wantAsked("stream list watch")
			w.api.behave(func(q *quirks) { q.down = true })
			w.api.cut()
			synctest.Wait()
			w.api.behave(func(q *quirks) { q.down = false })
			pass(time.Second)
			w.wantAsked(want)
		})
	}
}

func TestPartialListIsNotServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{streaming: "no-bookmark"}, "x", "y")
		c := w.follow(configMaps())
		c.want(storeclient.Syncing)
		w.remove("a/y") // The change shows that no bookmark is coming.
		synctest.Wait()
		c.want(storeclient.Ready, "a/x")
	})
}

func TestEmptySetIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newWorld(t, quirks{}).follow(configMaps())
		check(t, c.WaitSynced(t.Context()))
		c.want(storeclient.Ready)
		if updates, _ := c.take(); !updates[len(updates)-1].Reset {
			t.Errorf("the first snapshot is not a reset: %+v", updates)
		}
	})
}

func TestWatchResumesOrListsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x", "y", "z")
		c := w.follow(configMaps())
		pass(time.Minute)
		w.wantAsked("stream")
		c.take()

		w.api.behave(func(q *quirks) { q.watchLag = time.Second })
		w.api.endWatches()
		synctest.Wait()
		w.wantAsked("watch")
		if updates, _ := c.take(); len(updates) > 0 {
			t.Errorf("a routine reopening was reported: %+v", updates)
		}

		w.remove("a/x")
		w.set("y", "2")
		w.compact()
		pass(2 * time.Second)
		w.wantAsked("stream")
		c.want(storeclient.Ready, "a/y", "a/z")
		if got := c.changes(); got != "+a/y -a/x" {
			t.Errorf("changes after a 410 = %q", got)
		}
	})
}

func TestSilentWatchIsReopened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		w.api.swallow()
		w.set("y", "1")
		pass(2 * time.Minute)
		c.want(storeclient.Ready, "a/x", "a/y")
	})
}

func TestFailuresAreDistinctAndHeal(t *testing.T) {
	const canary = "canary"
	for name, test := range map[string]struct {
		quirks  quirks
		state   storeclient.State
		message string
	}{
		"403":              {quirks{status: http.StatusForbidden}, storeclient.Forbidden, "the API server answered 403: refused"},
		"503":              {quirks{status: http.StatusServiceUnavailable}, storeclient.Unavailable, "503"},
		"404 from a proxy": {quirks{status: http.StatusNotFound}, storeclient.Unavailable, "404"},
		"down":             {quirks{down: true}, storeclient.Unavailable, "502: Bad Gateway"},
		"not a list":       {quirks{streaming: "reject", listBody: `{}`}, storeclient.Unavailable, "malformed JSON"},
		"cut short":        {quirks{streaming: "reject", listBody: `{"items":[{"metadata":{"name":"q"}}`}, storeclient.Unavailable, "response ended"},
		"malformed item":   {quirks{streaming: "reject", listBody: `{"items":[{"metadata":{"name":{"` + canary + `":1}}}]}`}, storeclient.Unavailable, "malformed JSON"},
	} {
		bubble(t, name, func(t *testing.T) {
			w := newWorld(t, test.quirks, "x")
			c := w.follow(configMaps())
			pass(time.Minute)
			c.want(test.state)
			c.wantMessage(test.message)
			if c.Status().Synced || strings.Contains(w.logs.String(), canary) {
				t.Errorf("status %+v, log:\n%s", c.Status(), &w.logs)
			}
			if requests := len(strings.Fields(w.api.asked())); requests > 60 {
				t.Errorf("%d requests in a minute: no back-off", requests)
			}
			w.api.behave(func(q *quirks) { *q = quirks{} })
			pass(6 * time.Second)
			c.want(storeclient.Ready, "a/x")
		})
	}
}

func TestOutageKeepsTheLastSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		w.api.behave(func(q *quirks) { q.down = true })
		w.api.cut()
		pass(time.Minute)
		c.want(storeclient.Unavailable, "a/x")
		if age := c.Status().Age(); age < time.Minute || age > 65*time.Second {
			t.Errorf("age = %v", age)
		}
		w.follow(configMaps()).want(storeclient.Unavailable, "a/x")
	})
}

func TestQuietWatchIsFreshOnlyWhileTheServerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		c := w.follow(configMaps())
		pass(time.Minute)
		c.want(storeclient.Ready, "a/x")
		w.api.behave(func(q *quirks) { q.mute = true })
		pass(10*time.Second + time.Millisecond)
		if _, found, fresh := c.Get(storeclient.Key{Namespace: "a", Name: "x"}); !found || fresh {
			t.Errorf("found %v, fresh %v", found, fresh)
		}
		pass(2 * time.Second)
		c.want(storeclient.Unavailable, "a/x")
		w.api.behave(func(q *quirks) { q.mute = false })
		pass(8 * time.Second)
		c.want(storeclient.Ready, "a/x")
	})
}

func TestResourceComesAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		var mu sync.Mutex
		var seen []string
		w.conn.WatchDiscovery(context.Background(), func(d storeclient.Discovery) {
			mu.Lock()
			defer mu.Unlock()
			known := slices.ContainsFunc(d.Resources, func(r storeclient.APIResource) bool { return r.Kind == "Widget" })
			seen = append(seen, fmt.Sprint(known, d.Failed))
		})
		c := w.follow(widgets())
		c.want(storeclient.Absent)
		become := func(widgets string, wait time.Duration) {
			w.api.behave(func(q *quirks) { q.widgets = widgets })
			w.api.endWatches()
			pass(wait)
		}
		become("Current", time.Second)
		c.want(storeclient.Ready, "a/x")

		become("Stale", 10*time.Second)
		c.want(storeclient.Unavailable, "a/x")
		w.store.restart() // It forgets the dead API's resources, and the client must not.
		pass(10 * time.Second)
		c.want(storeclient.Unavailable, "a/x")
		c.wantMessage("the aggregated API example.io/v1 does not answer")
		w.follow(configMaps()).want(storeclient.Ready, "a/x")

		become("", 6*time.Second)
		c.want(storeclient.Absent)
		mu.Lock()
		defer mu.Unlock()
		if want := []string{"false []", "true []", "true [example.io/v1]", "false []"}; !slices.Equal(seen, want) {
			t.Errorf("discoveries = %q, want %q", seen, want)
		}
	})
}

func TestInvalidSubscriptions(t *testing.T) {
	for message, subscription := range map[string]storeclient.Subscription{
		`resource "configmaps/x"`:               {Version: "v1", Resource: "configmaps/x"},
		`version ""`:                            {Resource: "configmaps"},
		`namespace ".."`:                        {Version: "v1", Resource: "configmaps", Namespace: ".."},
		"label selector":                        {Version: "v1", Resource: "configmaps", LabelSelector: "a in ("},
		"names: one is empty":                   {Version: "v1", Resource: "configmaps", Names: []string{""}},
		"names: 10001 are given":                {Version: "v1", Resource: "configmaps", Names: make([]string, 10_001)},
		"cannot be combined with metadata only": {Version: "v1", Resource: "configmaps", MetadataOnly: true, Fields: [][]string{{"data"}}},
		"more than 64 keys":                     {Version: "v1", Resource: "configmaps", Fields: [][]string{make([]string, 65)}},
		"the resource is cluster-scoped":        {Version: "v1", Resource: "nodes", Namespace: "a"},
		"cannot be listed and watched":          {Version: "v1", Resource: "bindings"},
	} {
		bubble(t, message, func(t *testing.T) {
			w := newWorld(t, quirks{})
			c := w.follow(subscription)
			c.want(storeclient.Invalid)
			c.wantMessage(message)
			w.wantAsked("")
		})
	}
}
