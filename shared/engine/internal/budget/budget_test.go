package budget

import (
	"context"
	"errors"
	"testing"
)

func TestEachLimitEndsTheBudgetForGood(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, spend := range map[string]func(b *Budget) error{
		"steps":    func(b *Budget) error { return errors.Join(b.Step(MaxSteps), b.Step(1)) },
		"bytes":    func(b *Budget) error { return errors.Join(b.Alloc(MaxBytes), b.Alloc(1)) },
		"overflow": func(b *Budget) error { return b.Alloc(-1) },
		"deadline": func(b *Budget) error { b.Reset(cancelled); return b.Step(stepsPerClockCheck) },
	} {
		b := New(t.Context())
		if err := spend(b); !errors.Is(err, ErrExceeded) || b.Step(0) == nil || b.Alloc(0) == nil {
			t.Errorf("%s: got %v, then %v", name, err, b.Err())
		}
		b.Reset(t.Context())
		if b.Step(MaxSteps) != nil || b.Alloc(MaxBytes) != nil {
			t.Errorf("%s: the budget was not refilled: %v", name, b.Err())
		}
	}
}
