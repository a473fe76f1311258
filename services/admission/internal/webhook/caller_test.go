package webhook

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type onePath string

func (p onePath) Knows(_ context.Context, path string) bool { return path == string(p) }

func TestAnonymousCallersCannotDelayTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const registered = "/validate/key-right/fail"
		r, good := newRig(t), reviewOf("CREATE", "Pod", plainPod)
		r.config.Callers = onePath(registered)
		large := good + strings.Repeat(" ", maxAnonymousBytes)
		expectRefusal(t, r, post("/validate", large), 413, "the body is larger than the limit of 1 MiB")

		// One of them has the turn and the room for large bodies, and the rest wait.
		r.anonymous.enter(t.Context())
		r.anonymous.inFlight.TryAcquire(maxAnonymousBytes)
		for range maxAnonymousReviews {
			go r.send(post("/validate", good))
		}
		synctest.Wait()
		began := time.Now()
		expectRefusal(t, r, post("/validate", good), 503, overloaded().message)
		if !r.ask(registered, large).Allowed || time.Since(began) > 0 {
			t.Errorf("the API server's review was refused, or waited %s", time.Since(began))
		}
		time.Sleep(time.Minute)
	})
}
