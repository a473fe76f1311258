package webhook

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/forward"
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

func TestARequestWithAnUnknownSecretIsNotDroppedSilently(t *testing.T) {
	r := newRig(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r, match: {resources: {kinds: [Pod]}},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: a, data: {data: {by: "{{ request.userInfo.username }}"}}}}]}}`)
	r.config.Callers, r.config.Forwarder = onePath("/validate/key-right/fail"), &forward.Queue{}
	for path, want := range map[string]string{"/validate/key-newer/fail": "is not known to be current", "/validate": "allowed"} {
		if got := outcomeOf(r.ask(path, reviewOf("CREATE", "Pod", plainPod))); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if !r.ask("/validate/key-newer/fail", reviewOf("CREATE", "Pod", plainPod, `"dryRun":true`)).Allowed {
		t.Error("a dry run was refused, though no rule would have heard of it")
	}
}
