package scheduler

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const asks = "resource.Get('v1', 'configmaps', 'shop', 'c')"

func TestRunsWhenDueAndAtTheRateLimit(t *testing.T) {
	inBubble(t, "a b c", func(r *rig) {
		r.Pod("kept", "labels: {keep: 'y'}")
		r.Pod("leaving", "deletionTimestamp: '2000-01-01T00:00:00Z'")
		r.Create("{apiVersion: v1, kind: Pod, metadata: {name: dns, namespace: kube-system}}")
		r.locked(func() { r.settings.GenerateSuccessEvents, r.settings.ResourceFilters = "true", "[Pod,shop,c]" })
		r.hourly("", notKept)
		r.at("59m59s", "dns a b c kept leaving")
		r.shows(scheduledType, "NextRun: 2000-01-01T01:00:00Z")
		r.at("1h0.5s", "dns b c kept leaving")
		r.at("1h1s", "dns c kept leaving")
		r.shows(lastRunType, "Succeeded: examined 6, deleted 2, protected 2")
		r.shows(scheduledType, "NextRun: 2000-01-01T02:00:00Z")
		if !strings.HasPrefix(r.Events(), "PolicyApplied: successfully deleted the target resource Pod/shop/a\n") {
			t.Errorf("the Events are %q", r.Events())
		}
		if spans := r.spans.Ended(); len(spans) != 1 || spans[0].Name() != "cleanup run" || spans[0].Parent().IsValid() {
			t.Errorf("got %d spans, want one root", len(spans))
		}
		if deleted := testutil.ToFloat64(r.config.Metrics.objects); deleted != 2 {
			t.Errorf("the metric counts %v deletions", deleted)
		}
		r.locked(func() { r.policies = nil })
		r.notify()
		if series := testutil.CollectAndCount(r.config.Metrics.objects); series != 0 {
			t.Errorf("%d series outlast their policy", series)
		}
	})
}

func TestMissedRunsCollapseAndACutRunIsRepeated(t *testing.T) {
	inBubble(t, "a b c", func(r *rig) {
		r.hourly("", "true")
		r.stop()
		r.at("5h30m", "a b c")
		r.start()
		r.at("5h30m0.5s", "b c")
		r.stop()
		r.start()
		r.at("5h31m", "")
		r.Pod("d", "")
		r.stop()
		r.start()
		r.at("5h59m", "d")
		r.at("6h", "")
	})
}

func TestAnEditedScheduleWaitsForItsNextMatch(t *testing.T) {
	const recorded = "managedFields: [{time: '2000-01-01T01:40:00Z', fieldsV1: {'f:spec': {}}}, {time: '2000-01-01T02:35:00Z', fieldsV1: {'f:status': {}}}]"
	edit := func(r *rig, metadata string) []byte {
		return r.Edit(policyKey, "{metadata: {generation: 2, "+metadata+"}, spec: {schedule: '30 * * * *'}}")
	}
	for _, metadata := range []string{recorded, ""} {
		inBubble(t, "", func(r *rig) {
			r.hourly("", "true")
			r.at("1h40m", "")
			r.Pod("a", "")
			r.stream(edit(r, metadata))
			r.at("2h29m", "a")
			r.shows(scheduledType, "NextRun: 2000-01-01T02:30:00Z")
			r.at("2h31m", "")
		})
	}
	// A run that is missed after the edit is still made up for.
	inBubble(t, "a", func(r *rig) {
		r.hourly("", "true")
		r.stop()
		r.at("1h40m", "a")
		r.stream(edit(r, recorded))
		r.at("2h40m", "a")
		r.start()
		r.at("2h41m", "")
	})
}

func TestAnExceptionThatIsNotHonouredKeepsWhatItNames(t *testing.T) {
	for expression, want := range map[string]struct{ left, lastRun string }{
		"object.metadata.name == 'b'":                             {"b", "Succeeded: examined 2, deleted 1, protected 1"},
		"object.metadata.name == 'b' && " + asks + ".answer == 1": {"b", "Errors: examined 2, deleted 1, kept on error 1"},
	} {
		inBubble(t, "a b", func(r *rig) {
			r.except(false, expression)
			r.hourly("", "true")
			r.at("1h5m", want.left)
			r.shows(lastRunType, want.lastRun)
			r.shows(readyType, "Warnings: the PolicyException shop/e is not honoured, but what it names is kept")
			if r.lookups > 0 {
				t.Errorf("%s used the service's rights", expression)
			}
		})
	}
}

func TestAChangedObjectIsJudgedAgain(t *testing.T) {
	inBubble(t, "a recreated rescued touched", func(r *rig) {
		r.hourly("", notKept)
		r.once("delete pods/shop/a", func() {
			r.Pod("recreated", "")
			r.Edit("pods/shop/rescued", "metadata: {labels: {keep: 'y'}}")
			r.Edit("pods/shop/touched", "metadata: {labels: {other: 'y'}}")
		})
		r.at("1h1m", "recreated rescued")
		r.shows(lastRunType, "Succeeded: examined 4, deleted 2, changed meanwhile 2")
	})
}

func TestNoAnswerIsOlderThanTheObject(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.config.Deleter.Limiter.SetLimit(rate.Inf)
		r.hourly("", asks+".answer == 0")
		r.once("delete pods/shop/a", func() {
			r.locked(func() { r.answer = 1 })
			r.Edit("pods/shop/a", "metadata: {labels: {owner: new}}")
		})
		r.at("1h1m", "a")
		r.shows(lastRunType, "Succeeded: examined 1, deleted 0, changed meanwhile 1")
	})
}

func TestOneFailureStopsNothingElse(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	for want, err := range map[string]error{
		"Succeeded: examined 3, deleted 2":                                       apierrors.NewNotFound(pods, "a"),
		"Errors: examined 3, deleted 2, failed 1":                                apierrors.NewForbidden(pods, "a", errors.New("no")),
		"Errors: examined 3, deleted 2, failed 1; deleting Pod/shop/a: Internal": apierrors.NewInternalError(errors.New("no")),
		"Errors: examined 3, deleted 2, failed 1; deleting Pod/shop/a: the obj":  apierrors.NewConflict(pods, "a", errors.New("no")),
	} {
		inBubble(t, "a b c", func(r *rig) {
			r.failing("delete pods/shop/a", err)
			r.hourly("", "true")
			r.at("1h5m", "a")
			r.shows(lastRunType, want)
			r.Pod("d", "")
			r.at("1h59m", "a d")
			r.at("2h5m", "a")
		})
	}
}

func TestALongOutageLosesNoRun(t *testing.T) {
	inBubble(t, "a b c", func(r *rig) {
		r.hourly("", "true")
		r.at("1h0.5s", "b c")
		r.failing("", errors.New("connection refused"))
		r.at("1h30m", "b c")
		r.failing("", nil)
		r.at("1h31m", "")
		r.shows(lastRunType, "Succeeded: examined 3, deleted 3")
	})
}

func TestARunStopsWhenItsGroundsChange(t *testing.T) {
	edit := func(patch string) func(*rig) { return func(r *rig) { r.Edit(policyKey, patch) } }
	// The store has not streamed the edits to the policy.
	for name, c := range map[string]struct {
		change func(*rig)
		left   string
	}{
		"a new spec":           {edit("metadata: {generation: 2}"), "b c"},
		"a dry run":            {edit("metadata: {annotations: {plimsoll.io/dry-run: 'true'}}"), "b c"},
		"a cap":                {edit("metadata: {annotations: {plimsoll.io/max-deletions: '0'}}"), "b c"},
		"a deleted policy":     {edit("metadata: {deletionTimestamp: '2000-01-01T01:00:00Z'}"), "b c"},
		"a namesake":           {edit("metadata: {uid: another}"), "b c"},
		"a stale snapshot":     {func(r *rig) { r.stale.Store(true) }, "b c"},
		"a lost Lease":         {func(r *rig) { r.deposed.Store(true) }, "b c"},
		"an exception":         {func(r *rig) { r.except(true, "object.metadata.name == 'b'") }, "b"},
		"an unhonoured one":    {func(r *rig) { r.except(false, "object.metadata.name == 'b'") }, "b"},
		"a broken exception":   {func(r *rig) { r.except(true, "(") }, "b c"},
		"a filter":             {func(r *rig) { r.locked(func() { r.settings.ResourceFilters = "[Pod,*,b]" }) }, "b"},
		"a broken filter":      {func(r *rig) { r.locked(func() { r.settings.ResourceFilters = "[Pod" }) }, "b c"},
		"another lookup value": {func(r *rig) { r.locked(func() { r.answer = 1 }); r.config.Deleter.Limiter.Reserve() }, "c"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, "a b c", func(r *rig) {
				r.hourly("", asks+".answer == 0")
				r.at("1h0.5s", "b c")
				c.change(r)
				r.at("1h30m", c.left)
			})
		})
	}
}

func TestAStaleSnapshotPutsARunOff(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.hourly("", "true")
		r.stale.Store(true)
		r.at("1h30m", "a")
		r.shows(readyType, "Paused: stale")
		r.stale.Store(false)
		r.notify()
		r.at("1h30m", "")
		r.shows(readyType, "Succeeded")
	})
}

func TestAMissingRightShowsBeforeTheFirstRun(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.forbidden.Store(true)
		r.hourly("", "true")
		r.shows(readyType, "Forbidden: the cleanup service may not delete pods")
		r.forbidden.Store(false)
		r.at("1m", "a")
		r.shows(readyType, "Succeeded: Ready")
	})
}

func TestAGrantedRightIsAskedAboutOnceAMinute(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.hourly("", "true")
		for range 5 {
			r.version.Add(1)
			r.notify()
		}
		if got := r.reviews.Load(); got != 2 {
			r.t.Errorf("%d access reviews, want 2", got)
		}
		r.forbidden.Store(true)
		r.at("1m", "a")
		r.version.Add(1)
		r.notify()
		r.shows(readyType, "Forbidden: the cleanup service may not delete pods")
	})
}

func TestAPolicyThatFiltersUndoSaysSo(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.locked(func() { r.settings.ResourceFilters = "[Pod,shop,*]" })
		r.hourly("", "true")
		r.shows(readyType, "Succeeded")
		r.locked(func() { r.settings.ResourceFilters = "[Pod/?*,*,*]" })
		r.at("1h5m", "a")
		r.shows(readyType, "Warnings: no Pod is deleted")
	})
}

func TestMissingDataMeansKeep(t *testing.T) {
	for _, c := range []struct {
		condition string
		err       error
	}{
		{asks + " == null", policy.ErrNotFound},
		{asks + ".answer == 0 || true", errors.New("no answer")},
		{"object.spec.absent == 1", nil},
	} {
		inBubble(t, "a b", func(r *rig) {
			r.locked(func() { r.lookupErr = c.err })
			r.hourly("", c.condition)
			r.at("1h5m", "a b")
			r.shows(lastRunType, "Errors: examined 2, deleted 0, kept on error 2")
			r.shows(readyType, "Succeeded: The last run failed: examined 2")
		})
	}
}

func TestDryRun(t *testing.T) {
	inBubble(t, "a b c", func(r *rig) {
		r.hourly("plimsoll.io/dry-run: 'true'", asks+".answer == 0 && object.metadata.name != 'b'")
		r.at("1h5m", "a b c")
		r.shows(lastRunType, "DryRun: examined 3, would delete 2")
		if want := "DryRun: would delete the target resource Pod/shop/a\nDryRun: would delete the target resource Pod/shop/c"; r.Events() != want || r.lookups != 1 {
			t.Errorf("after %d lookups the Events are %q", r.lookups, r.Events())
		}
		r.stream(r.Edit(policyKey, "metadata: {annotations: null}"))
		r.at("1h59m", "a b c")
		r.at("2h5m", "b")
	})
}

func TestCap(t *testing.T) {
	inBubble(t, "a b c", func(r *rig) {
		r.hourly("plimsoll.io/max-deletions: '2'", notKept)
		r.at("1h5m", "a b c")
		r.shows(lastRunType, "OverCap: examined 3, deleted 0; 3 objects are selected, and plimsoll.io/max-deletions allows 2")

		// What appears after the count is not covered by it.
		r.Edit("pods/shop/a", "metadata: {labels: {keep: 'y'}}")
		var lists atomic.Int32
		r.Before(func(request string) error {
			if request == "list pods" && lists.Add(1) == 2 {
				r.Pod("after", "")
			}
			return nil
		})
		r.at("2h5m", "a after")
	})
}

func TestTheCapCoversEveryAttemptAtARun(t *testing.T) {
	inBubble(t, "a b", func(r *rig) {
		r.hourly("plimsoll.io/max-deletions: '2'", "true")
		r.at("1h0.5s", "b")
		r.stale.Store(true)
		r.Pod("c", "")
		r.at("1h1m", "b c")
		r.stale.Store(false)
		r.at("1h5m", "b c")
		r.shows(lastRunType, "OverCap: examined 3, deleted 1; 3 objects are selected")
	})
}

func TestAnInvalidPolicySaysSoAndDeletesNothing(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.hourly("plimsoll.io/dry-run: 'yes'", "true")
		r.at("3h", "a")
		r.shows(readyType, "Invalid: metadata.annotations[plimsoll.io/dry-run]")
	})
}

func TestAnIdlePolicyCostsNoRequest(t *testing.T) {
	inBubble(t, "a", func(r *rig) {
		r.hourly("", "true")
		r.Before(func(request string) error {
			t.Error(request)
			return fmt.Errorf("unexpected: %s", request)
		})
		r.notify()
		r.at("59m", "a")
	})
}
