// Package leader elects one replica of a service through a Lease, by get and conditional update alone.
//
// By default a leader is told to stop 10 seconds after it sent its last successful renewal. Others take over only
// when they have seen the Lease unchanged for 15 seconds on their own clock, so clocks need not agree. A paused
// process can still overrun its term: writes that must be safe under two leaders need preconditions.
package leader

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	leaseDuration  = 15 * time.Second
	renewDeadline  = 10 * time.Second
	retryPeriod    = 2 * time.Second
	attemptTimeout = 4 * time.Second // leaves room for a second try within renewDeadline
)

// Client is the part of [kube.Client] that an election needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Update(ctx context.Context, ref kube.Ref, object, into any) error
}

// Options names the Lease.
type Options struct {
	Namespace string
	Name      string
	// Identity lets a process resume the Lease of a predecessor that is known to be dead. No two
	// live candidates may share one. If it is empty, one is made up.
	Identity string
	Log      *slog.Logger
	// These are 15, 10 and 2 seconds if zero. Each must be longer than the next.
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Elector is one candidate.
type Elector struct {
	lease    *lease
	log      *slog.Logger
	deadline atomic.Pointer[time.Time] // of the current term; nil between terms
	failure  string                    // the last one logged

	renewDeadline, retryPeriod time.Duration
}

// New returns a candidate.
func New(client Client, options Options) *Elector {
	host, _ := os.Hostname() // It only helps people to read the Lease.
	identity := host + "_" + cmp.Or(options.Identity, rand.Text())
	return &Elector{
		lease: newLease(client, options.Namespace, options.Name, identity, cmp.Or(options.LeaseDuration, leaseDuration)),
		log:   options.Log.With("lease", options.Namespace+"/"+options.Name, "identity", identity),

		renewDeadline: cmp.Or(options.RenewDeadline, renewDeadline),
		retryPeriod:   cmp.Or(options.RetryPeriod, retryPeriod),
	}
}

// Leading reports whether this candidate is within a term.
func (e *Elector) Leading() bool {
	deadline := e.deadline.Load()
	return deadline != nil && time.Now().Before(*deadline)
}

// Run calls lead for each term that it wins, with a context that ends with the term, and never twice at once.
// It returns nil when ctx ends. If lead returns of its own accord, Run returns its result. Either way it first
// waits for lead and releases the Lease, so that a standby takes over at once.
func (e *Elector) Run(ctx context.Context, lead func(context.Context) error) error {
	defer e.release(ctx)
	for ctx.Err() == nil {
		sent := time.Now()
		if err := e.try(ctx); err == nil {
			if resigned, err := e.serve(ctx, sent, lead); resigned {
				return err
			}
		}
		backoff.Sleep(ctx, e.retryPeriod)
	}
	return nil
}

// serve runs one term. The term counts from sent, when the request that won the Lease was sent.
func (e *Elector) serve(ctx context.Context, sent time.Time, lead func(context.Context) error) (resigned bool, err error) {
	term, end := context.WithCancel(ctx)
	defer end()
	renewed := make(chan struct{})
	deadline := sent.Add(e.renewDeadline)
	e.deadline.Store(&deadline)
	e.log.Info("became the leader")
	go func() {
		defer close(renewed)
		e.renew(term, end, deadline)
	}()

	err = lead(term)
	resigned = term.Err() == nil
	end()
	<-renewed
	if !resigned && ctx.Err() == nil {
		e.log.Warn("lost the leadership")
	}
	if !resigned && err != nil && !errors.Is(err, context.Canceled) {
		e.log.Warn("the leader's work ended with an error", "error", err)
	}
	return resigned, err
}

func (e *Elector) renew(term context.Context, end context.CancelFunc, deadline time.Time) {
	defer end()
	defer e.deadline.Store(nil)
	// A timer of its own ends the term on time even while a request hangs.
	expiry := time.AfterFunc(time.Until(deadline), end)
	defer expiry.Stop()
	for backoff.Sleep(term, e.retryPeriod) {
		next := time.Now().Add(e.renewDeadline)
		switch err := e.try(term); {
		case errors.Is(err, errHeld):
			return
		case err == nil && expiry.Stop():
			expiry.Reset(time.Until(next))
			e.deadline.Store(&next)
		}
	}
}

func (e *Elector) try(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := e.lease.claim(attempt)
	switch {
	case err == nil || errors.Is(err, errHeld) || lostRace(err):
		e.failure = ""
	case ctx.Err() == nil && err.Error() != e.failure:
		e.failure = err.Error()
		e.log.Warn("cannot claim the Lease", "error", err)
	}
	return err
}

func (e *Elector) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	if err := e.lease.release(ctx); err != nil {
		e.log.Warn("cannot release the Lease; a standby takes over when it expires", "error", err)
	}
}
