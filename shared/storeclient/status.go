package storeclient

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
)

// freshFor is how recently the store must have heard from its source.
const freshFor = 10 * time.Second

// State is the health of one view. The view keeps retrying in every state, and keeps its objects in all but
// Absent and OverBudget.
type State string

// The states of a view.
const (
	// Disconnected means that no store answers, or none has yet.
	Disconnected State = "Disconnected"
	// Syncing means that a list is under way.
	Syncing State = "Syncing"
	// Ready means that the view is complete and the store's watch is open.
	Ready State = "Ready"
	// Absent means that the API server definitely does not serve this version of the resource, as when a CRD is
	// not installed. The view is synced and empty.
	Absent State = "Absent"
	// Forbidden means that this service, or the store, may not list the resource.
	Forbidden State = "Forbidden"
	// Unavailable means that the API server, an aggregated API or the folder does not answer the store.
	Unavailable State = "Unavailable"
	// OverBudget means that the objects exceed the byte budget. The view is emptied and is not synced.
	OverBudget State = "OverBudget"
	// Invalid means that the subscription is malformed, or that the resource cannot be watched as asked.
	Invalid State = "Invalid"
)

// Status describes a view at one moment.
type Status struct {
	State State
	// Message gives the cause of a state other than Ready.
	Message string
	// Synced means that the view holds a complete set, however old. If it is false, the set is unknown, not empty.
	Synced bool
	// Revision is the newest resourceVersion that the view reflects, or a counter for a folder.
	Revision uint64
	// CompleteTo is the revision up to which the view has every change, or zero if the store does not say. It can be
	// below Revision while changes arrive. Without [Subscription.Progress] it may be a heartbeat late, and
	// in a bulk subscription it advances only with a change.
	CompleteTo uint64
	// Confirmed is when the view was last known to be current. It is zero if it never was.
	Confirmed time.Time
	// Objects and Bytes measure the view as it was streamed. Bytes is what counts against the budget.
	Objects int
	Bytes   uint64
}

// Fresh reports whether the view is synced, Ready or Absent, and was confirmed in the last 10 seconds.
// It can turn false with no call to Notify.
func (s Status) Fresh() bool {
	return s.Synced && (s.State == Ready || s.State == Absent) && s.Age() < freshFor
}

// Age is the time since Confirmed. It is the longest possible duration for a view that never was.
func (s Status) Age() time.Duration { return time.Since(s.Confirmed) }

func stateOf(state storev1.State) State {
	switch state {
	case storev1.State_STATE_SYNCING:
		return Syncing
	case storev1.State_STATE_READY:
		return Ready
	case storev1.State_STATE_ABSENT:
		return Absent
	case storev1.State_STATE_FORBIDDEN:
		return Forbidden
	case storev1.State_STATE_OVER_BUDGET:
		return OverBudget
	case storev1.State_STATE_INVALID:
		return Invalid
	default: // Also a state from a newer store.
		return Unavailable
	}
}

// stateAfter is the state of a view whose stream ended with err.
func stateAfter(err error) State {
	switch status.Code(err) {
	case codes.InvalidArgument:
		return Invalid
	case codes.Unauthenticated, codes.PermissionDenied:
		return Forbidden
	default:
		return Disconnected
	}
}

// streamClock places the store's messages on the local clock, so that a heartbeat that waited in a
// buffer does not count as recent. It needs no agreement between the two wall clocks.
type streamClock struct {
	opened time.Time
	age    time.Duration
}

// maxDrift is the divisor for how far two monotonic clocks may run apart: one part in a thousand.
const maxDrift = 1000

// sentAt returns when a message was sent, given the age of the stream at that moment.
func (c *streamClock) sentAt(age time.Duration, now time.Time) time.Time {
	c.opened = c.opened.Add((age - c.age) / maxDrift)
	c.age = age
	if latest := now.Add(-age); latest.Before(c.opened) {
		c.opened = latest
	}
	return c.opened.Add(age)
}
