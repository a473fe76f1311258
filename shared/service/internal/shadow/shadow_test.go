package shadow

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

type recorder struct{ got *string }

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	*r.got = "sent ?" + request.URL.RawQuery
	return httptest.NewRecorder().Result(), nil
}

func TestOnlyAServicesOwnWritesTakeEffect(t *testing.T) {
	const (
		live, dry, unsent = "sent ?", "sent ?dryRun=All", ""

		leases   = "/apis/coordination.k8s.io/v1/namespaces/ours/leases"
		webhooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	)
	for call, want := range map[string]string{
		"cleanup GET /api/v1/pods":                                        live,
		"cleanup DELETE /api/v1/namespaces/shop/pods/web":                 unsent,
		"cleanup POST /apis/authorization.k8s.io/v1/subjectaccessreviews": live,
		"cleanup PUT " + leases + "/plimsoll-cleanup":                     live,
		"cleanup PUT " + leases + "/kyverno":                              dry,
		"cleanup DELETE " + leases + "/plimsoll-cleanup":                  unsent,
		"admission PUT " + webhooks + "/plimsoll":                         live,
		"admission PUT " + webhooks + "/kyverno":                          dry,
		"background POST " + webhooks:                                     dry,
		"cert-injector PATCH " + webhooks + "/shop?force=true":            dry + "&force=true",
		"cert-injector PUT /api/v1/namespaces/ours/secrets/plimsoll-ca":   live,
		"decryption POST /api/v1/namespaces/ours/secrets":                 dry,
		"decryption POST /api/v1/namespaces/shop/secrets?dryRun=":         dry,
	} {
		for _, prefix := range []string{"", "/clusters/a"} {
			words, got := strings.Fields(call), ""
			guard := New(words[0], "ours", slog.New(slog.DiscardHandler), prometheus.NewRegistry())
			response, err := guard.Wrap(recorder{&got}, prefix).RoundTrip(httptest.NewRequestWithContext(t.Context(), words[1], prefix+words[2], nil))
			if err != nil || response.Body.Close() != nil || got != want {
				t.Errorf("%s behind %q: got %q and %v, want %q", call, prefix, got, err, want)
			}
		}
	}
}
