package scan

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// emptySnapshotOf has the store begin anew for a resource.
func (w *fakeCluster) emptySnapshotOf(resource string) {
	w.do(func() {
		w.watches[resource](storeclient.Update[struct{}]{Reset: true, Empty: true, Status: storeclient.Status{State: storeclient.Ready}})
	})
}

func TestAnEmptyKindIsListedOnlyIfItHasReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.silent = true
		w.enforce(wants(t, "'*'", "1"))
		w.start()
		pass(time.Minute)
		w.emptySnapshotOf("pods")
		w.emptySnapshotOf("widgets")
		pass(2 * time.Hour)
		if asked := w.asked(); asked["list pods"]+asked["list widgets"] > 0 {
			t.Errorf("it asked %v", asked)
		}
		w.wantObstacles("all: <nil>")

		w.put("widgets", 0, "1")
		pass(time.Second)
		w.wantResults(1, 0)

		// A later term finds the report of an object that is gone.
		w.stop()
		w.do(func() { clear(w.objects["widgets"]) })
		w.start()
		pass(time.Second)
		w.emptySnapshotOf("widgets")
		pass(time.Second)
		w.wantResults(0, 0)
	})
}

func TestAKindThatTheStoreCannotFollowIsListedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.silent = true
		w.start()
		pass(time.Second)
		w.emptySnapshotOf("pods")
		pass(time.Second)
		w.do(func() {
			w.watches["pods"](storeclient.Update[struct{}]{Status: storeclient.Status{State: storeclient.Forbidden}})
			delete(w.watches, "pods")
		})
		w.put("pods", 0, "1")
		pass(time.Hour)
		w.wantResults(1, 0)
	})
}

func TestWhatOnlyAWildcardMayNotListIsRetriedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.enforce(wants(t, "pods, '*'", "1"))
		w.refuse = func(_ string, ref kube.Ref) error {
			if ref.Resource.Group == "wgpolicyk8s.io" {
				return nil
			}
			return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
		}
		w.start()
		pass(firstRetry + 2*tick)
		if asked := w.asked(); asked["list pods"] != 2 || asked["list widgets"] != 1 {
			t.Errorf("it asked %v", asked)
		}
	})
}

func TestAnEditReachesAKindThatWasEmptyAtFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 0)
		w.silent = true
		w.enforce(tenantRule(t, 0, "1"))
		w.start()
		pass(time.Second)
		w.emptySnapshotOf("pods")
		pass(time.Second)
		if got := w.listedAfter(tenantRule(t, 0, "2")); got != "" {
			t.Errorf("listed %q, which is empty", got)
		}
		w.put("pods", 0, "1")
		pass(time.Second)
		w.wantResults(0, 1)
		if got := w.listedAfter(tenantRule(t, 0, "1")); got != "pods/n0000" {
			t.Errorf("listed %q", got)
		}
		w.wantResults(1, 0)
	})
}
