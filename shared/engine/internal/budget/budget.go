// Package budget bounds the steps, bytes and time that one policy may spend on one request.
//
// A Budget belongs to a single evaluation and is not safe for concurrent use. Once any limit
// is passed every later call fails, so a caller that drops one error still stops at the next.
package budget

import (
	"context"
	"errors"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// MaxSteps is about half a second of work; a Pod Security rule takes under a hundred steps.
	MaxSteps = 10_000_000
	// MaxBytes counts what expressions build, not the request or cached data that they read.
	MaxBytes = 32 << 20

	// stepsPerClockCheck keeps the context's lock off the hot path.
	stepsPerClockCheck = 4096
	// costlySteps is about 5 ms. Past it, counted over all the policies of a request, an evaluation makes way for cheap ones.
	costlySteps = 100_000
)

// ErrExceeded is wrapped by every error that a Budget returns.
var ErrExceeded = errors.New("evaluation budget exceeded")

// Budget counts down what is left of one evaluation.
type Budget struct {
	ctx       context.Context
	steps     int
	bytes     int
	nextCheck int
	err       error
	// earlier is the work done before the last Reset, and tolls are the steps that stand for no work.
	earlier, tolls int
}

// New returns a full budget that also ends with ctx.
func New(ctx context.Context) *Budget {
	b := &Budget{}
	b.Reset(ctx)
	return b
}

// Reset refills the budget, so that one allocation serves every policy of a request.
func (b *Budget) Reset(ctx context.Context) {
	*b = Budget{ctx: ctx, nextCheck: stepsPerClockCheck, earlier: b.earlier + b.steps - b.tolls}
}

// Step charges n units of work, each about one visit of a JSON value.
func (b *Budget) Step(n int) error {
	b.steps += min(n, MaxSteps+1)
	if b.steps < b.nextCheck {
		return b.err
	}
	return b.check()
}

// Toll charges n steps for something that is limited in number, but takes no processor time.
func (b *Budget) Toll(n int) error {
	b.tolls += n
	return b.Step(n)
}

// Alloc charges for n bytes. Call it before building a value whose size the input decides.
func (b *Budget) Alloc(n int) error {
	if b.err != nil {
		return b.err
	}
	// A negative size is a product that overflowed.
	if n < 0 || n > MaxBytes-b.bytes {
		b.err = fmt.Errorf("%w: more than %d MiB of values", ErrExceeded, MaxBytes>>20)
		return b.err
	}
	b.bytes += n
	return nil
}

// Err reports whether a limit has been passed.
func (b *Budget) Err() error { return b.err }

func (b *Budget) check() error {
	b.nextCheck = min(b.steps+stepsPerClockCheck, MaxSteps+1)
	switch {
	case b.err != nil:
	case b.steps > MaxSteps:
		b.err = fmt.Errorf("%w: more than %d steps", ErrExceeded, MaxSteps)
	case b.ctx.Err() != nil:
		b.err = fmt.Errorf("%w: %w", ErrExceeded, context.Cause(b.ctx))
	case b.earlier+b.steps-b.tolls > costlySteps:
		// A cheap policy does not fail for the cost of those before it.
		if err := waiting.Pace(b.ctx, int64(b.bytes)); err != nil && b.steps-b.tolls > costlySteps {
			b.err = fmt.Errorf("%w: %w", ErrExceeded, err)
		}
	}
	return b.err
}
