package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	cgroupRoot      = "/sys/fs/cgroup"
	cpuPeriodMicros = 100_000
)

// cgroup limits the processes that its wrapper executes.
type cgroup struct {
	wrapper []string
	// events is the file in which the kernel counts the processes that it killed for memory.
	events string
}

// limitedTo makes cgroups below this process's own, so that its limits still apply. It changes no cgroup that exists, and
// fails where that is not enough. A milliCPU of 0 sets no limit on CPU.
func limitedTo(t harness.T, milliCPU, memoryMiB int) (cgroup, error) {
	limits, err := cgroupLimits(milliCPU, memoryMiB)
	if err != nil {
		return cgroup{}, err
	}
	group := cgroup{wrapper: []string{"sh", "-ec", `while [ "$1" != -- ]; do echo $$ >"$1"; shift; done; shift; exec "$@"`, "sh"}}
	for parent, files := range limits {
		dir, err := os.MkdirTemp(parent, "plimsoll-bench-")
		if err != nil {
			return cgroup{}, err
		}
		t.Cleanup(func() { harness.Check(t, os.Remove(dir)) })
		for file, value := range files {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(value), 0o600); err != nil {
				return cgroup{}, err
			}
			switch file {
			case "memory.limit_in_bytes":
				group.events = filepath.Join(dir, "memory.oom_control")
			case "memory.max":
				group.events = filepath.Join(dir, "memory.events")
			}
		}
		group.wrapper = append(group.wrapper, filepath.Join(dir, "cgroup.procs"))
	}
	group.wrapper = append(group.wrapper, "--")
	return group, nil
}

// cgroupLimits returns the files to write in a child of each of this process's cgroups.
func cgroupLimits(milliCPU, memoryMiB int) (map[string]map[string]string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	memory, quota, unifiedQuota := strconv.Itoa(memoryMiB<<20), "-1", "max"
	if milliCPU > 0 {
		quota = strconv.Itoa(cpuPeriodMicros * milliCPU / 1000)
		unifiedQuota = quota
	}
	limits, unified := map[string]map[string]string{}, ""
	for line := range strings.Lines(string(own)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			unified = filepath.Join(cgroupRoot, fields[2])
		case fields[1] == "memory":
			limits[filepath.Join(cgroupRoot, fields[1], fields[2])] = map[string]string{"memory.limit_in_bytes": memory}
		case slices.Contains(strings.Split(fields[1], ","), "cpu"):
			limits[filepath.Join(cgroupRoot, fields[1], fields[2])] = map[string]string{"cpu.cfs_quota_us": quota}
		}
	}
	switch {
	case len(limits) == 2:
		return limits, nil
	case unified == "":
		return nil, errors.New("this process has no cgroup for both CPU and memory")
	}
	return map[string]map[string]string{unified: {"memory.max": memory, "cpu.max": fmt.Sprint(unifiedQuota, " ", cpuPeriodMicros)}}, nil
}

// killed counts the processes that the kernel has killed for the cgroup's memory.
func (c cgroup) killed() (int, error) {
	events, err := os.ReadFile(c.events)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(events)) {
		if count, found := strings.CutPrefix(line, "oom_kill "); found {
			return strconv.Atoi(strings.TrimSpace(count))
		}
	}
	return 0, fmt.Errorf("%s has no line oom_kill", c.events)
}
