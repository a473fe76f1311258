package webhook

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	callsService = `context: [{name: reply, apiCall: {service: {url: "https://service.example"}}}]`
	deniesByCall = `message: refused, allowExistingViolations: false, deny: {conditions: {any: [{key: "{{ reply.bad }}", operator: Equals, value: true}]}}`
	plainMap     = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"web","uid":"1"}}`
)

// onMaps is a ClusterPolicy for ConfigMaps.
func onMaps(spec, entries, validate string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {background: false, %s rules: [
		{name: r, match: {resources: {kinds: [ConfigMap]}}, %s, validate: {%s %s}}]}}`, spec, entries, validate, deniesByCall)
}

// slowRig has a service that takes its time to call everything bad, and processors that are always busy.
type slowRig struct {
	*rig
	gate  *waiting.Gate
	takes time.Duration
	calls atomic.Int64

	mu       sync.Mutex // guards the rest
	reasons  []string
	reported reported
}

func newSlowRig(t *testing.T, takes time.Duration, policies ...string) *slowRig {
	r := &slowRig{rig: newRig(t, policies...), takes: takes}
	r.gate = waiting.NewGate(waiting.GateConfig{Calls: 32, QueueTimeout: 10 * time.Second, Patience: 5 * time.Second})
	r.current.Env.HTTP, r.current.Env.Objects, r.config.Reports, r.reporter.events = r, r, r, r
	r.limits.evaluationLimiter = &evaluationLimiter{least: 2, limit: 2, busy: func() bool { return true }}
	return r
}

func (r *slowRig) Send(ctx context.Context, _ policy.HTTPCall) (policy.HTTPAnswer, error) {
	return policy.HTTPAnswer{Status: 200, Body: map[string]any{"bad": true}}, r.gate.Do(ctx, "the service", "", func(ctx context.Context) error {
		r.calls.Add(1)
		select {
		case <-time.After(r.takes):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (r *slowRig) Read(context.Context, policy.Query) (map[string]any, error) {
	return map[string]any{"metadata": map[string]any{"labels": map[string]any{"tier": "strict"}}}, nil
}

func (r *slowRig) Record(event kube.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if event.Object.Kind != "ConfigMap" {
		r.reasons = append(r.reasons, event.Reason)
	}
}

func (r *slowRig) Add(review *backgroundv1.Review) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported.Add(review)
}

func TestOnlyWhatCannotChangeTheAnswerIsJudgedAfterIt(t *testing.T) {
	const (
		readsOwnKind = `context: [{name: all, apiCall: {urlPath: /api/v1/configmaps}}, {name: reply, apiCall: {service: {url: "https://service.example"}}}]`
		readsOneMap  = `context: [{name: one, configMap: {name: settings}}, {name: reply, apiCall: {service: {url: "https://service.example"}}}]`
		readsGlobal  = `context: [{name: reply, globalReference: {name: g}}]`
		global       = "\n---\n" + `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {apiCall: {service: {url: "https://service.example"}}}}`
		stored       = `"oldObject":{"metadata":{"name":"web","uid":"1","resourceVersion":"5"},"data":{"k":"v"}}`
	)
	cel := func(actions string) string {
		return catalogtest.Validating("p", "configmaps", "!http.Get('https://service.example').bad", "evaluation: {background: {enabled: false}}", "validationActions: "+actions)
	}
	override := func(to, where string) string {
		return "failureActionOverrides: [{action: " + to + ", " + where + "}],"
	}
	for name, test := range map[string]struct{ policy, want string }{
		"Audit":                  {onMaps("failurePolicy: Fail,", callsService, ""), "later"},
		"Audit with a warning":   {onMaps("emitWarning: true,", callsService, ""), "warned"},
		"Enforce":                {onMaps("", callsService, "failureAction: Enforce,"), "denied"},
		"enforced here":          {onMaps("", callsService, override("Enforce", "namespaces: [shop]")), "denied"},
		"enforced by a label":    {onMaps("", callsService, override("Enforce", "namespaceSelector: {matchLabels: {tier: strict}}")), "denied"},
		"enforced elsewhere":     {onMaps("", callsService, override("Enforce", "namespaces: [bank]")), "later"},
		"audited here":           {onMaps("", callsService, "failureAction: Enforce, "+override("Audit", "namespaces: [shop]")), "later"},
		"the first rule only":    {onMaps("applyRules: One,", callsService, ""), "waited"},
		"reads what it admits":   {onMaps("", readsOwnKind, ""), "waited"},
		"reads another by name":  {onMaps("", readsOneMap, ""), "later"},
		"through a global entry": {onMaps("", readsGlobal, "") + global, "later"},
		"CEL that audits":        {cel("[Audit]"), "later"},
		"CEL that warns":         {cel("[Audit, Warn]"), "warned"},
	} {
		for _, review := range []string{reviewOf("CREATE", "ConfigMap", plainMap), reviewOf("UPDATE", "ConfigMap", plainMap, stored)} {
			synctest.Test(t, func(t *testing.T) {
				r, began := newSlowRig(t, 3*time.Second, test.policy), time.Now()
				reply, got, wantReported := r.ask("/validate", review), "waited", "[p fail]"
				switch {
				case !reply.Allowed:
					got, wantReported = "denied", "[]"
				case reply.Warnings != nil:
					got = "warned"
				case time.Since(began) == 0:
					got = "later"
				}
				r.Drain()
				tally := r.current.Member(r.current.Entries[0].Policy.Info()).Tally
				counts := fmt.Sprint(r.calls.Load(), tally[0].Load(), tally[1].Load(), tally[2].Load())
				if got != test.want || fmt.Sprint(r.reported) != wantReported || fmt.Sprint(r.reasons) != "[PolicyViolation]" || counts != "1 0 1 0" {
					t.Errorf("%s: %s, want %s; reported %v; Events %v; calls, passes, failures and errors %s", name, got, test.want, r.reported, r.reasons, counts)
				}
			})
		}
	}
}

func TestShutdownCutsAPostponedRuleShortAndStillReportsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newSlowRig(t, time.Hour, onMaps("", callsService, "")), time.Now()
		r.ask("/validate", reviewOf("CREATE", "ConfigMap", plainMap))
		r.Drain()
		if time.Since(began) != laterDrainTime || fmt.Sprint(r.reported) != "[p error]" {
			t.Errorf("after %s, %v was reported", time.Since(began), r.reported)
		}
	})
}

func TestAHungServiceHoldsUpNoOtherReview(t *testing.T) {
	padded := func(review string, size int) string { return review + strings.Repeat(" ", size) }
	for _, action := range []string{"Audit", "Enforce"} {
		synctest.Test(t, func(t *testing.T) {
			const seconds, perSecond = 15, 50
			r := newSlowRig(t, time.Hour, onMaps("", callsService, "failureAction: "+action+","), catalogtest.Validating("pods", "pods", "true"))
			var reviews sync.WaitGroup
			for i := range seconds * perSecond {
				size := 0
				if i%perSecond == 0 {
					size = 900 << 10
				}
				reviews.Go(func() {
					began := time.Now()
					allowed := r.ask("/validate", padded(reviewOf("CREATE", "ConfigMap", plainMap), size)).Allowed
					if took := time.Since(began); allowed != (action == "Audit") || allowed && took > 100*time.Millisecond {
						t.Errorf("under %s, allowed is %t after %s", action, allowed, took)
					}
				})
				time.Sleep(time.Second / perSecond)
				began := time.Now()
				if !r.ask("/validate", padded(reviewOf("CREATE", "Pod", plainPod), i%2*(40<<10))).Allowed || time.Since(began) > 0 {
					t.Fatalf("under %s, a Pod was refused or waited %s", action, time.Since(began))
				}
			}
			reviews.Wait()
			r.Drain()
			if len(r.reasons) != seconds*perSecond || r.limits.active != 0 || !r.limits.inFlight.TryAcquire(maxBytesInFlight) {
				t.Errorf("under %s there were %d Events, and %d slots or some room is still held", action, len(r.reasons), r.limits.active)
			}
		})
	}
}

func TestRequestsDoNotQueueBehindAHungGlobalEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSlowRig(t, time.Hour, onMaps("", `context: [{name: reply, globalReference: {name: g}}]`, "failureAction: Enforce,"),
			`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {apiCall: {service: {url: "https://service.example"}}}}`)
		var reviews sync.WaitGroup
		flood := func(longest time.Duration) {
			for i := range 10 {
				reviews.Go(func() {
					began := time.Now()
					if r.ask("/validate", reviewOf("CREATE", "ConfigMap", plainMap)).Allowed || i > 0 && time.Since(began) > longest {
						t.Errorf("a ConfigMap was allowed, or waited %s", time.Since(began))
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			if began := time.Now(); !r.ask("/validate", reviewOf("CREATE", "Pod", plainPod)).Allowed || time.Since(began) > 0 {
				t.Errorf("a Pod was refused or waited %s", time.Since(began))
			}
			reviews.Wait()
		}
		flood(9 * time.Second)
		flood(200 * time.Millisecond)
	})
}

func TestCostlyReviewsQueueApartFromCheapOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Past its loops, the policy stands still in a read. That stands for more work, which takes no time here.
		const costly = "object.l.all(a, object.l.all(b, a == b)) && resource.Get('v1', 'services', 'shop', 'a') != null"
		r := newSlowRig(t, 0, catalogtest.Validating("p", "configmaps", costly))
		var running atomic.Int64
		r.current.Env = r.current.Env.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
			running.Add(1)
			time.Sleep(time.Second)
			return next(ctx, lookup)
		})
		var reviews sync.WaitGroup
		for range runtime.GOMAXPROCS(0) + 2 {
			reviews.Go(func() {
				if reply := r.ask("/validate", reviewOf("CREATE", "ConfigMap", `{"l":[`+strings.Repeat("1,", 300)+`1]}`)); !reply.Allowed {
					t.Error(reply.Status.Message)
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		if r.ask("/validate", reviewOf("CREATE", "Pod", plainPod)); time.Since(began) > 0 || running.Load() != int64(runtime.GOMAXPROCS(0)) {
			t.Errorf("a Pod waited %s beside %d costly evaluations", time.Since(began), running.Load())
		}
		reviews.Wait()
	})
}
