package lookup

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

const (
	askedRevision = "GET /api/v1/namespaces/shop/configmaps?limit=1"
	askedMetadata = "GET /api/v1/namespaces/shop/configmaps"
	askedList     = "GET /api/v1/namespaces/shop/configmaps?limit=250"
)

// newCurrentRig caches shop/a and bank/b, and every change up to revision 7.
func newCurrentRig(t *testing.T) *rig {
	r := newRig(t, withCluster)
	r.fake.hold("configmaps", configMap("bank", "b", "web"), configMap("shop", "a", "web"))
	r.fake.completeTo.Store(7)
	r.want(reading("p", configMaps("", "")))
	return r
}

// storedAt has the API server answer, 5 ms late, with a revision and objects of these versions. A full list has only shop/live.
func (r *rig) storedAt(revision string, versions ...string) {
	r.api.handle = func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(5 * time.Millisecond)
		if !strings.Contains(request.Header.Get("Accept"), "protobuf") {
			fmt.Fprint(w, `{"items":[{"metadata":{"namespace":"shop","name":"live"}}]}`)
			return
		}
		list := metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: revision}}
		for _, version := range versions {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}})
		}
		content, listErr := list.Marshal()
		envelope, err := (&runtime.Unknown{Raw: content}).Marshal()
		if err := errors.Join(listErr, err); err != nil {
			r.t.Error(err)
		}
		fmt.Fprintf(w, "k8s\x00%s", envelope)
	}
}

// currentNames lists shop for a request that arrives a moment from now.
func (r *rig) currentNames() string {
	time.Sleep(time.Millisecond)
	query := configMaps("shop", "")
	query.AsOf = time.Now()
	return strings.Join(r.names(query), " ")
}

func TestACurrentListSeesEveryFinishedWrite(t *testing.T) {
	created := &storev1.SubscribeResponse{Objects: []*storev1.Object{configMap("shop", "twin", "web")}, Revision: 8}
	deleted := &storev1.SubscribeResponse{Deleted: []*storev1.Key{{Namespace: "shop", Name: "a"}}, Revision: 8}
	cached, checked, live := []string{askedRevision}, []string{askedRevision, askedMetadata}, []string{askedRevision, askedMetadata, askedList}
	for name, test := range map[string]struct {
		revision string
		versions []string
		change   *storev1.SubscribeResponse
		delay    time.Duration
		want     string
		requests []string
	}{
		"a quiet cluster":                {"7", []string{"5"}, nil, 0, "shop/a", cached},
		"writes to other resources":      {"9", []string{"5"}, nil, 0, "shop/a", checked},
		"a prompt stream":                {"8", []string{"5", "8"}, created, 8 * time.Millisecond, "shop/a shop/twin", cached},
		"a late creation":                {"9", []string{"5", "8"}, created, 200 * time.Millisecond, "shop/a shop/twin", checked},
		"a late deletion":                {"9", nil, deleted, 200 * time.Millisecond, "", checked},
		"a creation behind a stall":      {"9", []string{"5", "8"}, nil, 0, "shop/live", live},
		"an update behind a stall":       {"9", []string{"8"}, nil, 0, "shop/live", live},
		"a deletion behind a stall":      {"9", nil, nil, 0, "shop/live", live},
		"versions that have no order":    {"9", []string{"abc"}, nil, 0, "shop/live", live},
		"a revision that is not a count": {"abc", nil, nil, 0, "shop/live", []string{askedRevision, askedList}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newCurrentRig(t)
				r.storedAt(test.revision, test.versions...)
				if test.change != nil {
					time.AfterFunc(test.delay, func() {
						r.fake.completeTo.Store(8)
						r.fake.push("configmaps", test.change)
					})
				}
				expect(t, "the list", r.currentNames(), test.want)
				expect(t, "the requests", fmt.Sprint(r.api.sent()), fmt.Sprint(test.requests))
			})
		})
	}
}

func TestRequestsShareOnlyACheckThatBeganAfterTheyArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCurrentRig(t)
		r.storedAt("7", "5")
		var requests sync.WaitGroup
		requests.Go(func() { r.currentNames() })
		time.Sleep(2 * time.Millisecond)
		for range 50 {
			requests.Go(func() { r.currentNames() })
		}
		requests.Wait()
		expect(t, "the requests", fmt.Sprint(r.api.sent()), fmt.Sprint([]string{askedRevision, askedRevision}))
	})
}

func TestChecksFollowHowBusyTheClusterIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCurrentRig(t)
		for _, step := range []struct {
			revision string
			requests []string
		}{
			{"9", []string{askedRevision, askedMetadata}},
			{"9", []string{askedRevision}},
			{"10", []string{askedRevision, askedMetadata}},
			{"11", []string{askedMetadata}},
			{"11", []string{askedMetadata}},
			{"11", []string{askedRevision}},
		} {
			before := len(r.api.sent())
			r.storedAt(step.revision, "5")
			expect(t, "the list", r.currentNames(), "shop/a")
			expect(t, "the requests at "+step.revision, fmt.Sprint(r.api.sent()[before:]), fmt.Sprint(step.requests))
		}
		expect(t, "the metric", r.metric("plimsoll_lookup_checks_total", "metadata"), 4.0)
	})
}

func TestWhatCannotBeCheckedIsReadLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCurrentRig(t)
		r.api.answer(http.StatusOK, `{"metadata":{"name":"live"},"items":[]}`)
		expect(t, "an API without protobuf", r.currentNames(), "")

		one := configMaps("shop", "a")
		one.AsOf = time.Now()
		expect(t, "one object", jsonvalue.String(r.read(one), "metadata", "name"), "live")

		r.fake.completeTo.Store(0)
		r.fake.push("configmaps", &storev1.SubscribeResponse{})
		r.storedAt("7", "5")
		expect(t, "a store that does not say how far it is", r.currentNames(), "shop/live")
	})
}
