package up

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	probeInterval = 20 * time.Millisecond
	probeTimeout  = 2 * time.Second
	// Longer than a service's own --shutdown-timeout.
	stopTimeout  = 25 * time.Second
	logTailBytes = 2048
)

var errExited = errors.New("exited")

// process is one run of a service.
type process struct {
	launch

	cmd      *exec.Cmd
	exited   chan struct{}
	logStart int64 // where this run's output begins in the log file
	// stop asks the process to shut down, and kills it if it has not after stopTimeout.
	stop context.CancelFunc
}

func startProcess(ctx context.Context, l launch, stderr io.Writer) (*process, error) {
	p := &process{launch: l, exited: make(chan struct{})}
	output := stderr
	if l.logFile != "" {
		log, err := os.OpenFile(l.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		if p.logStart, err = log.Seek(0, io.SeekEnd); err != nil {
			return nil, err
		}
		output = log
	}
	// Only stop ends the child, because the order of stopping matters.
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.cmd = exec.CommandContext(ctx, l.binary, l.args...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = output, output, ownProcessGroup()
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		p.cmd.Cancel, p.cmd.WaitDelay = stdin.Close, stopTimeout
		err = p.cmd.Start()
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	go func() {
		defer close(p.exited)
		defer p.stop()
		_ = p.cmd.Wait() // The result is read from ProcessState.
	}()
	return p, nil
}

func (p *process) state(ready bool) serviceState {
	return serviceState{Pid: p.cmd.Process.Pid, URL: p.url, OpsURL: p.opsURL, Ready: ready}
}

// awaitReady returns nil, errExited, the context's error, or after timeout the reason for being unready.
func (p *process) awaitReady(ctx context.Context, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for {
		err := p.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errExited
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(probeInterval):
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}

func (p *process) probe(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.opsURL+"/readyz", http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: probeTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	report, err := io.ReadAll(io.LimitReader(response.Body, logTailBytes))
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	var failures []string
	for line := range strings.Lines(string(report)) {
		if failure, ok := strings.CutPrefix(line, "[-] "); ok {
			failures = append(failures, strings.TrimSpace(failure))
		}
	}
	return errors.New(strings.Join(failures, "; "))
}

// logTail returns the end of this run's log, as the rest of a sentence.
func (p *process) logTail() string {
	if p.logFile == "" {
		return "; its log is above"
	}
	log, err := os.Open(p.logFile)
	if err != nil {
		return fmt.Sprintf("; %v", err)
	}
	defer log.Close()
	end, _ := log.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(log, max(p.logStart, end-logTailBytes), logTailBytes))
	return fmt.Sprintf("; %s ends with:\n%s", p.logFile, strings.TrimSpace(string(tail)))
}
