package leader

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

var errHeld = errors.New("another candidate holds the Lease")

// lease is one candidate's view of the Lease. It is used by one goroutine at a time.
type lease struct {
	client   Client
	ref      kube.Ref
	identity string
	duration time.Duration

	seen      coordinationv1.Lease
	seenAt    time.Time // when seen was first read
	claimed   bool      // a write was sent, so the Lease may be ours even if no reply came
	wroteLast bool      // seen is the reply to the last write
}

func newLease(client Client, namespace, name, identity string, duration time.Duration) *lease {
	ref := kube.Ref{Resource: coordinationv1.SchemeGroupVersion.WithResource("leases"), Namespace: namespace, Name: name}
	return &lease{client: client, ref: ref, identity: identity, duration: duration}
}

// claim takes or renews the Lease.
func (l *lease) claim(ctx context.Context) error {
	// The holder knows the Lease from its own last write, and the update fails if that is out of date.
	if l.wroteLast {
		if err := l.write(ctx, l.seen, false); !lostRace(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	var current coordinationv1.Lease
	err := l.client.Get(ctx, l.ref, &current)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return err
	}
	// Deleting the Lease does not end its holder's term, so what was last seen still counts.
	if !missing && current.ResourceVersion != l.seen.ResourceVersion {
		l.seen, l.seenAt = current, time.Now()
	}
	if holder := ptr.Deref(l.seen.Spec.HolderIdentity, ""); holder != "" && holder != l.identity {
		if time.Since(l.seenAt) < time.Duration(ptr.Deref(l.seen.Spec.LeaseDurationSeconds, 0))*time.Second {
			return errHeld
		}
	}
	return l.write(ctx, current, missing)
}

func (l *lease) write(ctx context.Context, current coordinationv1.Lease, missing bool) (err error) {
	l.claimed = true
	current.Spec = l.renewed(current.Spec)
	var stored coordinationv1.Lease
	if missing {
		current.Namespace, current.Name = l.ref.Namespace, l.ref.Name
		err = l.client.Create(ctx, l.ref, &current, &stored)
	} else {
		err = l.client.Update(ctx, l.ref, &current, &stored)
	}
	l.wroteLast = err == nil
	if err == nil {
		l.seen, l.seenAt = stored, time.Now()
	}
	return err
}

func (l *lease) renewed(spec coordinationv1.LeaseSpec) coordinationv1.LeaseSpec {
	now := metav1.NowMicro()
	if ptr.Deref(spec.HolderIdentity, "") != l.identity {
		if spec.AcquireTime != nil {
			spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, 0) + 1)
		}
		spec.HolderIdentity, spec.AcquireTime = new(l.identity), &now
	}
	spec.RenewTime, spec.LeaseDurationSeconds = &now, new(int32((l.duration+time.Second-1)/time.Second))
	return spec
}

// release frees the Lease if it is ours. A conflict means that a cancelled renewal landed after all.
func (l *lease) release(ctx context.Context) error {
	for l.claimed {
		var current coordinationv1.Lease
		err := l.client.Get(ctx, l.ref, &current)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if ptr.Deref(current.Spec.HolderIdentity, "") != l.identity {
			break
		}
		current.Spec.HolderIdentity = nil
		if err := l.client.Update(ctx, l.ref, &current, nil); !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
