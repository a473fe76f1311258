package catalog

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// ceilingFactor times its quota is the most that is loaded of a namespace. The room between is for what was stored
// before the quota, or past the check.
const ceilingFactor = 2

// Quota is what one namespace may hold of one kind. The zero value is no limit.
type Quota struct {
	Count int
	// Bytes is the sum of [Entry.Size].
	Bytes int
	// Flags names the flags that set it.
	Flags string
}

// Quotas are for the namespaced kinds.
type Quotas struct{ Policies, Exceptions Quota }

// Register adds the flags to a set.
func (q *Quotas) Register(flags *pflag.FlagSet) {
	q.Policies.Flags = "--namespace-max-policies or --namespace-max-policy-bytes"
	flags.IntVar(&q.Policies.Count, "namespace-max-policies", 1000, "policies of each kind that one namespace may have")
	flags.IntVar(&q.Policies.Bytes, "namespace-max-policy-bytes", 2<<20, "`bytes` that those may take together")
	q.Exceptions.Flags = "--namespace-max-exceptions or --namespace-max-exception-bytes"
	flags.IntVar(&q.Exceptions.Count, "namespace-max-exceptions", 5000, "PolicyExceptions of each API group that one namespace may have")
	flags.IntVar(&q.Exceptions.Bytes, "namespace-max-exception-bytes", 4<<20, "`bytes` that those may take together")
}

// Check refuses a flag's value that is out of range.
func (q Quotas) Check() error {
	const most = math.MaxInt32 / ceilingFactor
	var errs []error
	for _, quota := range []Quota{q.Policies, q.Exceptions} {
		if min(quota.Count, quota.Bytes) < 1 || max(quota.Count, quota.Bytes) > most {
			errs = append(errs, fmt.Errorf("%s is not from 1 to %d", quota.Flags, most))
		}
	}
	return errors.Join(errs...)
}

// Of returns the quota of a kind.
func (q Quotas) Of(kind engine.Kind) Quota {
	switch {
	case !kind.Namespaced:
		return Quota{}
	case kind.Role == engine.RoleException:
		return q.Exceptions
	}
	return q.Policies
}

// Ceiling is the most that a service loads of one namespace.
func (q Quota) Ceiling() storeclient.NamespaceLimit {
	return storeclient.NamespaceLimit{Objects: uint32(ceilingFactor * q.Count), Bytes: uint64(ceilingFactor * q.Bytes)}
}

// OverCeiling is the problem of each document of a kind in a namespace that has more than the ceiling.
func (q Quota) OverCeiling(kind engine.Kind, namespace string) error {
	return overCeilingError{fmt.Sprintf(
		"namespace %s has more than twice its quota of %d %s.%s or %d bytes, so none of them is in force. Delete some, or have an administrator raise %s",
		namespace, q.Count, kind.Resource, kind.Group, q.Bytes, q.Flags)}
}

type overCeilingError struct{ message string }

func (e overCeilingError) Error() string { return e.message }

// IsOverCeiling reports whether a problem is that of the document's namespace, and not its own.
func IsOverCeiling(problem error) bool { return errors.As(problem, new(overCeilingError)) }

// Within returns a Subscriber whose subscriptions have the quota's ceiling.
func (subscribe Subscriber[T]) Within(quota Quota) Subscriber[T] {
	return func(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[T]) View[T] {
		s.NamespaceLimit = quota.Ceiling()
		return subscribe(ctx, s, h)
	}
}
