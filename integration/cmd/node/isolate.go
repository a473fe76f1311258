//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

//go:embed isolate.sh
var isolateScript string

const (
	cniPlugins = "/usr/lib/cni"
	// joinCgroups makes the cgroup namespace after the move, so that the node sees only its own cgroups.
	joinCgroups = `for cgroup in $NODE_CGROUPS; do echo 0 >"$cgroup/cgroup.procs"; done; exec unshare --cgroup bash -c "$@"`
	// enterVariable tells the inner process how a shell outside gets in.
	enterVariable = "PLIMSOLL_NODE_ENTER"
)

// checkMachine names everything that is missing.
func checkMachine() (err error) {
	if os.Geteuid() != 0 {
		err = errors.New("a kubelet needs root")
	}
	if _, statErr := os.Stat(filepath.Join(cgroupRoot, "memory", "tasks")); statErr != nil {
		err = errors.Join(err, errors.New("the test node needs cgroup v1"))
	}
	if _, statErr := os.Stat("/proc/sys/net/bridge"); statErr != nil {
		err = errors.Join(err, errors.New("kube-proxy needs bridge filtering: run `modprobe br_netfilter`"))
	}
	for _, wanted := range []struct{ program, pkg string }{
		{"containerd", "containerd"}, {"runc", "runc"}, {cniPlugins + "/bridge", "containernetworking-plugins"},
		{"nft", "nftables"}, {"ip", "iproute2"}, {"unshare", "util-linux"}, {"openssl", "openssl"},
	} {
		if _, lookErr := exec.LookPath(wanted.program); lookErr != nil {
			err = errors.Join(err, fmt.Errorf("%s is missing: run `apt-get install %s`", wanted.program, wanted.pkg))
		}
	}
	return err
}

// runIsolated starts the node in new namespaces, and reports whether the command on it succeeded.
func runIsolated(ctx context.Context, t harness.T, images string, command []string) bool {
	self, err := os.Executable()
	harness.Check(t, err)
	images, err = filepath.Abs(images)
	harness.Check(t, err)
	// Nothing can be downloaded inside.
	variables := append(harness.NewEnv().NodeVariables(t, images), "KUBECONFIG="+harness.NodeKubeconfig, "KUBECACHEDIR="+harness.NodeDir+"/cache")
	enter := filepath.Join(t.TempDir(), "enter")

	cmd := exec.CommandContext(ctx, "bash", slices.Concat([]string{"-ec", joinCgroups, "bash", isolateScript, "isolate.sh", self, "-inside", "-images", images, "--"}, command)...)
	cmd.Env = slices.Concat(os.Environ(), variables, []string{enterVariable + "=" + enter, "NODE_CGROUPS=" + strings.Join(makeCgroups(t), " ")})
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// When PID 1 ends, the kernel kills the rest of its namespace, and the mounts and the network go with them.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
		Setpgid:    true,
	}
	// Pdeathsig follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	harness.Check(t, cmd.Start())
	writeErr := os.WriteFile(enter, enterScript(cmd.Process.Pid, variables), 0o700) //nolint:gosec // It is a script.
	err = cmd.Wait()
	harness.Check(t, writeErr)
	// A signal is the usual way to end a node that is kept up.
	return err == nil || len(command) == 0 && ctx.Err() != nil
}

// enterScript runs its arguments on the node, or else a shell.
func enterScript(pid int, variables []string) []byte {
	quoted := make([]string, len(variables))
	for i, variable := range variables {
		quoted[i] = "'" + strings.ReplaceAll(variable, "'", `'\''`) + "'"
	}
	return fmt.Appendf(nil, "#!/bin/sh\nexec nsenter --target %d --all env --chdir=\"$PWD\" %s \"${@:-bash}\"\n", pid, strings.Join(quoted, " "))
}
