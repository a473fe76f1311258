package webhook

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorize"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

type rig struct {
	*Handler
	t       testing.TB
	current *snapshot.Snapshot
	events  []string
}

func newRig(t testing.TB, policies ...string) *rig {
	r := &rig{t: t}
	r.current = snapshot.New(snapshot.Input{State: catalog.State{Entries: catalogtest.Entries(t, policies...), Settings: &settings.Settings{}, APIs: discoverytest.Index(), Compiler: engine.Builtin()}}, nil)
	r.Handler = NewHandler(Config{
		Snapshot: func() *snapshot.Snapshot { return r.current }, Exceptions: settings.Namespaces{"trusted"}, Events: r,
		Authorizer: &authorize.Authorizer{Namespace: "plimsoll", ExemptGroups: []string{"break-glass"}}, Log: slog.New(slog.DiscardHandler),
	})
	return r
}

func (r *rig) Record(event kube.Event) {
	r.events = append(r.events, fmt.Sprintf("%s %s: %s: %s", event.Object.Kind, event.Object.Name, event.Reason, event.Message))
}

func (r *rig) takeEveryTurn() {
	r.limits.evaluationLimiter = &evaluationLimiter{least: 1, limit: 1, active: 1, busy: func() bool { return true }}
}

func post(path, body string) *http.Request {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)) //nolint:noctx // It is never sent.
	request.Header.Set("Content-Type", "application/json")
	return request
}

func (r *rig) send(request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.ServeHTTP(recorder, request)
	return recorder
}

func (r *rig) ask(path, body string) answer {
	r.t.Helper()
	recorder := r.send(post(path, body))
	var reply struct{ Response answer }
	if err := json.Unmarshal(recorder.Body.Bytes(), &reply); err != nil || reply.Response.UID != "u" {
		r.t.Fatalf("got %d %s", recorder.Code, recorder.Body)
	}
	return reply.Response
}

// reviewOf is a review of a core kind in the namespace shop, with further fields of the request.
func reviewOf(operation, kind, object string, fields ...string) string {
	return fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":%q,"namespace":"shop","name":"web",
		"kind":{"version":"v1","kind":%q},"resource":{"version":"v1","resource":"%ss"},%s}}`,
		operation, kind, strings.ToLower(kind), strings.Join(append(fields, `"object":`+object), ","))
}

const plainPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","uid":"1"},"spec":{"containers":[{"name":"a","image":"a"}]}}`
