// Package waiting keeps a request that waits for something outside from holding what other requests need.
//
// A [Gate] stands before a source. It shares out the calls that may be open, and fails at once those that keep going
// unanswered. A [Room] takes in the requests that wait, so that they can give up their evaluation slot, their connection's
// place and the room for their body. Both divide what they have by [Lane].
//
// The context says who asks, and what that request holds. Without either, a Gate still works and a wait is just a call.
// Nothing here does I/O.
package waiting

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var (
	// ErrPostponed is for a lookup that was not made, because its rule will be judged after the answer.
	ErrPostponed = errors.New("the rule is judged after the answer")
	// ErrDown is wrapped for a lookup that was not made, because those before it went unanswered.
	ErrDown = errors.New("has not answered the last lookups like this one")
	// ErrCrowded is wrapped for a wait that was cut short, because too many like it are in progress.
	ErrCrowded = errors.New("too many requests are waiting")
)

// Lane is who waits for what. Trouble in one lane leaves a share for every lane that differs in any field.
type Lane struct {
	// Destination is a service, a registry or an API group, in words that fit an error.
	Destination string
	Rule        string
	// Tenant is the namespace of the request, or the user where there is none to trust.
	Tenant string
}

// Postponer decides whether the rule that is running can be judged later.
type Postponer interface {
	// Postpone is called on the lookup's goroutine, before a wait. After true, the rule's result must not be used.
	Postpone() bool
}

// Asker is the context of a rule's lookup.
type Asker struct {
	context.Context

	Policy    *policy.Info
	Rule      *policy.Rule
	Namespace string
	// Arrived is as in policy.Request.
	Arrived time.Time
	// Postponer is nil if the lookup must be made now.
	Postponer Postponer
	// Group is set if the evaluation makes other lookups at the same time.
	Group *Group
}

type askerKey struct{}

// Value implements context.Context.
func (a *Asker) Value(key any) any {
	if key == (askerKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func askerOf(ctx context.Context) *Asker {
	asker, _ := ctx.Value(askerKey{}).(*Asker)
	return asker
}

type changeKey struct{}

// AfterChange marks the scan of objects that have just changed. What was created before them must be found, as for a request.
func AfterChange(ctx context.Context) context.Context {
	return context.WithValue(ctx, changeKey{}, time.Now())
}

// Arrived returns when the request or change behind a lookup arrived. If there is none, it returns the present.
func Arrived(ctx context.Context) (arrived time.Time, isKnown bool) {
	if asker := askerOf(ctx); asker != nil && !asker.Arrived.IsZero() {
		return asker.Arrived, true
	}
	if changed, found := ctx.Value(changeKey{}).(time.Time); found {
		return changed, true
	}
	return time.Now(), false
}

// RuleOf returns the rule behind a lookup, or nil if that is not known.
func RuleOf(ctx context.Context) *policy.Rule {
	if asker := askerOf(ctx); asker != nil {
		return asker.Rule
	}
	return nil
}

// PolicyOf returns the policy behind a lookup, or nil if that is not known.
func PolicyOf(ctx context.Context) *policy.Info {
	if asker := askerOf(ctx); asker != nil {
		return asker.Policy
	}
	return nil
}

func postpones(ctx context.Context) bool {
	asker := askerOf(ctx)
	return asker != nil && asker.Postponer != nil && asker.Postponer.Postpone()
}

// LaneOf returns the lane of a lookup.
func LaneOf(ctx context.Context, destination string) Lane {
	lane := Lane{Destination: destination}
	if asker := askerOf(ctx); asker != nil {
		lane.Tenant = asker.Namespace
		if asker.Policy != nil && asker.Rule != nil {
			lane.Rule = asker.Policy.Kind.Kind + " " + asker.Policy.Key() + " " + asker.Rule.Name
		}
	}
	if visit := visitOf(ctx); visit != nil {
		lane.Tenant = cmp.Or(visit.tenant, lane.Tenant)
	}
	return lane
}

type scanKey struct{}

// InScan marks the evaluation of one stored object. A scan takes objects in turn, so it gives up on a silent destination
// for all namespaces, and tries it less often. It must come back to an object for which skipped is set.
func InScan(ctx context.Context, skipped *atomic.Bool) context.Context {
	return context.WithValue(ctx, scanKey{}, skipped)
}

// IsScan reports whether a context comes from InScan.
func IsScan(ctx context.Context) bool { return ctx.Value(scanKey{}) != nil }

// RetryInScan has a scan come back to its object, because a lookup met an outage. Outside a scan it does nothing.
func RetryInScan(ctx context.Context) {
	if skipped, inScan := ctx.Value(scanKey{}).(*atomic.Bool); inScan {
		skipped.Store(true)
	}
}
