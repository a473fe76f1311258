package webhook

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// maxLaterBytes bounds the rules that wait after their answer. Each counts its review, and a stack of laterRuleBytes.
	maxLaterBytes  = 24 << 20
	laterRuleBytes = 48 << 10
	// A review's postponed rules run side by side, so that one which hangs takes no other's time, up to maxSideBySide.
	maxSideBySide = 16
	// laterDrainTime is how long they may still take at shutdown.
	laterDrainTime = 5 * time.Second
)

// later runs the rules that only audit and have to wait, once their review is answered. None is dropped: one that
// finds no room or no time gets an error as its result.
type later struct {
	room *waiting.Room
	// running has a unit for each goroutine. Drain takes all of them.
	running  *semaphore.Weighted
	lifetime context.Context
	cutShort context.CancelFunc
	rules    prometheus.Gauge
}

func newLater(registry prometheus.Registerer) *later {
	l := &later{room: waiting.NewRoom(maxLaterBytes), running: semaphore.NewWeighted(math.MaxInt32)}
	l.lifetime, l.cutShort = context.WithCancel(context.Background())
	l.rules = promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "plimsoll_admission_postponed_rules", Help: "Audit rules that are being judged after their review was answered.",
	})
	return l
}

// Drain returns once every postponed rule has reported. Call it when no more reviews come, and before the sources stop.
func (h *Handler) Drain() {
	defer h.later.cutShort()
	defer time.AfterFunc(laterDrainTime, h.later.cutShort).Stop()
	_ = h.later.running.Acquire(context.Background(), math.MaxInt32) // It fails only with its context.
}

// answered is a review whose answer is decided.
type answered struct {
	call
	// passed is the verdict of the policies. Something else may still have kept it from being allowed.
	passed, allowed bool
}

// laterHolding is what a postponed rule holds. Until it has a seat, that includes the answer.
type laterHolding struct {
	waiting.Visit
	turn

	bytes      int64
	freeAnswer func()
}

// Bytes implements waiting.Holder.
func (l *laterHolding) Bytes() int64 { return l.bytes }

// StepAside implements waiting.Holder.
func (l *laterHolding) StepAside() { l.freeAnswer() }

func isAmong(postponed []engine.Postponed, rule *policy.Rule) bool {
	return slices.ContainsFunc(postponed, func(p engine.Postponed) bool { return p.Rule() == rule })
}

// judgeLater returns once each rule has a seat or a result. The rules have the time that the review had.
func (h *Handler) judgeLater(ctx context.Context, review answered, postponed []engine.Postponed) {
	held := holdingOf(ctx)
	bytes := laterRuleBytes + held.bodyBytes()
	groups := slices.Collect(slices.Chunk(postponed, (len(postponed)+maxSideBySide-1)/maxSideBySide))
	if bytes > h.later.room.MaxBytes() || !h.later.running.TryAcquire(int64(len(groups))) {
		h.judgePostponed(ctx, review, postponed)
		return
	}
	held.body.isRetained = true
	var unseated sync.WaitGroup
	unseated.Add(len(groups))
	for _, rules := range groups {
		own := &laterHolding{turn: turn{limiter: held.limiter}, bytes: bytes, freeAnswer: sync.OnceFunc(unseated.Done)}
		own.About(held.subjectOf(review.request))
		own.Resume()
		h.later.rules.Add(float64(len(rules)))
		go h.runLater(ctx, own, review, rules)
	}
	held.Yield()
	unseated.Wait()
}

func (h *Handler) runLater(ctx context.Context, own *laterHolding, review answered, rules []engine.Postponed) {
	defer h.later.running.Release(1)
	defer h.later.rules.Sub(float64(len(rules)))
	defer own.freeAnswer()
	defer own.Yield()
	defer func() {
		// A defect must not stop the process, and the server recovers only on its own goroutines.
		if cause := recover(); cause != nil && h.logged.Allow() {
			h.config.Log.Error("internal error in a rule that was judged after its answer", "request", describe(review.request), "cause", cause)
		}
	}()
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	defer context.AfterFunc(h.later.lifetime, cancel)()
	own.Begin(ctx, h.later.room, own)
	defer own.End()
	own.AfterAnswer()
	h.judgePostponed(own, review, rules)
}

func (h *Handler) judgePostponed(ctx context.Context, review answered, rules []engine.Postponed) {
	for _, postponed := range rules {
		results := postponed.Judge(ctx, review.request, &review.snapshot.Env)
		review.snapshot.All().MeetRequired(ctx, review.request, &review.snapshot.Env, results)
		h.reporter.report(review.call, results, review.passed)
		if review.allowed {
			h.reportValidations(ctx, review.call, results, func(rule *policy.Rule) bool { return rule == postponed.Rule() })
		}
	}
}
