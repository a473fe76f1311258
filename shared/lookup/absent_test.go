package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// absentRig has an API server with ConfigMaps in shop that the subscription never hears of.
type absentRig struct {
	*rig
	stored    []string
	listTakes time.Duration
}

func newAbsentRig(t *testing.T) *absentRig {
	r := &absentRig{rig: newRig(t, withCluster)}
	r.want(reading("p", configMaps("shop", "")))
	r.api.handle = func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(time.Millisecond)
		if name := path.Base(request.URL.Path); name != "configmaps" {
			if !slices.Contains(r.stored, name) {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, "{}")
			return
		}
		time.Sleep(r.listTakes)
		list := metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "9"}}
		for _, name := range r.stored[:min(len(r.stored), maxListedNames)] {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		if len(r.stored) > maxListedNames {
			list.Continue = "more"
		}
		content, listErr := list.Marshal()
		envelope, err := (&runtime.Unknown{Raw: content}).Marshal()
		if err := errors.Join(listErr, err); err != nil {
			t.Error(err)
		}
		fmt.Fprintf(w, "k8s\x00%s", envelope)
	}
	return r
}

// found reads names for one request that arrives now, and returns those that exist.
func (r *absentRig) found(ctx context.Context, names ...string) string {
	time.Sleep(time.Millisecond)
	ctx = &waiting.Asker{Context: ctx, Arrived: time.Now()}
	return strings.Join(slices.DeleteFunc(names, func(name string) bool {
		_, err := r.Env().Objects.Read(ctx, configMaps("shop", name))
		if err != nil && !errors.Is(err, policy.ErrNotFound) {
			r.t.Error(err)
		}
		return err != nil
	}), " ")
}

func (r *absentRig) expectReview(t *testing.T, wantFound, wantRequests string) {
	t.Helper()
	before := len(r.api.sent())
	expect(t, "what was found", r.found(t.Context(), "a", "a", "b", "c", "a"), wantFound)
	requests := strings.NewReplacer("GET /api/v1/namespaces/shop/configmaps", "", "?limit=250", "list").Replace(strings.Join(r.api.sent()[before:], " "))
	expect(t, "the requests", requests, wantRequests)
}

func TestOneCheckShowsAllThatARequestMissesToBeAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAbsentRig(t)
		r.expectReview(t, "", "/a list")
		r.expectReview(t, "", "list")
		r.stored = []string{"b"}
		r.expectReview(t, "b", "list /b")

		r.listTakes = slowList
		r.expectReview(t, "b", "list /b")
		r.expectReview(t, "b", "/a /b /b /c")
		r.listTakes = 0
		time.Sleep(slowListRest)

		r.stored = append(slices.Repeat([]string{"other"}, maxListedNames-1), "c")
		r.expectReview(t, "c", "list /c")
		r.stored = slices.Insert(r.stored, 0, "other")
		r.expectReview(t, "c", "list /a /b /c /c")
		r.expectReview(t, "c", "/a /b /c /c")
	})
}

type holdsNothing struct{}

func (holdsNothing) Bytes() int64 { return 1 }
func (holdsNothing) Yield()       {}
func (holdsNothing) Resume()      {}
func (holdsNothing) StepAside()   {}

func TestRulesThatAreJudgedAfterTheAnswerShareChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, room := newAbsentRig(t), waiting.NewRoom(1<<20)
		var reviews sync.WaitGroup
		for range 100 {
			reviews.Go(func() {
				var visit waiting.Visit
				visit.Begin(t.Context(), room, holdsNothing{})
				defer visit.End()
				visit.AfterAnswer()
				expect(t, "what was found", r.found(&visit, "a"), "")
			})
			time.Sleep(10 * time.Millisecond)
		}
		reviews.Wait()
		if sent := len(r.api.sent()); sent > 10 {
			t.Errorf("100 reviews in a second made %d requests", sent)
		}
	})
}

func TestAScanTakesAbsenceFromTheSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAbsentRig(t)
		expect(t, "what was found", r.found(waiting.InScan(t.Context(), new(atomic.Bool)), "a", "b"), "")
		expect(t, "the requests", r.api.sent(), nil)
	})
}
