//go:build linux

// Command node runs a Kubernetes cluster of one real node, for `make node` and `make node-test`.
//
//	node -images DIR            # keeps the node up, and prints how to enter it
//	node -images DIR COMMAND... # runs the command on the node, and then removes the node
//
// The node has its own network, mount, PID, UTS, IPC and cgroup namespaces, no default route, and all its files in
// memory. So several can run side by side, no packet leaves, and nothing outlives this process.
//
// This process fetches the programs, and then starts isolate.sh as PID 1 of the new namespaces. That script runs
// this program again with -inside, which starts Kubernetes.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func main() {
	images := flag.String("images", "", "`folder` whose image tarballs are loaded, and which is put on PATH")
	checkOnly := flag.Bool("check", false, "only check that this machine can run a node")
	inside := flag.Bool("inside", false, "set by isolate.sh")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var scope harness.Scope
	succeeded := true
	_ = scope.Do(func() { // Close returns the failures.
		if *inside {
			succeeded = runInside(ctx, &scope, *images, flag.Args())
			return
		}
		harness.Check(&scope, checkMachine())
		if !*checkOnly {
			succeeded = runIsolated(ctx, &scope, *images, flag.Args())
		}
	})
	err := scope.Close()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "node:", err)
	}
	if err != nil || !succeeded {
		os.Exit(1)
	}
}
