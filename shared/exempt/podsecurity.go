package exempt

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// waiver waives a Pod Security control for the containers with an image, or without one for the Pod's own fields.
type waiver struct{ control, image string }

// waiversFor returns nothing unless the failure is of a podSecurity rule, and each broken control can be waived.
func waiversFor(failure policy.Result) (waivers []waiver) {
	var broken []struct {
		Name   string
		Images []string
	}
	if failure.Detail == nil || json.Unmarshal([]byte(failure.Detail.Properties["controlsJSON"]), &broken) != nil {
		return nil
	}
	for _, control := range broken {
		switch control.Name {
		case "Privileged Containers", "Capabilities", "Host Ports", "/proc Mount Type", "Privilege Escalation":
			if len(control.Images) == 0 { // A template may leave the image to a mutation.
				waivers = append(waivers, waiver{control.Name, "*"})
			}
		case "Host Namespaces", "HostPath Volumes", "Sysctls", "Volume Types",
			"HostProcess", "AppArmor", "SELinux", "Seccomp", "Running as Non-root", "Running as Non-root user":
			waivers = append(waivers, waiver{control: control.Name})
		default:
			return nil
		}
		for _, image := range control.Images {
			for _, pattern := range anyVersionOf(image) {
				waivers = append(waivers, waiver{control.Name, pattern})
			}
		}
	}
	return waivers
}

// anyVersionOf lets the workload roll out another tag, and lets a policy add a digest.
func anyVersionOf(image string) []string {
	repository, _, _ := strings.Cut(asPattern(image), "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return []string{repository[:colon] + ":*"}
	}
	return []string{cmp.Or(repository, "?"), repository + ":*", repository + "@*"}
}

func waiverValues(waivers []waiver) (values []any) {
	images := map[string][]string{}
	for _, w := range waivers {
		images[w.control] = append(images[w.control], w.image)
	}
	for _, control := range slices.Sorted(maps.Keys(images)) {
		patterns := sortedSet(images[control])
		if patterns[0] == "" {
			values, patterns = append(values, map[string]any{"controlName": control}), patterns[1:]
		}
		if len(patterns) > 0 {
			values = append(values, map[string]any{"controlName": control, "images": patterns})
		}
	}
	return values
}
