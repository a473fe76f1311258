package grpcapi

import (
	"context"

	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// maxWaitingBytes bounds the evaluations that wait for a lookup. Half of it holds 32 ordinary ones, which is
	// well within what one user may have open.
	maxWaitingBytes = 12 << 20
	callBytes       = 192 << 10
)

// holding is the context of one evaluation. It has the turns that this gives up when it has to wait.
type holding struct {
	waiting.Visit

	room     *waiting.Room
	bytes    int64
	releases []func()
}

// hold must be followed by End. The tenant is the user, so that nothing which a caller claims counts against a namespace's real requests.
func (s *Server) hold(ctx context.Context) *holding {
	held := &holding{room: s.room, bytes: callBytes}
	held.Begin(ctx, s.room, held)
	held.About("evaluation", "API user "+callerOf(ctx).Username)
	return held
}

type holdingKey struct{}

// Value implements context.Context.
func (h *holding) Value(key any) any {
	if key == (holdingKey{}) {
		return h
	}
	return h.Visit.Value(key)
}

// holds notes memory of an evaluation's, and the limit that covers it so far. release may be called twice.
func holds(ctx context.Context, bytes int64, release func()) {
	if held, ok := ctx.Value(holdingKey{}).(*holding); ok {
		held.bytes, held.releases = held.bytes+bytes, append(held.releases, release)
	}
}

// Bytes implements waiting.Holder. An evaluation that is too large for the room keeps its turns.
func (h *holding) Bytes() int64 {
	if h.bytes > h.room.MaxBytes() {
		return callBytes
	}
	return h.bytes
}

// StepAside implements waiting.Holder.
func (h *holding) StepAside() {
	if h.bytes > h.room.MaxBytes() {
		return
	}
	for _, release := range h.releases {
		release()
	}
}

// Yield implements waiting.Holder. A call's turn also bounds memory, so it lasts until StepAside.
func (*holding) Yield() {}

// Resume implements waiting.Holder.
func (*holding) Resume() {}
