package generate

import (
	"errors"
	"path"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	conditionType = "BackgroundApplied"

	reasonForbidden = "Forbidden"
	reasonConflict  = "Conflict"
	reasonFailed    = "Failed"
	// reasonUnknownRequest is for objects that cannot be kept in line without the request that they were made for.
	reasonUnknownRequest = "UnknownRequest"

	// maxProblemBytes bounds what each failing job holds.
	maxProblemBytes = 512
)

// problem is what keeps a rule from its work.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func problemOf(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	p := &problem{reasonFailed, err.Error()}
	// Quotas and webhooks answer 403 too. Only the authorizer speaks of the user.
	if apierrors.IsForbidden(err) && strings.Contains(strings.ToLower(p.message), `forbidden: user "`) {
		p.reason = reasonForbidden
	}
	p.message = truncate.Bytes(p.message, maxProblemBytes)
	return p
}

func (p *problem) about(trigger string) *problem {
	if trigger == "" {
		return p
	}
	return &problem{p.reason, "for " + trigger + ": " + p.message}
}

func describe(object *unstructured.Unstructured) string {
	return path.Join(object.GetKind(), object.GetNamespace(), object.GetName())
}

// trouble returns one of the rule's problems. It keeps to the same one while that lasts, so that status is not
// written for each trigger that fails.
func (r *rule) trouble() *problem {
	if r.problem != nil {
		return r.problem
	}
	var found *problem
	for _, list := range [][]*job{r.queue.refused, r.queue.delayed, r.queue.ready} {
		for _, j := range list {
			switch {
			case j.problem == nil:
			case r.reported != nil && *j.problem == *r.reported:
				return r.reported
			case found == nil:
				found = j.problem
			}
		}
	}
	for _, feeds := range []map[*objectwatch.Feed]bool{r.triggers, r.generated, r.sources} {
		for f := range feeds {
			if p := feedProblem(f); p != nil && (found == nil || r.reported != nil && *p == *r.reported) {
				found = p
			}
		}
	}
	return found
}

func feedProblem(f *objectwatch.Feed) *problem {
	status := f.Status()
	message := "cannot watch " + f.Resource.GroupResource().String() + ": " + status.Message
	switch status.State {
	case storeclient.Forbidden:
		return &problem{reasonForbidden, message}
	case storeclient.OverBudget, storeclient.Invalid:
		return &problem{reasonFailed, message}
	default:
		return nil
	}
}

// hasCaughtUp is false until the rule has had its first try at every trigger.
func (r *rule) hasCaughtUp() bool {
	for _, caught := range r.triggers {
		if !caught {
			return false
		}
	}
	return r.record != nil && len(r.queue.ready) == 0
}

// report gives each policy one condition, and an Event when it fails.
func (s *session) report() {
	wanted := map[*catalog.Entry]metav1.Condition{}
	for _, entry := range s.snapshot.Entries {
		if next, known := s.conditionOf(entry); known {
			wanted[entry] = next
		} else if was, found := s.reported[entry]; found {
			wanted[entry] = was
		}
	}
	failures := 0
	for entry, next := range wanted {
		if next.Status == metav1.ConditionFalse {
			failures++
		}
		if s.reported[entry] == next {
			continue
		}
		if s.conditions.Set(entry, next); next.Status == metav1.ConditionFalse {
			s.Log.Warn("a rule cannot do its work", "kind", entry.Kind.Kind, "policy", entry.Policy.Info().Key(), "cause", next.Message)
			s.Record(kube.Event{Object: entry.Object, Warning: true, Reason: "PolicyError", Message: next.Message})
		}
	}
	s.reported = wanted
	s.metrics.failing.Set(float64(failures))
}

func (s *session) conditionOf(entry *catalog.Entry) (next metav1.Condition, known bool) {
	if entry.Problem != nil || entry.Policy == nil || !Uses(entry.Policy.Info()) {
		return next, false
	}
	if p := held(entry); p != nil {
		return failing(p, ""), true
	}
	info := entry.Policy.Info()
	next, known = metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Succeeded", Message: "Every trigger has been dealt with."}, true
	for _, written := range info.Rules {
		r := s.rules[keyOf(info.Kind.Kind, info.Namespace, info.Name, written.Name)]
		if r == nil || written.Effect == nil {
			continue
		}
		if r.reported = r.trouble(); r.reported != nil {
			return failing(r.reported, r.Name), true
		}
		known = known && r.hasCaughtUp()
	}
	return next, known
}

func failing(p *problem, rule string) metav1.Condition {
	message := p.message
	if rule != "" {
		message = "rule " + rule + ": " + message
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: p.reason, Message: message}
}

// reportAll is for trouble that stops every rule.
func (c *Controller) reportAll(conditions *policystatus.Writer, err error) {
	failures := 0
	for _, entry := range c.Policies.Current().Entries {
		if entry.Problem == nil && entry.Policy != nil && Uses(entry.Policy.Info()) {
			conditions.Set(entry, failing(problemOf(err), ""))
			failures++
		}
	}
	c.metrics.failing.Set(float64(failures))
}

type metrics struct {
	writes, requests   *prometheus.CounterVec
	failures, orphaned prometheus.Counter
	pending, failing   prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	m := metrics{
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_generate_writes_total", Help: "Objects that rules have created, updated, deleted or mutated.",
		}, []string{"action"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_generate_requests_total", Help: "Requests from admission, for each rule, by what came of them.",
		}, []string{"outcome"}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "plimsoll_generate_failures_total", Help: "Tries of a rule on a trigger that failed."}),
		orphaned: prometheus.NewCounter(prometheus.CounterOpts{Name: "plimsoll_generate_orphaned_rules_total", Help: "Deleted rules whose objects stay because their last version is not known."}),
		pending:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "plimsoll_generate_pending", Help: "Pairs of a rule and a trigger that wait, or wait to be tried again."}),
		failing:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "plimsoll_generate_failing_policies", Help: "Policies whose condition BackgroundApplied is False."}),
	}
	// An alert on an increase misses the first sample of a series.
	m.requests.WithLabelValues("failed")
	m.requests.WithLabelValues("unproven")
	registry.MustRegister(m.writes, m.requests, m.failures, m.orphaned, m.pending, m.failing)
	return m
}
