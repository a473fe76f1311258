package policy

import (
	"path"
	"slices"
	"strings"
)

// ControllerKinds returns the kinds of a ClusterPolicy's autogen rule as a match would name them, such as apps/v1/Deployment.
func (r *Rule) ControllerKinds() []string {
	var kinds []string
	for _, target := range r.Targets {
		kind := target.Kind
		switch target.Group {
		case "*":
		case "", "apps", "batch":
			kind = path.Join(target.Group, "v1", kind)
		default:
			kind = path.Join(target.Group, target.Version, kind)
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// LeftForPods starts the message of a rule that skips a controller, and still applies to its Pods.
const LeftForPods = "left for the controller's Pods: "

// IsLeftForPods reports whether the result is such a skip.
func (r Result) IsLeftForPods() bool {
	return r.Outcome == Skip && strings.HasPrefix(r.Message, LeftForPods)
}
