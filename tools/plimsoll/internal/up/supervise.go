package up

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	// A service that takes longer than this to be ready is reported as slow.
	slowStart    = 5 * time.Second
	startTimeout = 2 * time.Minute
	minBackoff   = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// A run that lasts this long is not part of a crash loop.
	stableAfter = 2 * time.Second
)

func run(ctx context.Context, o options, stdout, stderr io.Writer) (err error) {
	dir, err := openStateDir(o.stateDir)
	if err != nil {
		return fmt.Errorf("--state-dir: %w", err)
	}
	defer func() { err = errors.Join(err, dir.close()) }()
	plan, err := makePlan(ctx, o, dir)
	if err != nil {
		return err
	}
	s := supervisor{dir: dir, stderr: stderr}
	if o.kubeconfig != "" {
		client, prepareErr := prepareCluster(ctx, o.kubeconfig, o.namespace, o.apiGroups(), s.notify)
		if prepareErr != nil {
			return prepareErr
		}
		if plan.webhookURL != "" {
			defer func() { err = errors.Join(err, removeWebhooks(ctx, client, plan.webhookURL)) }()
		}
	}
	return s.run(ctx, plan.launches, func() { announce(stdout, o, plan, dir) })
}

func announce(out io.Writer, o options, plan plan, dir *stateDir) {
	for _, l := range plan.launches {
		fmt.Fprintf(out, "%-14s %s  (metrics: %s/metrics)\n", l.name, l.url, l.opsURL)
	}
	if dir.api != nil {
		fmt.Fprintf(out, "%-14s %s  (try: plimsoll status --state-dir %q)\n", "gRPC API", dir.api.Addr, dir.path)
	}
	fmt.Fprintf(out, "%-14s %s\n", "CA", dir.caFile())
	if plan.webhookURL != "" {
		fmt.Fprintf(out, "%-14s %s  (removed on exit)\n", "webhooks", plan.webhookURL)
	} else if o.kubeconfig != "" && o.runs(admissionName) {
		fmt.Fprintln(out, "The cluster does not call admission. Add --webhook-host to register webhooks.")
	}
	fmt.Fprintln(out, "Plimsoll is ready. Press Ctrl-C to stop.")
}

type supervisor struct {
	dir    *stateDir
	stderr io.Writer
}

func (s supervisor) notify(format string, args ...any) {
	fmt.Fprintf(s.stderr, "plimsoll up: "+format+"\n", args...)
}

// run starts the services, keeps them alive until ctx ends, and returns when all have exited.
func (s supervisor) run(ctx context.Context, launches []launch, ready func()) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var restarters sync.WaitGroup
	last := make([]*process, len(launches)) // each belongs to its keepAlive goroutine until that returns
	defer func() {
		cancel()
		restarters.Wait()
		err = errors.Join(err, s.dir.unpublish())
		for _, p := range slices.Backward(last) {
			if p != nil {
				p.stop()
				<-p.exited
			}
		}
	}()

	for i, l := range launches {
		if last[i], err = startProcess(ctx, l, s.stderr); err != nil {
			return fmt.Errorf("start %s: %w", l.name, err)
		}
		if err := s.awaitFirstStart(ctx, last[i]); err != nil || ctx.Err() != nil {
			return err
		}
		s.record(last[i], true)
		restarters.Go(func() { last[i] = s.keepAlive(ctx, last[i]) })
	}
	if err := s.dir.publish(); err != nil {
		return err
	}
	ready()
	<-ctx.Done()
	return nil
}

// awaitFirstStart does not retry, because a first start fails for reasons that a person has to fix.
func (s supervisor) awaitFirstStart(ctx context.Context, p *process) error {
	err := p.awaitReady(ctx, slowStart)
	if err != nil && !errors.Is(err, errExited) && ctx.Err() == nil {
		s.notify("waiting for %s: %v", p.name, err)
		err = p.awaitReady(ctx, startTimeout-slowStart)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return nil
	case errors.Is(err, errExited):
		return fmt.Errorf("%s could not start (%s)%s", p.name, p.cmd.ProcessState, p.logTail())
	default:
		return fmt.Errorf("%s is not ready after %s (%w)%s", p.name, startTimeout, err, p.logTail())
	}
}

// keepAlive restarts a service whenever it exits, and returns its latest process when ctx ends.
func (s supervisor) keepAlive(ctx context.Context, p *process) *process {
	var retry backoff.Retry
	for started := time.Now(); ; {
		select {
		case <-p.exited:
		case <-ctx.Done():
			return p
		}
		if time.Since(started) >= stableAfter {
			retry.Reset()
		}
		wait := retry.Fail(minBackoff, maxBackoff)
		s.record(p, false)
		s.notify("%s is down (%s); restarting it in %s", p.name, p.cmd.ProcessState, wait)
		if !backoff.Sleep(ctx, wait) {
			return p
		}
		started = time.Now()
		next, err := startProcess(ctx, p.launch, s.stderr)
		if err != nil {
			s.notify("cannot restart %s: %v", p.name, err)
			continue
		}
		p = next
		s.awaitRestart(ctx, p)
	}
}

// awaitRestart records the new pid once the process is ready, so that scripts can wait for the pid to change.
// If the start is slow, it records the pid earlier, as not ready.
func (s supervisor) awaitRestart(ctx context.Context, p *process) {
	for timeout := slowStart; ; timeout = startTimeout {
		err := p.awaitReady(ctx, timeout)
		if errors.Is(err, errExited) || ctx.Err() != nil {
			return
		}
		s.record(p, err == nil)
		if err == nil {
			s.notify("%s is ready again", p.name)
			return
		}
		s.notify("waiting for %s: %v", p.name, err)
	}
}

func (s supervisor) record(p *process, ready bool) {
	if err := s.dir.set(p.name, p.state(ready)); err != nil {
		s.notify("cannot update up.json: %v", err)
	}
}
