package status

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
)

func TestConfigsAreWrittenOnceAndClearedAfterAnEdit(t *testing.T) {
	text := strings.Replace(catalogtest.Validating("p", "pods", "true"), "controllers: []", "controllers: [jobs, cronjobs]", 1)
	withRig(t, text, func(t *testing.T, r *rig) {
		r.expect(1)
		r.restart()
		r.expect(1)
		r.object.Metadata.Generation, r.outcome.Snapshot.Entries[0].Generation = 2, 2
		r.expect(3)
		if got := r.object.Status.Autogen; got != newOutline([]string{"cronjobs", "jobs"}) {
			t.Errorf("got %q", got)
		}
	})
}
