package scan

import (
	"path"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// Workload is a top-level owner that has findings, of its own or of what it owns.
type Workload struct {
	owners.Ref
	// Objects counts those that have findings.
	Objects int `json:"objects"`
	// Rules has each rule once, together with its autogen copies.
	Rules []WorkloadRule `json:"rules"`
	// NotIntercepted says why Plimsoll's admission sees none of those objects, or is empty.
	NotIntercepted string `json:"notIntercepted,omitempty"`
}

// WorkloadRule is a rule that some object of a workload fails.
type WorkloadRule struct {
	Policy     string `json:"policy"`
	PolicyKind string `json:"policyKind"`
	Rule       string `json:"rule"`
	// FixedByMutation is set if it is so for each of those objects.
	FixedByMutation bool `json:"fixedByMutation,omitempty"`
}

func (r WorkloadRule) String() string {
	if r.FixedByMutation {
		return path.Join(r.Policy, r.Rule) + " (a mutation fixes it)"
	}
	return path.Join(r.Policy, r.Rule)
}

func (t *tally) addToWorkload(m marks, results []objectscan.Result) {
	w := t.workloads[m.workload]
	if w == nil {
		w = &Workload{Ref: m.workload, NotIntercepted: m.notIntercepted}
		t.workloads[m.workload] = w
	}
	w.Objects++
	if m.notIntercepted == "" {
		w.NotIntercepted = ""
	}
	for _, result := range results {
		if !objectscan.IsFailure(result.Result) {
			continue
		}
		rule := WorkloadRule{Policy: result.Policy, PolicyKind: result.Info.Kind.Kind, Rule: result.Rule}
		if family := result.Info.AutogenFamily(result.Rule); len(family) > 0 {
			rule.Rule = family[0].Name
		}
		at := slices.IndexFunc(w.Rules, func(other WorkloadRule) bool {
			other.FixedByMutation = false
			return other == rule
		})
		if rule.FixedByMutation = m.fixes(result); at < 0 {
			w.Rules = append(w.Rules, rule)
		} else if !rule.FixedByMutation {
			w.Rules[at] = rule
		}
	}
}
