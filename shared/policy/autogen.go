package policy

import (
	"path"
	"slices"
	"strings"
)

// The prefixes of the names of a rule's autogen copies.
const (
	AutogenPrefix        = "autogen-"
	AutogenCronJobPrefix = "autogen-cronjob-"
)

// MaxRuleName is Kyverno's limit: the name has to fit in a label.
const MaxRuleName = 63

// AutogenName returns the name of a rule's copy.
func AutogenName(prefix, name string) string {
	return (prefix + name)[:min(len(prefix+name), MaxRuleName)]
}

// AutogenFamily returns a written rule and then its autogen copies, given the name of any of them.
func (i *Info) AutogenFamily(name string) (family []*Rule) {
	namesOf := func(written Rule) []string {
		return []string{written.Name, AutogenName(AutogenPrefix, written.Name), AutogenName(AutogenCronJobPrefix, written.Name)}
	}
	at := slices.IndexFunc(i.Rules, func(r Rule) bool { return r.Name == name })
	if at >= 0 && i.Rules[at].Autogen {
		at = slices.IndexFunc(i.Rules, func(r Rule) bool { return slices.Contains(namesOf(r), name) })
	}
	if at < 0 {
		return nil
	}
	names := namesOf(i.Rules[at])
	for j := range i.Rules {
		if rule := &i.Rules[j]; j == at || rule.Autogen && slices.Contains(names, rule.Name) {
			family = append(family, rule)
		}
	}
	return family
}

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
