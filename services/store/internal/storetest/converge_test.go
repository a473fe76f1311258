package storetest

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// TestSubscribersConverge runs two stores through random trouble. Every subscriber must end with exactly what the
// API server has, and on the way must never see an object go back to an earlier version.
func TestSubscribersConverge(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		check(t, flag.Set("rapid.seed", "1"))
		check(t, flag.Set("rapid.checks", "50")) // Give a seed to choose the number.
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, converge) })
}

type trial struct {
	*rig
	db            *etcd
	apis          []*endpoint
	conn          *storeclient.Client
	writes        int
	consumers     []*consumer
	subscriptions []storeclient.Subscription
}

func converge(t *rapid.T) {
	tr := &trial{rig: newRig(t), db: newEtcd()}
	tr.limits.Feed.DirtyKeys = rapid.IntRange(1, 8).Draw(t, "dirty keys")
	tr.limits.Feed.ChunkBytes = rapid.IntRange(1, 1000).Draw(t, "chunk bytes")
	for range 2 {
		tr.apis = append(tr.apis, newEndpoint(t, tr.db, quirks{}))
		tr.clusterStore(tr.apis[len(tr.apis)-1])
	}
	tr.conn = tr.client()
	tr.addSubscriber(t)
	for range rapid.IntRange(20, 80).Draw(t, "steps") {
		tr.step(t)
		if rapid.Bool().Draw(t, "settle") {
			synctest.Wait()
		}
	}
	for _, api := range tr.apis {
		api.behave(func(q *quirks) { q.status, q.down = 0, false })
	}
	for _, c := range tr.consumers {
		c.resume()
	}
	pass(45 * time.Second)
	for i, c := range tr.consumers {
		tr.verify(t, c, tr.subscriptions[i])
	}
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func (tr *trial) step(t *rapid.T) {
	which := oneOf(t, "replica", 0, 1)
	api, store := tr.apis[which], tr.stores[which]
	object := item{namespace: oneOf(t, "namespace", "a", "b"), name: oneOf(t, "name", "x", "y", "z")}
	switch oneOf(t, "step", "put", "delete", "wait", "subscribe", "put", "quirks", "cut client", "put", "stall", "resume",
		"compact", "end watches", "cut upstream", "restart", "outage") {
	case "put":
		tr.writes++
		// A large value fills a stalled reader's window, so that the store has to hold back.
		object.value = fmt.Sprintf("%0*d", oneOf(t, "size", 1, 1, 1, 1, 1, 1, 1, 100_000), tr.writes)
		object.colour = oneOf(t, "colour", "red", "blue")
		tr.db.put(object)
	case "delete":
		tr.db.remove(object.key())
	case "wait":
		pass(oneOf(t, "time", 50*time.Millisecond, 400*time.Millisecond, 2*time.Second, 8*time.Second))
	case "subscribe":
		tr.addSubscriber(t)
	case "quirks":
		next := quirks{
			streaming: oneOf(t, "streaming", "", "reject", "no-bookmark"), pageSize: oneOf(t, "page", 0, 1, 2, -1),
			expireContinue: rapid.Bool().Draw(t, "expire"), listDelay: oneOf(t, "delay", 0, 300*time.Millisecond),
			watchLag: oneOf(t, "lag", time.Second, 0), status: oneOf(t, "status", 0, 0, 0, http.StatusTooManyRequests),
		}
		api.behave(func(q *quirks) { *q = next })
	case "cut client":
		store.cut()
	case "stall":
		tr.consumers[rapid.IntRange(0, len(tr.consumers)-1).Draw(t, "consumer")].stall()
	case "resume":
		tr.consumers[rapid.IntRange(0, len(tr.consumers)-1).Draw(t, "consumer")].resume()
	case "compact":
		tr.db.compact()
	case "end watches":
		api.endWatches()
	case "cut upstream":
		api.cut()
	case "restart":
		store.restart()
	case "outage":
		api.behave(func(q *quirks) { q.down = !q.down })
		api.cut()
	}
}

func (tr *trial) addSubscriber(t *rapid.T) {
	subscription := configMaps(oneOf(t, "names", nil, []string{"x"}, []string{"y", "z"})...)
	subscription.Namespace = oneOf(t, "scope", "", "", "a")
	subscription.LabelSelector = oneOf(t, "selector", "", "", "colour=red")
	subscription.Fields = oneOf(t, "fields", nil, [][]string{{"data"}})
	tr.subscriptions = append(tr.subscriptions, subscription)
	tr.consumers = append(tr.consumers, tr.subscribe(tr.conn, subscription))
}

// writeOf returns the number of the write that made an object.
func writeOf(encoded []byte) int {
	var object struct{ Data struct{ Value string } }
	if err := json.Unmarshal(encoded, &object); err != nil {
		panic(err)
	}
	return must(strconv.Atoi(object.Data.Value))
}

func (tr *trial) verify(t *rapid.T, c *consumer, subscription storeclient.Subscription) {
	want, got := map[string]int{}, map[string]int{}
	items, _ := tr.db.list(filter{namespace: subscription.Namespace, selector: must(labels.Parse(subscription.LabelSelector))})
	for _, i := range items {
		if subscription.Names == nil || slices.Contains(subscription.Names, i.name) {
			want[i.key()] = must(strconv.Atoi(i.value))
		}
	}
	for key, encoded := range c.content() {
		got[key] = writeOf([]byte(encoded))
	}
	if diff := cmp.Diff(want, got); diff != "" || !c.Status().Fresh() {
		t.Fatalf("%+v did not converge: %+v\n%s", subscription, c.Status(), diff)
	}

	latest := map[storeclient.Key]int{}
	updates, _ := c.take()
	for _, update := range updates {
		for _, changed := range update.Changed {
			write := writeOf(changed.Value.JSON)
			if write <= latest[changed.Key] {
				t.Fatalf("%+v saw write %d of %s after write %d", subscription, write, changed.Key, latest[changed.Key])
			}
			latest[changed.Key] = write
		}
	}
}
