package lookup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// fakeVerifier remembers the image "recent", answers for "fetched", gives err if it has one, and is otherwise silent.
type fakeVerifier struct{ err error }

func (fakeVerifier) Check() error { return nil }

func (fakeVerifier) Recent(query policy.ImageQuery) (policy.ImageAnswer, bool) {
	return policy.ImageAnswer{Verified: query.Reference == "recent"}, query.Reference == "recent"
}

func (f fakeVerifier) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	if query.Reference == "fetched" || f.err != nil {
		return policy.ImageAnswer{Verified: f.err == nil}, f.err
	}
	<-ctx.Done()
	return policy.ImageAnswer{}, ctx.Err()
}

type postponeAll struct{}

func (postponeAll) Postpone() bool { return true }

func TestARecentImageIsNoWait(t *testing.T) {
	images, asker := gateImages(fakeVerifier{}, &readCounts{}), &waiting.Asker{Context: t.Context(), Postponer: postponeAll{}}
	for image, want := range map[string]error{"recent": nil, "fetched": waiting.ErrPostponed} {
		if answer, err := images.Inspect(asker, policy.ImageQuery{Reference: image}); !errors.Is(err, want) || answer.Verified != (want == nil) {
			t.Errorf("%s: got %+v, %v", image, answer, err)
		}
	}
}

func TestWhatTheVerifierKnowsIsServedWhileItsRegistryIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		images := gateImages(fakeVerifier{}, &readCounts{})
		ask := func(image string) error {
			ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
			defer cancel()
			_, err := images.Inspect(ctx, policy.ImageQuery{Reference: image})
			return err
		}
		var hung sync.WaitGroup
		for i := range 20 {
			hung.Go(func() { _ = ask(fmt.Sprint("hung", i)) })
		}
		hung.Wait()
		expect(t, "a new image is not waited for", errors.Is(ask("other"), waiting.ErrDown), true)
		expect(t, "the error for one that has been fetched", ask("fetched"), nil)
	})
}

func TestAScanComesBackOnlyAfterAnOutage(t *testing.T) {
	for err, want := range map[error]bool{
		policy.ErrImageVerifierDown: true, policy.AsRegistryDown(errors.New("HTTP 503")): true, context.DeadlineExceeded: true,
		policy.ErrNotFound: false, policy.ErrNoImageVerifier: false, errors.New("HTTP 403"): false,
	} {
		var again atomic.Bool
		_, got := gateImages(fakeVerifier{err}, &readCounts{}).Inspect(waiting.InScan(t.Context(), &again), policy.ImageQuery{Reference: "app"})
		if !errors.Is(got, err) || again.Load() != want {
			t.Errorf("%v: got %v, and the scan comes back: %t", err, got, again.Load())
		}
	}
}
