package storeclient

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// silenceLimit is three missed heartbeats.
	silenceLimit = 7 * time.Second
	// cutOffLimit is how long a store may be cut off from its source before the next one is tried.
	cutOffLimit = 3 * time.Second
	// refusedRetry spaces out requests that a store has refused outright.
	refusedRetry = 5 * time.Second
)

var (
	errSilent = errors.New("the store has gone silent")
	errCutOff = errors.New("the store is cut off from its source")
)

// failOver runs attempt against one store after another until ctx ends.
func (c *Client) failOver(ctx context.Context, attempt func(context.Context, *store) error) {
	var retry backoff.Retry
	for i := 0; ctx.Err() == nil; i++ {
		began := time.Now()
		err := attempt(ctx, c.stores[i%len(c.stores)])
		if time.Since(began) > longestRetry {
			retry.Reset()
		}
		if (i+1)%len(c.stores) != 0 {
			continue
		}
		wait := retry.Fail(firstRetry, longestRetry)
		if isRefusal(err) {
			wait, retry.Wait = refusedRetry, refusedRetry
		}
		backoff.Sleep(ctx, backoff.Jitter(wait))
	}
}

func isRefusal(err error) bool {
	return stateAfter(err) != Disconnected || status.Code(err) == codes.ResourceExhausted
}

// receive opens a stream and hands its messages to handle until either fails or the store goes silent.
// handle says whether the store is cut off from its source, which is a reason to try another.
func receive[M any](ctx context.Context, c *Client, open func(context.Context) (grpc.ServerStreamingClient[M], error), handle func(*M) (cutOff bool)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer silence.Stop()

	lastGood := time.Now()
	stream, err := open(ctx)
	for err == nil {
		var message *M
		message, err = stream.Recv()
		if err != nil {
			break
		}
		silence.Stop() // A slow handler is not the store's fault.
		switch {
		case !handle(message):
			lastGood = time.Now()
		case time.Since(lastGood) <= cutOffLimit:
		case len(c.stores) > 1:
			return errCutOff
		default:
			c.cutOff.Raise()
		}
		silence.Reset(silenceLimit)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
