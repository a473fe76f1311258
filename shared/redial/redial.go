// Package redial lets a gRPC client find a service again within seconds of an outage.
//
// gRPC's own DNS resolver waits 30 s between lookups, and up to 120 s once they have failed or found no address, as
// they do for a headless Service without a ready Pod. Neither wait can be set for one connection.
package redial

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"

	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// pause is the least time between two lookups.
const pause = time.Second

// Promptly makes a connection look its name up again about once a second, for as long as it has a reason to.
func Promptly() grpc.DialOption { return grpc.WithResolvers(builder{resolver.Get("dns")}) }

// builder replaces gRPC's resolver with a new one instead of waiting for it, since a new one looks up at once.
type builder struct{ resolver.Builder }

func (b builder) Build(target resolver.Target, conn resolver.ClientConn, options resolver.BuildOptions) (resolver.Resolver, error) {
	r := &restarter{ClientConn: conn, answered: wakeup.New(), stale: wakeup.New()}
	current, err := b.Builder.Build(target, r, options)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	r.running.Go(func() {
		for r.awaitNextLookup(ctx) {
			// The same target was accepted before.
			if next, err := b.Builder.Build(target, r, options); err == nil {
				current.Close()
				current = next
			}
		}
		current.Close()
	})
	return r, nil
}

// restarter stands between gRPC and its resolver.
type restarter struct {
	resolver.ClientConn

	answered, stale wakeup.Signal
	stop            context.CancelFunc
	running         sync.WaitGroup
}

// awaitNextLookup lets a slow lookup finish first. It returns false once the connection is closed.
func (r *restarter) awaitNextLookup(ctx context.Context) bool {
	return await(ctx, r.answered) && await(ctx, time.After(pause)) && await(ctx, r.stale)
}

func await[T any](ctx context.Context, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *restarter) UpdateState(state resolver.State) error {
	defer r.answered.Raise()
	if err := r.ClientConn.UpdateState(state); err != nil {
		r.stale.Raise()
	}
	// An error would start the resolver's own back-off.
	return nil
}

func (r *restarter) ReportError(err error) {
	r.ClientConn.ReportError(err)
	r.stale.Raise()
	r.answered.Raise()
}

func (r *restarter) ResolveNow(resolver.ResolveNowOptions) { r.stale.Raise() }

func (r *restarter) Close() {
	r.stop()
	r.running.Wait()
}
