package harness

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const logTailLines = 60

// Process is a child that can be killed and started again with the same arguments. Its output goes to one log.
// Methods that start or end it must not be called concurrently.
type Process struct {
	name    string
	path    string
	args    []string
	logFile string

	cmd    *exec.Cmd
	exited chan struct{}
}

// StartProcess runs a program until the test ends. A data race or a panic in its log fails the test.
func StartProcess(t T, path string, args ...string) *Process {
	t.Helper()
	p := &Process{name: filepath.Base(path), path: path, args: args, logFile: filepath.Join(t.TempDir(), "log")}
	p.Start(t)
	t.Cleanup(func() {
		p.Kill(t)
		CheckLog(t, p.name, p.Log(t))
	})
	return p
}

// CheckLog fails the test if a log shows a data race or a crash, and prints its end if the test has failed.
func CheckLog(t T, name, log string) {
	t.Helper()
	for _, marker := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if _, report, found := strings.Cut("\n"+log, marker); found {
			t.Errorf("%s: %s%.8000s", name, marker, report)
		}
	}
	if t.Failed() {
		lines := strings.Split(log, "\n")
		t.Logf("the end of the log of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
	}
}

// Start runs a process that has exited again. It does not wait for readiness.
func (p *Process) Start(t T) {
	t.Helper()
	if p.Running() {
		t.Fatalf("%s is already running", p.name)
	}
	log, err := os.OpenFile(p.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Check(t, err)
	defer log.Close()
	cmd := command("", p.path, p.args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The kernel kills the child when the thread that started it ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Wait reads the result from ProcessState.
		}
	}()
	Check(t, <-started)
	p.cmd, p.exited = cmd, exited
}

// Running reports whether the process has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Pid returns the ID of the latest run.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(t T, signal os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(t, err)
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait(t T) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Fatalf("%s is still running after %s", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process as a crash would.
func (p *Process) Kill(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGKILL)
	p.Wait(t)
}

// Stop asks the process to shut down, and requires a clean exit.
func (p *Process) Stop(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	if code := p.Wait(t); code != 0 {
		t.Fatalf("%s exited with code %d on SIGTERM", p.name, code)
	}
}

// Log returns the output of every run so far.
func (p *Process) Log(t T) string {
	t.Helper()
	log, err := os.ReadFile(p.logFile)
	Check(t, err)
	return string(log)
}

// Await is [Eventually], but gives up as soon as the process exits.
func (p *Process) Await(t T, what string, condition func() error) {
	t.Helper()
	Eventually(t, what, func() error {
		err := condition()
		if err != nil && !p.Running() {
			t.Fatalf("%s ended (%s) while waiting for %s: %v", p.name, p.cmd.ProcessState, what, err)
		}
		return err
	})
}

// AwaitURL waits until the process answers a GET with 200.
func (p *Process) AwaitURL(t T, client *http.Client, url string) {
	t.Helper()
	p.Await(t, p.name+" to be ready", func() error {
		_, err := Get(client, url)
		return err
	})
}
