package imageverify

import (
	"errors"
	"net/http"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAnOutageIsToldFromAnErrorThatLasts(t *testing.T) {
	const closed = 0
	for status, want := range map[int]bool{closed: true, http.StatusServiceUnavailable: true, http.StatusTooManyRequests: true, http.StatusForbidden: false} {
		registry := imagetest.Start(imagetest.Options{PlainHTTP: true})
		t.Cleanup(registry.Close)
		registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			return true
		})
		if status == closed {
			registry.Close()
		}
		verifier := must(New(Config{}))
		// After a 429 the second image meets the pause.
		for _, image := range []string{"/a:v1", "/b:v1"} {
			_, err := verifier.Inspect(t.Context(), policy.ImageQuery{
				Reference: registry.Host + image, RegistryAddresses: policy.AnyAddress, Credentials: policy.ImageCredentials{AllowInsecure: true},
			})
			if err == nil || errors.Is(err, policy.ErrRegistryDown) != want {
				t.Errorf("HTTP %d gave %v", status, err)
			}
		}
	}
}
