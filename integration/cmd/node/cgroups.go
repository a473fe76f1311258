//go:build linux

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "plimsoll-node-"
	// cpuShares is the weight of eight processes. With the default, all the node's would together count as one.
	cpuShares = "8192"
)

// makeCgroups gives the node a cgroup below this process's own in each hierarchy, until the node ends.
func makeCgroups(t harness.T) (cgroups []string) {
	own, err := os.ReadFile("/proc/self/cgroup")
	harness.Check(t, err)
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controllers := strings.TrimPrefix(fields[1], "name=")
		if controllers == "" {
			continue // cgroup v2 is not mounted on the node.
		}
		parent := filepath.Join(cgroupRoot, controllers, fields[2])
		removeAbandoned(parent)
		cgroup := filepath.Join(parent, cgroupPrefix+strconv.Itoa(os.Getpid()))
		harness.Check(t, os.Mkdir(cgroup, 0o750))
		t.Cleanup(func() {
			harness.Eventually(t, "the node's cgroup to be empty", func() error { return removeCgroup(cgroup) })
		})
		cgroups = append(cgroups, cgroup)

		switch names := strings.Split(controllers, ","); {
		case slices.Contains(names, "cpu"):
			harness.Check(t, os.WriteFile(filepath.Join(cgroup, "cpu.shares"), []byte(cpuShares), 0o600))
		case slices.Contains(names, "cpuset"):
			// A new cpuset is empty, and takes no process.
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				value, err := os.ReadFile(filepath.Join(parent, file))
				harness.Check(t, err)
				harness.Check(t, os.WriteFile(filepath.Join(cgroup, file), value, 0o600))
			}
		}
	}
	return cgroups
}

// removeAbandoned removes the empty cgroups of nodes that were ended with SIGKILL.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) // Mkdir reports a missing parent.
	for _, entry := range entries {
		pid, ours := strings.CutPrefix(entry.Name(), cgroupPrefix)
		if !ours {
			continue
		}
		if _, err := os.Stat("/proc/" + pid); errors.Is(err, fs.ErrNotExist) {
			_ = removeCgroup(filepath.Join(parent, entry.Name())) // Another node may be doing the same.
		}
	}
}

// removeCgroup fails if a process is left in the cgroup or below it.
func removeCgroup(cgroup string) error {
	entries, err := os.ReadDir(cgroup)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(cgroup, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(cgroup)
}
