package generate

import (
	"errors"
	"log/slog"
	"path"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	conditionType = policystatus.BackgroundApplied

	reasonForbidden = "Forbidden"
	reasonConflict  = "Conflict"
	reasonFailed    = "Failed"
	// reasonUnknownRequest is for objects that cannot be kept in line without the request that they were made for.
	reasonUnknownRequest = "UnknownRequest"

	cannotWatch = "cannot watch "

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
	// Quotas and webhooks answer 403 too. No typed error tells them apart, but only the authorizer names the user.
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

// currentProblem returns one of the rule's problems. It keeps to the same one while that lasts, so that status is not
// written for each trigger that fails.
func (r *rule) currentProblem() *problem {
	if r.problem != nil {
		return r.problem
	}
	var found *problem
	for _, list := range append([][]*job{r.queue.refused, r.queue.delayed, r.queue.running}, r.queue.lanes[:]...) {
		for _, j := range list {
			switch {
			case j.state == finished, j.tries == nil, j.problem == nil, time.Now().Before(j.quietUntil):
			case r.reported != nil && *j.problem == *r.reported:
				return r.reported
			case found == nil:
				found = j.problem
			}
		}
	}
	for _, watches := range []map[*objectwatch.Watch]bool{r.triggers, r.generated, r.sources} {
		for watch := range watches {
			if p := watchProblem(watch); p != nil && (found == nil || r.reported != nil && *p == *r.reported) {
				found = p
			}
		}
	}
	return found
}

func watchProblem(watch *objectwatch.Watch) *problem {
	status := watch.Status()
	message := cannotWatch + watch.Resource.GroupResource().String() + ": " + status.Message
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
	return r.record != nil && r.queue.hasTriedAll()
}

// reporter keeps the condition of each policy up to date.
type reporter struct {
	conditions *policystatus.Writer
	checkCalls func([]policy.Call) error
	record     func(kube.Event)
	log        *slog.Logger
	failing    prometheus.Gauge
	reported   map[*catalog.Entry]metav1.Condition
}

// report gives a condition and an Event to each policy that fails, and takes the condition from the others.
func (p *reporter) report(rules *ruleSet) {
	wanted := map[*catalog.Entry]metav1.Condition{}
	for _, entry := range rules.snapshot.Entries {
		if next, known := p.conditionOf(rules, entry); known {
			wanted[entry] = next
		} else if was, found := p.reported[entry]; found {
			wanted[entry] = was
		}
	}
	failures := 0
	for entry, next := range wanted {
		if next.Status == metav1.ConditionFalse {
			failures++
		}
		if p.reported[entry] == next {
			continue
		}
		switch {
		case next.Status == metav1.ConditionTrue:
			p.conditions.Remove(entry, conditionType)
			continue
		case strings.Contains(next.Message, cannotWatch):
			// A watch starts with the policy, which may be a moment before its role is granted.
			p.conditions.SetIfLasting(entry, next)
		default:
			p.conditions.Set(entry, next)
		}
		p.log.Warn("a rule cannot do its work", "kind", entry.Kind.Kind, "policy", entry.Policy.Info().Key(), "cause", next.Message)
		p.record(kube.Event{Object: entry.Object, Warning: true, Reason: "PolicyError", Message: next.Message})
	}
	p.reported = wanted
	p.failing.Set(float64(failures))
}

func (p *reporter) conditionOf(rules *ruleSet, entry *catalog.Entry) (next metav1.Condition, known bool) {
	if !hasEffects(entry) {
		return next, false
	}
	if held := holdOn(entry); held != nil {
		return failing(held, ""), true
	}
	info := entry.Policy.Info()
	next, known = metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue}, true
	for _, written := range info.Rules {
		r := rules.byKey[keyOf(info.Kind.Kind, info.Namespace, info.Name, written.Name)]
		if r == nil || written.Effect == nil {
			continue
		}
		if err := p.checkCalls(written.Effect.Calls); err != nil {
			return failing(&problem{policystatus.ReasonOfCall(err), "the background service " + err.Error()}, r.Name), true
		}
		r.reported = r.currentProblem()
		if r.reported != nil {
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

// reportAll is for a failure that stops every rule.
func (c *Controller) reportAll(conditions *policystatus.Writer, err error) {
	failures := 0
	for _, entry := range c.config.Policies.Current().Entries {
		if hasEffects(entry) {
			conditions.Set(entry, failing(problemOf(err), ""))
			failures++
		}
	}
	c.metrics.failing.Set(float64(failures))
}
