// Package service is what every Plimsoll service does at start-up and shutdown: flags, logs, traces, metrics,
// health, the memory limit and signals.
//
// A service is unready until it calls [Runtime.ReadyWhen]. On SIGTERM or SIGINT it turns unready, keeps serving
// for --shutdown-delay so that endpoints can drop it, and only then sees its context end. It has --shutdown-timeout
// to drain and return. A second signal ends the process at once. Health and metrics are served until the end.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/experimental"

	"github.com/plimsoll-io/plimsoll/shared/version"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// Pods can be resized in place.
	memoryLimitRefresh = time.Minute
)

// Spec describes a service.
type Spec struct {
	Name    string               // without the plimsoll- prefix, such as "store"
	Summary string               // one sentence for --help
	Flags   func(*pflag.FlagSet) // optional; adds the service's own flags
	// GCPercent, if set, is the default of GOGC. A service that mostly waits can spend CPU on a small heap.
	GCPercent int
	// Run does the service's work, and returns nil when ctx has ended and the work has drained.
	Run func(ctx context.Context, rt *Runtime) error
}

// Main runs a service as the whole process and never returns.
func Main(spec Spec) {
	experimental.SetDefaultBufferPool(newBufferPool())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	os.Exit(execute(spec, os.Args[1:], signals, os.Stdin, os.Stdout, os.Stderr))
}

func execute(spec Spec, args []string, signals <-chan os.Signal, stdin io.Reader, stdout, stderr io.Writer) int {
	binary := "plimsoll-" + spec.Name
	var o options
	flags := o.flagSet(binary)
	if spec.Flags != nil {
		spec.Flags(flags)
	}
	switch err := o.parse(flags, args); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(stdout, "%s\n\nUsage:\n  %s [flags]\n\nFlags:\n%s", spec.Summary, binary, flags.FlagUsages())
		return 0
	case err != nil:
		fmt.Fprintf(stderr, "%s: %v\nRun '%s --help' for usage.\n", binary, err, binary)
		return exitUsage
	case o.version:
		fmt.Fprintln(stdout, binary, version.String())
		return 0
	}

	if !o.profile {
		// Sampling allocations that nobody can fetch costs about 1 MiB.
		runtime.MemProfileRate = 0
	}
	rt := newRuntime(spec.Name, o, newLogger(stderr, o.logLevel, o.logFormat).With("service", spec.Name))
	captureLibraryLogs(rt.Log)
	if o.supervised {
		go func() {
			defer close(rt.stdinClosed)
			_, _ = io.Copy(io.Discard, stdin) // A read error also means that the pipe is gone.
		}()
	}
	if err := run(spec, rt, signals); err != nil {
		rt.Log.Error(binary+" failed", "error", err)
		return exitFailure
	}
	rt.Log.Info("stopped")
	return 0
}

func run(spec Spec, rt *Runtime, signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if spec.GCPercent != 0 && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(spec.GCPercent)
	}
	limit, err := memlimit.Set(memlimit.WithRefreshInterval(ctx, memoryLimitRefresh))
	if err != nil {
		rt.Log.Debug("the Go memory limit does not follow a cgroup", "error", err)
	}
	stopTraces, err := rt.startTraces(ctx)
	if err != nil {
		return fmt.Errorf("set up traces: %w", err)
	}
	defer stopTraces()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", rt.options.opsAddr)
	if err != nil {
		return fmt.Errorf("--ops-addr: %w", err)
	}
	ops := rt.opsServer()
	defer ops.Close()
	failed := make(chan error, 1)
	go func() { failed <- ops.Serve(listener) }()

	rt.Log.Info("starting", "version", version.String(), "namespace", rt.Namespace,
		"ops", listener.Addr().String(), "memoryLimit", limit)
	return rt.supervise(ctx, spec.Run, signals, failed)
}

// supervise runs the service's work and takes it through the steps of a shutdown.
func (rt *Runtime) supervise(ctx context.Context, work func(context.Context, *Runtime) error, signals <-chan os.Signal, opsFailed <-chan error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx, rt) }()

	var drain, timeout <-chan time.Time
	signalled, stdinClosed := false, rt.stdinClosed
	stop := func(cause string) {
		if !rt.stopping.Swap(true) {
			rt.Log.Info("shutting down", "cause", cause, "delay", rt.options.shutdownDelay.String())
			drain = time.After(rt.options.shutdownDelay)
		}
	}
	for {
		select {
		case err := <-done:
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		case err := <-opsFailed:
			return fmt.Errorf("serve --ops-addr: %w", err)
		case received := <-signals:
			if signalled {
				return errors.New("a second signal cut the shutdown short")
			}
			signalled = true
			stop(received.String())
		case <-stdinClosed:
			stdinClosed = nil
			stop("standard input was closed")
		case <-drain:
			cancel()
			timeout = time.After(rt.options.shutdownTimeout)
		case <-timeout:
			return fmt.Errorf("still draining after --shutdown-timeout (%s)", rt.options.shutdownTimeout)
		}
	}
}
