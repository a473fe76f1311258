package storetest

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/services/store/internal/folder"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func (s *policyFolder) wantWaiting(c *consumer, cause string) {
	s.t.Helper()
	c.want(storeclient.Unavailable)
	c.wantMessage(cause)
	if c.Status().Synced {
		s.t.Fatalf("a set without the file passes for complete")
	}
}

func TestAFileThatIsBrokenAtStartUpKeepsNewSubscribersWaiting(t *testing.T) {
	for name, breakFile := range map[string]func(*policyFolder){
		"not YAML":   func(s *policyFolder) { s.write("b.yaml", brokenYAML) },
		"zero bytes": func(s *policyFolder) { s.write("b.yaml", "") },
		"no name":    func(s *policyFolder) { s.write("b.yaml", "kind: Pod\n---\n"+policy("", "1")) },
		"a typo": func(s *policyFolder) {
			s.write("b.yaml", strings.Replace(policy("two", "1"), "apiVersion", "apiversion", 1))
		},
		"unreadable": func(s *policyFolder) {
			check(s.t, os.Remove(s.path("b.yaml")))
			check(s.t, os.Symlink("nowhere", s.path("b.yaml")))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			s := newPolicyFolder(t, map[string]string{"a.yaml": policy("one", "1"), "b.yaml": policy("two", "1")})
			breakFile(s)
			s.store.restart()
			restarted := s.subscribe(s.conn, policies())
			pass(time.Minute)
			s.want(storeclient.Ready, "one", "two")
			s.wantWaiting(restarted, s.path("b.yaml"))

			check(t, os.Rename(s.path("b.yaml"), s.path("c.yaml")))
			pass(time.Minute)
			s.wantWaiting(restarted, s.path("c.yaml"))

			check(t, os.Remove(s.path("c.yaml")))
			s.write("c.yaml", policy("two", "2"))
			pass(scanned)
			restarted.want(storeclient.Ready, "one", "two")

			// Nothing was in force from a file that appears broken in a running folder.
			s.write("d.yaml", brokenYAML)
			pass(scanned)
			late := s.subscribe(s.conn, policies())
			synctest.Wait()
			late.want(storeclient.Ready, "one", "two")
		})
	}
}

// The first scan of a large folder can outlast the time that Open gives files to settle, as a second write does here.
func TestTheFirstSnapshotHasTheFilesThatWereStillSettling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &policyFolder{rig: newRig(t), t: t, root: t.TempDir()}
		s.write("a.yaml", policy("one", "1"))
		pass(time.Minute)
		s.write("b.yaml", policy("two", "1"))
		timing := folder.Timing{Settle: 10 * time.Second, Grace: time.Second, Poll: time.Second, PollOnly: true}
		time.AfterFunc(5*time.Second, func() { s.write("b.yaml", policy("two", "2")) })
		s.serve(timing)
		synctest.Wait()
		s.wantWaiting(s.consumer, "b.yaml is still being written")
		pass(time.Minute)
		s.want(storeclient.Ready, "one", "two")
	})
}

func TestProgressSaysHowFarAViewIsComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{}, "x")
		subscription := configMaps()
		subscription.Fields, subscription.Progress = [][]string{{"metadata", "labels"}}, true
		c := w.follow(subscription)
		listed := c.Status().CompleteTo
		c.take()

		w.set("x", "a change that the subscription does not keep")
		synctest.Wait()
		if updates, _ := c.take(); listed == 0 || len(updates) != 1 || len(updates[0].Changed) > 0 || updates[0].Status.CompleteTo != listed+1 {
			t.Fatalf("after revision %d the updates are %+v", listed, updates)
		}

		c.stall()
		w.set("y", "1")
		w.set("z", "1")
		synctest.Wait()
		if got := c.Status().CompleteTo; got != listed+1 {
			t.Errorf("a view that lacks two objects is complete to %d, want %d", got, listed+1)
		}
		c.resume()
		synctest.Wait()
		if status := c.Status(); status.CompleteTo != listed+3 || status.Objects != 3 {
			t.Errorf("got %+v, want 3 objects at %d", status, listed+3)
		}
	})
}
