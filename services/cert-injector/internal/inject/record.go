package inject

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

const (
	// fieldManager is cainjector's, so that either program can take over from the other.
	fieldManager = "cert-manager-cainjector"

	// While its CA stays the same, a target is rewritten this often at most. That bounds a fight with another writer.
	rewriteInterval = 5 * time.Second
	rewriteBurst    = 10
	// slowRetry follows a write that changed nothing, and is the longest pause after one that was found invalid.
	slowRetry = 10 * time.Minute
)

type state string

const (
	injected state = "injected"
	pending  state = "pending"
	refused  state = "refused"
)

// record is what has been done about one target.
type record struct {
	state   state
	refusal string // the last one reported
	seen    bool   // in this pass

	// Until due, there is nothing to do about this version and this CA.
	version string
	ca      *authority
	due     time.Time

	writing, queued bool
	rewrites        *rate.Limiter
	retry           backoff.Retry
}

func (t *term) advance(ctx context.Context, r *record, target *target, fresh bool) {
	ca, err := t.authorityOf(ctx, target)
	switch {
	case r.writing:
		return
	case !fresh || errors.Is(err, errPending):
		t.wakeBy(t.now.Add(recheckInterval))
		return
	case err != nil:
		r.ca = nil
		t.refuse(r, target, err)
		return
	}
	if ca != r.ca {
		r.rewrites, r.retry = rate.NewLimiter(rate.Every(rewriteInterval), rewriteBurst), backoff.Retry{}
	}
	if ca != r.ca || target.version != r.version {
		r.ca, r.version, r.due, r.queued = ca, target.version, time.Time{}, false
	}
	if !t.now.Before(r.due) && (!r.queued || t.writes.free()) {
		t.reconcile(ctx, r, target)
	}
	if r.due.After(t.now) {
		t.wakeBy(r.due)
	}
}

func (t *term) authorityOf(ctx context.Context, target *target) (*authority, error) {
	if target.obstacle != "" {
		return nil, errors.New(target.obstacle)
	}
	return t.resolve(ctx, target.source)
}

func (t *term) reconcile(ctx context.Context, r *record, target *target) {
	p, err := planFor(target.slots, r.ca, t.config.Merge, t.now)
	r.queued = false
	switch {
	case err != nil || p.expiry.IsZero():
		r.due = t.now.Add(slowRetry)
	case !p.differs:
		r.due = p.expiry.Add(time.Millisecond)
	}
	switch {
	case err != nil:
		t.refuse(r, target, err)
		return
	case !p.differs:
		t.settle(r, target)
		return
	case r.state == injected:
		r.state = pending
	}
	switch {
	case !t.writes.free():
		r.queued = true
	case !r.rewrites.AllowN(t.now, 1):
		r.due = t.now.Add(rewriteInterval)
		t.config.Log.Warn("another writer keeps changing a bundle", "kind", target.kind.name, "name", target.name)
	default:
		r.writing = true
		t.start(&t.writes, func() func() {
			ctx, span := tracing.Root(ctx, "inject", tracing.About(target.ref().Resource.GroupResource().String(), "", target.name)...)
			err := t.config.Client.ApplyAs(ctx, target.ref(), fieldManager, target.patch(p.slots))
			tracing.End(span, err != nil)
			return func() { t.finishWrite(ctx, r, target, err) }
		})
	}
}

// finishWrite sets when to try the same version again. Usually the store brings a new one long before that.
func (t *term) finishWrite(ctx context.Context, r *record, target *target, err error) {
	now, result, longest := time.Now(), "failed", longestRetry
	// An admission policy's denial is also "invalid", and may be lifted with no change to the target.
	if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		longest = slowRetry
	}
	r.writing = false
	r.retry.Fail(firstRetry, longest)
	r.due = r.retry.Due
	switch {
	case err == nil:
		result, r.due, r.retry = "written", now.Add(slowRetry), backoff.Retry{}
		t.config.Log.InfoContext(ctx, "injected a CA", "kind", target.kind.name, "name", target.name, "source", r.ca.origin)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		result = "conflict"
	default:
		t.refuse(r, target, fmt.Errorf("cannot write the bundle: %w", err))
	}
	t.metrics.writes.WithLabelValues(target.kind.name, result).Inc()
}

// refuse reports each cause once.
func (t *term) refuse(r *record, target *target, err error) {
	r.state = refused
	if r.refusal == err.Error() {
		return
	}
	r.refusal = err.Error()
	t.config.Log.Warn("cannot inject a CA", "kind", target.kind.name, "name", target.name, "cause", r.refusal)
	t.config.Record(kube.Event{Object: target.subject(), Warning: true, Reason: "CAInjectionFailed", Message: r.refusal})
}

// settle writes an Event only if a warning came before it.
func (t *term) settle(r *record, target *target) {
	if r.refusal != "" {
		t.config.Record(kube.Event{Object: target.subject(), Reason: "CAInjected", Message: "the bundle holds " + r.ca.origin})
	}
	r.state, r.refusal = injected, ""
}
