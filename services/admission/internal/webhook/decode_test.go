package webhook

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

func TestOnlyValidationThatKeepsNothingGetsAPartOfTheObject(t *testing.T) {
	named := catalogtest.Validating("named", "pods", "object.metadata.name == 'web'")
	const generating = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: g}, spec: {background: false, rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod]}, subjects: [{kind: User, name: alice}]}]},
  generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: "{{ request.userInfo.username }}", data: {data: {a: b}}}}]}}`
	for _, c := range []struct {
		path     string
		policies []string
		isWhole  bool
	}{
		{"/validate", []string{named}, false},
		{"/mutate", []string{named}, true},
		{"/validate", []string{named, generating}, true},
	} {
		r := newRig(t, c.policies...)
		request, err := r.decode(r.routeOf(c.path), []byte(reviewOf("CREATE", "Pod", plainPod)), call{snapshot: r.current, path: c.path})
		if err != nil || (jsonvalue.Get(request.Object, "spec") != nil) != c.isWhole || snapshot.NameOf(request) != "web" {
			t.Errorf("%s with %d policies: got %+v, %v", c.path, len(c.policies), request, err)
		}
	}
}

func TestAKindAfterTheObjectStillDecidesWhatIsRead(t *testing.T) {
	r := newRig(t, catalogtest.Validating("empty", "pods", "!has(object.spec)"))
	body := strings.TrimSuffix(reviewOf("CREATE", "Secret", plainPod), "}}") + `,"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"}}}`
	if r.ask("/validate", body).Allowed {
		t.Error("a field that was not decoded looked absent")
	}
}

func TestTheShortAnswerIsWhatTheEncoderWrites(t *testing.T) {
	for _, uid := range []string{"", "0a9f-z", `"`, "<", "é", "A"} {
		a, got, want := answer{UID: uid, Allowed: true}, httptest.NewRecorder(), httptest.NewRecorder()
		a.write(got)
		admissionReview{admissionV1, "AdmissionReview", a}.write(want)
		if got.Body.String() != want.Body.String() || got.Header().Get("Content-Type") != want.Header().Get("Content-Type") {
			t.Errorf("got %s, want %s", got.Body, want.Body)
		}
	}
}
