package webhook

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

var listIndex = regexp.MustCompile(`\[\d+\]`)

// isIgnored reports whether a policy is left to another engine.
func isIgnored(object map[string]any) bool {
	return jsonvalue.LabelsOf(object).Get(policy.IgnoreLabel) == "true"
}

// isEdit reports whether a request changes a policy that was already ours.
func isEdit(request *policy.Request) bool {
	return request.Operation == policy.Update && !isIgnored(request.OldObject)
}

// version is a stored or proposed policy.
type version struct {
	compiler *engine.Compiler
	document []byte
	// err is nil if it compiles.
	err error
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
	return isEdit(c.request) && engine.OnlyLoosens(c.request.OldObject, c.request.Object) && c.oldVersion().err == nil
}

// softensBroken reports whether an edit of a policy that stays broken makes it refuse no more than before. Such a policy runs
// no rule, so its author needs no rights yet.
func (c call) softensBroken(next version) bool {
	if !isEdit(c.request) {
		return false
	}
	old := c.oldVersion()
	if old.err == nil {
		return false
	}
	before, after := old.refusingRules(), next.refusingRules()
	if len(before) > 0 && len(after) == 0 {
		return true
	}
	// Removing a rule can bring to light a fault that was there before, but an exclusion has to be sound.
	known, onlyLoosens := old.faults(), engine.OnlyLoosens(c.request.OldObject, c.request.Object)
	addsFault := slices.ContainsFunc(next.faults(), func(fault string) bool {
		return !slices.Contains(known, fault) && (!onlyLoosens || strings.Contains(fault, ".exclude") || strings.Contains(fault, "ActionOverrides"))
	})
	annotationsLoosen := engine.OnlyLoosens(map[string]any{"metadata": c.request.OldObject["metadata"]}, map[string]any{"metadata": c.request.Object["metadata"]})
	return len(after) <= len(before) && !addsFault && annotationsLoosen && !matchesMore(before, after)
}

// matchesMore reports whether some rule has come to match a kind, an operation or a namespace that none did.
func matchesMore(before, after []policy.Rule) bool {
	var known []policy.Target
	for _, rule := range before {
		known = append(known, rule.Targets...)
	}
	return slices.ContainsFunc(after, func(rule policy.Rule) bool {
		return slices.ContainsFunc(rule.Targets, func(next policy.Target) bool {
			return !slices.ContainsFunc(known, func(old policy.Target) bool { return covers(old, next) })
		})
	})
}

func covers(old, next policy.Target) bool {
	includes := func(old, next string) bool {
		return old == next || old == "*" || !wildcard.Has(next) && wildcard.Match(old, next)
	}
	inNamespaces := len(old.Namespaces) == 0 || len(next.Namespaces) > 0 && sets.New(old.Namespaces...).HasAll(next.Namespaces...)
	isNamed := includes(old.Group, next.Group) && includes(old.Version, next.Version) &&
		includes(old.Kind+old.Resource, next.Kind+next.Resource) && includes(old.Subresource, next.Subresource)
	return isNamed && inNamespaces && sets.New(old.Operations...).HasAll(next.Operations...)
}

// refusingRules returns the rules of a broken policy that can refuse requests.
func (v version) refusingRules() []policy.Rule {
	standIn := v.compiler.StandIn(v.document, v.err)
	if standIn == nil {
		return nil
	}
	info := standIn.Info()
	isRun := info.Admission || slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool { return rule.Type == policy.Authorize })
	if !isRun || info.IgnoreErrors {
		return nil
	}
	return info.Rules
}

// faults names what is wrong, in words that stay the same when rules are removed. A new fault counts against an edit,
// because a rule whose exclusions cannot be read refuses more, not less.
func (v version) faults() (faults []string) {
	invalid, ok := errors.AsType[*engine.InvalidError](v.err)
	if !ok {
		return nil
	}
	for _, problem := range invalid.Fields {
		faults = append(faults, listIndex.ReplaceAllString(problem.Field, "[]")+" "+string(problem.Type))
	}
	return faults
}
