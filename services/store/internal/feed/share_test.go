package feed

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

// shareRig is a source with one subscriber. It lists whenever it is asked to.
type shareRig struct {
	t          *testing.T
	subscriber *Subscriber
	revision   uint64
	stored     map[string]*Object
	// held says of each object that the subscriber has whether it is withheld.
	held map[string]bool
}

func (*shareRig) Run(context.Context, *Feed) {}
func (*shareRig) Heard() time.Time           { return time.Now() }

func (r *shareRig) start(limit NamespaceLimit) {
	hub := NewHub(r, DefaultLimits())
	r.subscriber, r.held = hub.Subscribe(Request{Projection: projection.New("", "things", nil), Budget: 5000, NamespaceLimit: limit}), map[string]bool{}
}

// put stores an object that takes so many bytes.
func (r *shareRig) put(key string, bytes int) {
	r.revision++
	o := &Object{APIVersion: "v1", Kind: "Thing", Revision: r.revision}
	o.Namespace, o.Name, _ = strings.Cut(key, "/")
	head := fmt.Sprintf(`{"apiVersion":"v1","kind":"Thing","metadata":{"name":%q,"namespace":%q},"spec":"`, o.Name, o.Namespace)
	o.JSON = []byte(head + strings.Repeat("x", bytes-len(head)-2) + `"}`)
	r.stored[key] = o
	if err := r.subscriber.feed.Put(o); err != nil {
		r.t.Fatal(err)
	}
}

func (r *shareRig) remove(key string) {
	r.revision++
	r.stored[key].Revision = r.revision
	r.subscriber.feed.Delete(r.stored[key])
	delete(r.stored, key)
}

// expect compares what the subscriber has once all has settled. A withheld object is in brackets.
func (r *shareRig) expect(want string) {
	r.t.Helper()
	for range 4 {
		if fill := r.subscriber.feed.FillWanting(); fill != nil {
			for _, key := range slices.Sorted(maps.Keys(r.stored)) {
				if err := fill.Put(r.stored[key]); err != nil {
					r.t.Fatal(err)
				}
			}
			fill.Commit(Listed{Revision: r.revision})
		}
		time.Sleep(refillDelay)
		synctest.Wait()
	}
	if r.subscriber.feed.Wanting() {
		r.t.Error("the view keeps asking for lists")
	}
	r.expectNow(want)
}

func (r *shareRig) expectNow(want string) {
	r.t.Helper()
	err := r.subscriber.Flush(func(message *storev1.SubscribeResponse, _ *Report) error {
		for _, o := range message.GetObjects() {
			r.held[o.GetKey().GetNamespace()+"/"+o.GetKey().GetName()] = o.GetWithheld()
			if o.GetWithheld() == strings.Contains(string(o.GetJson()), "spec") {
				r.t.Errorf("withheld is %t for %s", o.GetWithheld(), o.GetJson())
			}
		}
		for _, key := range message.GetDeleted() {
			delete(r.held, key.GetNamespace()+"/"+key.GetName())
		}
		return nil
	})
	var got []string
	for _, key := range slices.Sorted(maps.Keys(r.held)) {
		if r.held[key] {
			key = "[" + key + "]"
		}
		got = append(got, key)
	}
	if err != nil || strings.Join(got, " ") != want {
		r.t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestANamespaceOverItsLimitIsWithheldUntilItFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, limit := &shareRig{t: t, stored: map[string]*Object{}}, NamespaceLimit{Objects: 2, Bytes: 1000}
		r.start(limit)
		r.put("a/1", 500)
		r.put("a/2", 500)
		r.put("b/1", 200)
		r.expect("a/1 a/2 b/1")

		r.put("a/2", 501)
		r.expectNow("[a/1] [a/2] b/1")
		r.put("a/1", 100_000)
		r.expect("[a/1] [a/2] b/1")
		r.start(limit)
		r.expect("[a/1] [a/2] b/1")
		r.put("a/1", 200)
		r.expect("a/1 a/2 b/1")

		r.put("b/2", 200)
		r.put("b/3", 200)
		r.expect("a/1 a/2 [b/1] [b/2]")
		r.start(limit)
		r.expect("a/1 a/2 [b/1] [b/2]")
		// The namespace must look full while it has an object that was left out.
		r.put("b/4", 200)
		r.remove("b/1")
		r.expectNow("a/1 a/2 [b/1] [b/2]")
		r.expect("a/1 a/2 [b/2] [b/3]")
		r.remove("b/2")
		r.remove("b/3")
		r.expectNow("a/1 a/2 [b/2] [b/3]")
		r.expect("a/1 a/2 b/4")
	})
}
