// Command demo is `make run`: it starts Plimsoll on the example policies and asks it about two Pods.
// It runs from the root of the repository, after `make build`.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	policies = "deploy/examples/policies"
	goodPod  = "deploy/examples/pods/compliant.yaml"
	badPod   = "deploy/examples/pods/privileged.yaml"

	// maxWarningBytes keeps a long warning from hiding the verdict.
	maxWarningBytes = 100

	next = `
Try next:
  bin/plimsoll apply ` + policies + ` -r ` + badPod + `
      checks files with no server, rule by rule
  bin/plimsoll up --policies ` + policies + `
      keeps the services running; edits to the folder take effect at once
  bin/plimsoll crds | kubectl apply --server-side -f -
  bin/plimsoll up --kubeconfig ~/.kube/config --webhook-host HOST
      enforces on a test cluster that can reach this machine at HOST
`
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Print(next)
}

func run() (err error) {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	dir, err := os.MkdirTemp("", "plimsoll-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Printf("\nStarting the store and admission on %s, with no cluster.\n", policies)
	var output bytes.Buffer
	up := exec.CommandContext(ctx, "bin/plimsoll", "up", "--policies", policies, "--state-dir", dir)
	up.Stderr = &output
	up.Cancel = func() error { return up.Process.Signal(syscall.SIGTERM) }
	if err := up.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = up.Wait() // An early exit is reported with its output.
	}()
	defer func() {
		cancel()
		<-exited
	}()

	for {
		if data, err := os.ReadFile(filepath.Join(dir, "up.json")); err == nil {
			return show(ctx, data)
		}
		select {
		case <-exited:
			return fmt.Errorf("plimsoll up ended early:\n%s", &output)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func show(ctx context.Context, upJSON []byte) error {
	var state struct {
		Services map[string]struct {
			URL string `json:"url"`
		} `json:"services"`
		CAFile string `json:"caFile"`
	}
	if err := json.Unmarshal(upJSON, &state); err != nil {
		return err
	}
	admission, err := connect(state.Services["admission"].URL, state.CAFile)
	if err != nil {
		return err
	}
	for _, file := range []string{goodPod, badPod} {
		verdict, err := review(ctx, admission, file)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		word := "DENIED"
		if verdict.Allowed {
			word = "ALLOWED"
		}
		fmt.Printf("\n%-8s %s\n", word, file)
		for line := range strings.Lines(strings.TrimSpace(ptr.Deref(verdict.Result, metav1.Status{}).Message)) {
			fmt.Printf("         %s\n", strings.TrimRight(line, "\n"))
		}
		for _, warning := range verdict.Warnings {
			fmt.Printf("         warning: %s\n", truncate.Bytes(warning, maxWarningBytes))
		}
		if verdict.Allowed != (file == goodPod) {
			return fmt.Errorf("%s should not have been %s", file, strings.ToLower(word))
		}
	}
	return nil
}
