package webhook

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var listIndex = regexp.MustCompile(`\[\d+\]`)

// isIgnored reports whether a policy is left to another engine.
func isIgnored(object map[string]any) bool {
	labels, _ := metadataOf(object)["labels"].(map[string]any)
	return labels[policy.IgnoreLabel] == "true"
}

// isEdit reports whether a request changes a policy that was already ours.
func isEdit(request *policy.Request) bool {
	return request.Operation == policy.Update && !isIgnored(request.OldObject)
}

// version is a stored or proposed policy.
type version struct {
	compiler *engine.Compiler
	document []byte
	// problem is nil if it compiles.
	problem error
}

func (c call) oldVersion() version {
	document, err := json.Marshal(c.request.OldObject)
	if err == nil {
		_, err = c.snapshot.Compiler.Compile(document)
	}
	return version{c.snapshot.Compiler, document, err}
}

// needsNoNewRights reports whether a policy that compiles only gives up some of what it could already do.
// One that did not compile could do nothing, so removing its broken rule starts the others, and needs the rights.
func (c call) needsNoNewRights() bool {
	return isEdit(c.request) && engine.OnlyLoosens(c.request.OldObject, c.request.Object) && c.oldVersion().problem == nil
}

// softensBroken reports whether an edit of a policy that stays broken is a step out of the trouble. Such a policy runs
// no rule, so its author needs no rights yet.
func (c call) softensBroken(next version) bool {
	if !isEdit(c.request) {
		return false
	}
	old := c.oldVersion()
	if old.problem == nil {
		return false
	}
	before, after := old.refusingRules(), next.refusingRules()
	if before > 0 && after == 0 {
		return true
	}
	known := old.faultsInExclusions()
	addsFault := slices.ContainsFunc(next.faultsInExclusions(), func(fault string) bool { return !slices.Contains(known, fault) })
	return after <= before && !addsFault && engine.OnlyLoosens(c.request.OldObject, c.request.Object)
}

// refusingRules counts the rules of a broken policy that can refuse requests.
func (v version) refusingRules() int {
	standIn := v.compiler.StandIn(v.document, v.problem)
	if standIn == nil {
		return 0
	}
	info := standIn.Info()
	isRun := info.Admission || slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool { return rule.Type == policy.Authorize })
	if !isRun || info.IgnoreErrors {
		return 0
	}
	return len(info.Rules)
}

// faultsInExclusions names what is wrong in the parts that a loosening edit may add. A rule whose exclusions cannot
// be read refuses more, not less. The names stay the same when rules are removed.
func (v version) faultsInExclusions() (faults []string) {
	invalid, ok := errors.AsType[*engine.InvalidError](v.problem)
	if !ok {
		return nil
	}
	for _, problem := range invalid.Fields {
		if strings.Contains(problem.Field, ".exclude") || strings.Contains(problem.Field, "ActionOverrides") {
			faults = append(faults, listIndex.ReplaceAllString(problem.Error(), "[]"))
		}
	}
	return faults
}
