package generate

import (
	"testing"

	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
)

func TestAPolicyThatTheStoreLeavesOutIsNotTakenForDeleted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRule(generates(once))
		r.put(app, "{}")
		r.expect("app", "v:1")
		r.remove("ConfigMap shop/app")

		loaded := r.Current()
		overQuota, kind := *loaded, loaded.Entries[0].Kind
		other := &catalog.Entry{Kind: kind, Problem: catalog.Quota{}.OverCeiling(kind, "")}
		other.Object.Name = "other"
		overQuota.Entries = []*catalog.Entry{other}
		for _, next := range []*snapshot.Snapshot{&overQuota, loaded} {
			r.policyMu.Lock()
			r.current = next
			r.policyMu.Unlock()
			r.swapped.Raise()
			r.settle()
		}
		r.expect("app", absent)
	})
}
