package webhook

import (
	"context"
	"net/http"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// maxWaitingBytes bounds the reviews that wait for a lookup. Half of it holds about 200 ordinary ones.
	maxWaitingBytes = 48 << 20
	// reviewBytes is a connection and the stack of its evaluation.
	reviewBytes = 96 << 10
	// Anyone can send an access review, so each counts for far more than it takes.
	accessReviewBytes = 768 << 10
)

// turn is an evaluation slot that is given up during a wait.
type turn struct {
	limiter *evaluationLimiter
	isHeld  bool
}

// Yield implements waiting.Holder.
func (t *turn) Yield() {
	if t.isHeld {
		t.isHeld = false
		t.limiter.leave()
	}
}

// Resume implements waiting.Holder.
func (t *turn) Resume() {
	if !t.isHeld && t.limiter != nil {
		t.isHeld = true
		t.limiter.resume()
	}
}

// holding is a review's context. It has what the review holds of the limits, and gives that up when the review has to wait.
type holding struct {
	waiting.Visit
	turn

	room   *waiting.Room
	limits *limits
	body   *body
	// isAnonymous is set if anyone could have made the review up, and isConfined if it must also stay within the limits of such callers.
	isAnonymous, isConfined bool
	// overhead is the memory beside the body's, and measured that of the body once it is known.
	overhead, measured int64
	// back is set once the connection has stepped aside.
	back  func(http.Header)
	trail decision.Trail
}

// hold must be followed by release.
func (h *Handler) hold(ctx context.Context, limits *limits, body *body, isAnonymous bool) *holding {
	held := &holding{room: h.room, limits: limits, body: body, isAnonymous: isAnonymous, overhead: reviewBytes}
	if isAnonymous && limits == h.anonymous {
		held.room, held.isConfined = h.anonymousRoom, true
	}
	held.Begin(ctx, held.room, held)
	return held
}

func (h *holding) release(w http.ResponseWriter) {
	h.End()
	h.turn.Yield()
	if h.back != nil {
		h.back(w.Header())
	}
}

type holdingKey struct{}

// Value implements context.Context.
func (h *holding) Value(key any) any {
	switch key.(type) {
	case holdingKey:
		return h
	case decision.TrailKey:
		return &h.trail
	}
	return h.Visit.Value(key)
}

func holdingOf(ctx context.Context) *holding {
	held, _ := ctx.Value(holdingKey{}).(*holding)
	return held
}

func (h *holding) tookTurn(limiter *evaluationLimiter) { h.turn = turn{limiter, true} }

// subjectOf returns the kind of a review, and the tenant whose share its waits use up.
func (h *holding) subjectOf(request *policy.Request) (kind, tenant string) {
	switch {
	case h.isAnonymous:
		return request.Kind.Kind, "anonymous callers"
	case request.Namespace == "":
		return request.Kind.Kind, "user " + request.User.Username
	}
	return request.Kind.Kind, request.Namespace
}

func (h *holding) aboutAccess(user string) {
	h.overhead = accessReviewBytes
	h.About(accessKind, "user "+user)
}

// bodyBytes is the body as it came, and decoded.
func (h *holding) bodyBytes() int64 {
	if h.measured == 0 {
		h.measured = int64(h.body.Cap()) + memlimit.Decoded(h.body.Bytes())
	}
	return h.measured
}

// isTooLarge reports whether the body must keep its own room, where it is as good as alone.
func (h *holding) isTooLarge() bool { return h.overhead+h.bodyBytes() > h.room.MaxBytes() }

// Bytes implements waiting.Holder.
func (h *holding) Bytes() int64 {
	if h.isTooLarge() {
		return h.overhead
	}
	return h.overhead + h.bodyBytes()
}

// Yield implements waiting.Holder.
func (h *holding) Yield() {
	if !h.isConfined {
		h.turn.Yield()
	}
}

// StepAside implements waiting.Holder.
func (h *holding) StepAside() {
	if h.isConfined {
		return
	}
	h.back = connlimit.StepAside(h)
	if !h.isTooLarge() {
		h.limits.vacate(h.body)
	}
}
