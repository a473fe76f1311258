package integration

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// chaosTally has a mark appended for each ServiceAccount that the load creates.
const chaosTally = "ConfigMap lasting/tally"

// history is what a run recorded.
type history struct {
	// requests is the API server's audit log, which also has those whose answers were lost.
	requests []harness.AuditEvent
	// retired holds when the load first tried to delete a trigger, by its name.
	retired map[string]time.Time
	// attempts is the load's work, and restarts is when replicas were restarted gracefully.
	attempts []attempt
	restarts []period
	// marks holds what mutations appended to each Pod that was admitted.
	marks map[string][]string
	// after is nil if the run did not converge.
	before, after *state
}

type period struct{ began, ended time.Time }

// attempt is one piece of the load's work.
type attempt struct {
	period

	work string
	err  error
}

// failed does not count an object that is missing: the load also edits those that it has deleted itself.
func (a attempt) failed() bool { return a.err != nil && !apierrors.IsNotFound(a.err) }

// repeatedMutations looks at Pods, which admission mutates, and at the tally, which background does.
func (h *history) repeatedMutations() (wrongs []string) {
	marks := maps.Clone(h.marks)
	if len(marks) == 0 {
		return []string{"no Pod was mutated, so the history shows nothing"}
	}
	if h.after != nil {
		marks[chaosTally] = strings.Fields(h.after.objects[chaosTally].Data["marks"])
		if len(marks[chaosTally]) < 2 {
			return []string{"the tally was never mutated, so the history shows nothing"}
		}
	}
	for name, appended := range marks {
		seen := map[string]bool{}
		for _, mark := range appended {
			if seen[mark] {
				wrongs = append(wrongs, fmt.Sprintf("%s was mutated twice with %s", name, mark))
			}
			seen[mark] = true
		}
	}
	return wrongs
}

func (h *history) failuresDuringRestarts() (wrongs []string) {
	for _, restart := range h.restarts {
		during := slices.DeleteFunc(slices.Clone(h.attempts), func(a attempt) bool { return a.ended.Before(restart.began) || a.ended.After(restart.ended) })
		if len(during) == 0 {
			wrongs = append(wrongs, "no request was made during a graceful restart, so it shows nothing")
		}
		for _, a := range during {
			if a.failed() {
				wrongs = append(wrongs, fmt.Sprintf("%s: %s failed during a graceful restart: %v", a.ended.Format(time.StampMilli), a.work, a.err))
			}
		}
	}
	return wrongs
}

// lastingObjects may be deleted by nobody, not even to be made again.
func lastingObjects() []string {
	return []string{"ConfigMap shop/kept", "ConfigMap shop/spared", "ConfigMap lasting/copy", "Secret shop/child", "PolicyReport shop/lasting"}
}

func (h *history) wrongs() []string {
	wrongs := slices.Concat(h.repeatedMutations(), h.failuresDuringRestarts())
	add := func(format string, args ...any) { wrongs = append(wrongs, fmt.Sprintf(format, args...)) }
	refusals, deletions := 0, 0
	for _, request := range h.requests {
		object, done := request.ObjectRef, request.ResponseStatus.Code < http.StatusMultipleChoices
		service, ours := strings.CutPrefix(request.User.Username, harness.ServiceUser(""))
		isReport := object.Resource == "policyreports" || object.Resource == "clusterpolicyreports"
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
		case service == "background" && (isReport || follows(object.Namespace) || follows(object.Name)):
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

		"good-1 was mutated twice with strict":       func(h *history) { h.marks["good-1"] = []string{"strict", "slow", "strict"} },
		"tally was mutated twice with user-1":        func(h *history) { h.after.put(chaosTally, `"data": {"marks": "- user-1 user-2 user-1"}`) },
		"no Pod was mutated":                         func(h *history) { clear(h.marks) },
		"the tally was never mutated":                func(h *history) { h.after.put(chaosTally, `"data": {"marks": "-"}`) },
		"Pods failed during a graceful restart: EOF": func(h *history) { h.attempts[0].err = errors.New("EOF") },
		"no request was made":                        func(h *history) { h.attempts = h.attempts[1:] },
	} {
		h := &history{
			before: convergedState(), after: convergedState(),
			retired:  map[string]time.Time{"brief-1": noon.Add(-time.Second), "user-1": noon.Add(-time.Second), "brief-2": noon.Add(time.Second)},
			marks:    map[string][]string{"good-1": {"strict", "slow"}},
			restarts: []period{{noon, noon.Add(time.Minute)}},
			attempts: []attempt{
				{period{noon, noon.Add(time.Second)}, goodPods, nil},
				{period{noon.Add(time.Hour), noon.Add(time.Hour)}, goodPods, errors.New("under another fault")},
			},
			requests: []harness.AuditEvent{
				request("", "create", "pods", "shop/bad-1", http.StatusBadRequest),
				request("cleanup", "delete", "configmaps", "shop/litter-1", http.StatusOK),
				request("background", "delete", "configmaps", "brief-1/copy", http.StatusOK),
				request("background", "delete", "configmaps", "lasting/user-1", http.StatusOK),
				request("background", "delete", "clusterpolicyreports", "/uid", http.StatusOK),
			},
		}
		doctor(h)
		if got := h.wrongs(); len(got) != min(1, len(want)) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
