package registry

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
)

func TestPauses(t *testing.T) {
	down, limited := &guard.StatusError{Status: http.StatusServiceUnavailable}, &guard.StatusError{Status: http.StatusTooManyRequests}
	for name, test := range map[string]struct {
		results []error
		seconds []int
	}{
		"an outage":    {[]error{down, errors.New("refused"), down, down, down, nil, down}, []int{0, 0, 1, 2, 4, 0, 0}},
		"a rate limit": {slices.Repeat([]error{limited}, 8), []int{1, 2, 4, 8, 16, 32, 60, 60}},
		"bad images":   {slices.Repeat([]error{ErrTooLarge}, 4), []int{0, 0, 0, 0}},
		"the guard":    {slices.Repeat([]error{guard.ErrRefused}, 4), []int{0, 0, 0, 0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate()
			var seconds []int
			for _, result := range test.results {
				if err := g.enter(t.Context()); err != nil {
					t.Fatal(err)
				}
				g.leave(result, 0)
				paused := 0
				for ; g.checkPause() != nil; paused++ {
					time.Sleep(time.Second)
				}
				seconds = append(seconds, paused)
			}
			if !slices.Equal(seconds, test.seconds) {
				t.Errorf("%s: the pauses were %v", name, seconds)
			}
		})
	}
}

func TestRequestsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		g, entered := newGate(), 0
		for g.enter(ctx) == nil {
			entered++
		}
		if entered != 16 {
			t.Errorf("%d entered", entered)
		}
	})
}
