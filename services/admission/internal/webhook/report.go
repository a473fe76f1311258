package webhook

import (
	"fmt"
	"path"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Any number of objects can violate a policy, so their Events get a small share of the recorder's rate.
const (
	objectEventsPerSecond = 0.25
	objectEventBurst      = 10
)

// Recorder writes Events at a bounded rate, and never blocks.
type Recorder interface {
	Record(kube.Event)
}

// reporter counts results, and turns those worth hearing about into Events.
type reporter struct {
	events    Recorder
	onObjects *rate.Limiter
}

func newReporter(events Recorder) *reporter {
	return &reporter{events: events, onObjects: rate.NewLimiter(objectEventsPerSecond, objectEventBurst)}
}

func (r *reporter) report(c call, results []policy.Result, allowed bool) {
	// An Event about an Event would itself be reviewed, and could cause another.
	quiet := r.events == nil || c.caller != apiServer || c.request.DryRun || c.request.Resource.Resource == "events"
	var denier *policy.Info
	for _, result := range results {
		member := c.snapshot.Member(result.Policy)
		member.Tally.Add(result.Outcome)
		// A policy's results are in a row, and together count as one denial.
		if !allowed && result.Policy != denier && result.Blocks() {
			denier = result.Policy
			member.Tally.AddDenial()
		}
		switch {
		case quiet:
		case result.Outcome == policy.Fail || result.Outcome == policy.Error:
			r.violation(c.request, member.Entry.Object, result, allowed)
		case result.Outcome == policy.Pass && allowed && member.Entry.Object.Kind != "" && c.snapshot.Settings.WantsSuccessEvent(actionOf(result)):
			r.events.Record(kube.Event{Object: member.Entry.Object, Reason: "PolicyApplied", Action: actionOf(result), Message: describe(c.request) + ": " + verdictOf(c.request, result)})
		}
	}
}

func actionOf(result policy.Result) string {
	if result.Rule.Type == policy.Mutate {
		return "Resource Mutated"
	}
	return "Resource Passed"
}

func (r *reporter) violation(request *policy.Request, source kube.ObjectRef, result policy.Result, allowed bool) {
	reason, verdict := "PolicyViolation", verdictOf(request, result)
	if result.Outcome == policy.Error {
		reason = "PolicyError"
	}
	action := "Resource Passed"
	if !allowed {
		action = "Resource Blocked"
	}
	// Rego has no single object to put an Event on.
	if source.Kind != "" {
		r.events.Record(kube.Event{Object: source, Warning: true, Reason: reason, Action: action, Message: describe(request) + ": " + verdict})
	}

	uid := jsonvalue.String(request.Object, "metadata", "uid")
	if allowed && uid != "" && r.onObjects.Allow() {
		object := kube.ObjectRef{
			APIVersion: request.Kind.GroupVersion().String(), Kind: request.Kind.Kind,
			Namespace: snapshot.NamespaceOf(request), Name: snapshot.NameOf(request), UID: uid,
		}
		r.events.Record(kube.Event{Object: object, Warning: true, Reason: reason, Action: action, Message: fmt.Sprintf("policy %s: %s", result.Policy.Key(), verdict)})
	}
}

func verdictOf(request *policy.Request, result policy.Result) string {
	text := string(result.Outcome)
	if result.Rule.Name != "" {
		text = "[" + result.Rule.Name + "] " + text
	}
	if result.Blocks() {
		text += " (blocked)"
	}
	// A message can quote the object, and more people may read Events than Secrets.
	if !request.IsSensitive() && result.Outcome != policy.Pass && result.Message != "" {
		text += "; " + result.Message
	}
	return text
}

func describe(request *policy.Request) string {
	return request.Kind.Kind + " " + path.Join(snapshot.NamespaceOf(request), snapshot.NameOf(request))
}
