package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// history is what a run recorded.
type history struct {
	// requests is the API server's audit log, which also has those whose answers were lost.
	requests []harness.AuditEvent
	// retired holds when the load first tried to delete a trigger, by its name.
	retired map[string]time.Time
	// after is nil if the run did not converge.
	before, after *state
}

// lastingObjects may be deleted by nobody, not even to be made again.
func lastingObjects() []string {
	return []string{"ConfigMap shop/kept", "ConfigMap shop/spared", "ConfigMap lasting/copy", "Secret shop/child", "PolicyReport shop/lasting"}
}

func (h *history) wrongs() (wrongs []string) {
	add := func(format string, args ...any) { wrongs = append(wrongs, fmt.Sprintf(format, args...)) }
	refusals, deletions := 0, 0
	for _, request := range h.requests {
		object, done := request.ObjectRef, request.ResponseStatus.Code < http.StatusMultipleChoices
		service, ours := strings.CutPrefix(request.User.Username, harness.ServiceUser(""))
		follows := func(trigger string) bool {
			when, retired := h.retired[trigger]
			return retired && when.Before(request.Received)
		}
		switch violating := request.Verb == "create" && object.Resource == "pods" && strings.HasPrefix(object.Name, "bad-"); {
		case violating && done:
			add("%s: %s/%s was admitted", request.Received, object.Namespace, object.Name)
		case violating:
			refusals++
		case !ours || !done || !strings.HasPrefix(request.Verb, "delete"):
		case service == "cleanup" && strings.HasPrefix(object.Name, "litter-"):
			deletions++
		case service == "background" && (object.Resource == "policyreports" || follows(object.Namespace) || follows(object.Name)):
		default:
			add("%s: %s deleted %s", request.Received, service, request.RequestURI)
		}
	}
	if refusals == 0 || deletions == 0 {
		add("the history has %d refusals and %d deletions by cleanup, so it shows nothing", refusals, deletions)
	}
	if h.after == nil {
		return wrongs
	}
	for _, name := range lastingObjects() {
		if was := h.before.objects[name].Metadata.UID; was == "" || was != h.after.objects[name].Metadata.UID {
			add("%s was lost", name)
		}
	}
	return wrongs
}

func TestADoctoredHistoryIsNoticed(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	request := func(service, verb, resource, key string, code int) (r harness.AuditEvent) {
		r.User.Username, r.Verb, r.RequestURI, r.ResponseStatus.Code, r.Received = harness.ServiceUser(service), verb, key, code, noon
		r.ObjectRef.Resource = resource
		r.ObjectRef.Namespace, r.ObjectRef.Name, _ = strings.Cut(key, "/")
		return r
	}
	with := func(service, verb, resource, key string) func(*history) {
		return func(h *history) {
			h.requests = append(h.requests, request(service, verb, resource, key, http.StatusOK))
		}
	}
	for want, doctor := range map[string]func(*history){
		"":                                  func(*history) {},
		"shop/bad-2 was admitted":           with("", "create", "pods", "shop/bad-2"),
		"cleanup deleted shop/spared":       with("cleanup", "delete", "configmaps", "shop/spared"),
		"cleanup deleted shop/":             with("cleanup", "deletecollection", "configmaps", "shop/"),
		"decryption deleted shop/child":     with("decryption", "delete", "secrets", "shop/child"),
		"background deleted brief-2/copy":   with("background", "delete", "configmaps", "brief-2/copy"),
		"background deleted lasting/user-2": with("background", "delete", "configmaps", "lasting/user-2"),
		"0 refusals":                        func(h *history) { h.requests = h.requests[1:] },
		"0 deletions":                       func(h *history) { h.requests = h.requests[:1] },
		"Secret shop/child was lost":        func(h *history) { h.after.edit("Secret shop/child", func(o *storedObject) { o.Metadata.UID = "new" }) },
		"ConfigMap shop/kept was lost":      func(h *history) { delete(h.after.objects, "ConfigMap shop/kept") },
	} {
		h := &history{
			before: convergedState(), after: convergedState(),
			retired: map[string]time.Time{"brief-1": noon.Add(-time.Second), "user-1": noon.Add(-time.Second), "brief-2": noon.Add(time.Second)},
			requests: []harness.AuditEvent{
				request("", "create", "pods", "shop/bad-1", http.StatusBadRequest),
				request("cleanup", "delete", "configmaps", "shop/litter-1", http.StatusOK),
				request("background", "delete", "configmaps", "brief-1/copy", http.StatusOK),
				request("background", "delete", "configmaps", "lasting/user-1", http.StatusOK),
			},
		}
		doctor(h)
		if got := h.wrongs(); len(got) != min(1, len(want)) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
