package status

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

func TestAnExpiryGivesOneEvent(t *testing.T) {
	// The clock of a test starts in 2000.
	const exception = `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: p, namespace: shop},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: v}], expiresAt: "2000-01-01T01:00:00Z"}}`
	withRig(t, exception, func(t *testing.T, r *rig) {
		expectAfter := func(wait time.Duration, want ...string) {
			t.Helper()
			var got []string
			r.writer.config.Record = func(event kube.Event) { got = append(got, event.Reason+" "+event.Occasion) }
			time.Sleep(wait)
			r.expect(0)
			if !slices.Equal(got, want) {
				t.Errorf("at %v: got %q, want %q", time.Now(), got, want)
			}
		}
		store := func(old, replacement string) {
			r.outcome.Snapshot.Entries = catalogtest.Entries(t, strings.Replace(exception, old, replacement, 1))
		}
		expectAfter(time.Hour - time.Second)
		expectAfter(time.Second, "Expired 2000-01-01T01:00:00Z")
		store("name: v", "name: w")
		expectAfter(time.Minute)

		// The same occasion names the same Event. Once that may be gone, a new leader says nothing.
		r.restart()
		expectAfter(time.Minute, "Expired 2000-01-01T01:00:00Z")
		r.restart()
		expectAfter(time.Hour)

		store("T01", "T05")
		expectAfter(0)
		expectAfter(3*time.Hour, "Expired 2000-01-01T05:00:00Z")
	})
}
