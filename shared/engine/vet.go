package engine

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var listIndex = regexp.MustCompile(`\[\d+\]`)

// ScopeFunc gives the scope of a kind, or AnyScope if it is not known.
type ScopeFunc func(kind policy.Target) policy.Scope

// Findings are what Vet has to say to a policy's author.
type Findings struct {
	// Refusals are the reasons not to store the document.
	Refusals field.ErrorList
	Warnings []string
}

// Vet looks for slips in a document that is being written: mistakes that compile, but keep a policy from doing what it
// says. They do not stop a stored policy. stored is the version that the document replaces, or nil. A slip that it
// already has is only a warning.
func (c *Compiler) Vet(document, stored []byte, scopeOf ScopeFunc) (findings Findings) {
	defer func() {
		// A defect here must not keep a policy that compiles from being repaired.
		if cause := recover(); cause != nil {
			findings.Warnings = append(findings.Warnings, fmt.Sprintf("internal error while looking for slips: %v", cause))
		}
	}()
	draft, frontEnd := c.vet(document, scopeOf)
	if stored == nil {
		return Findings{draft.Slips, draft.Warnings}
	}
	old, _ := c.vet(stored, scopeOf)
	findings.Warnings = draft.Warnings
	known := map[string]int{}
	for _, slip := range old.Slips {
		known[slipKey(slip)]++
	}
	for _, slip := range draft.Slips {
		// If the stored list was cut short, any slip may be an old one.
		if key := slipKey(slip); known[key] > 0 || len(old.Slips) == eval.MaxSlips {
			known[key]--
			findings.Warnings = append(findings.Warnings, slip.Field+": "+slip.Detail)
		} else {
			findings.Refusals = append(findings.Refusals, slip)
		}
	}
	if frontEnd.VetEdit == nil {
		return findings
	}
	edit := &eval.Draft{Source: draft.Source, ScopeOf: scopeOf}
	frontEnd.VetEdit(edit, old.Spec)
	findings.Warnings = append(findings.Warnings, edit.Warnings...)
	// Any part of a policy that does not compile may be repaired.
	if len(edit.Slips) > 0 && c.compiles(stored) {
		findings.Refusals = append(findings.Refusals, edit.Slips...)
	}
	return findings
}

func (c *Compiler) vet(document []byte, scopeOf ScopeFunc) (*eval.Draft, eval.FrontEnd) {
	source, kind, err := c.readEnvelope(document)
	draft := &eval.Draft{Source: source, ScopeOf: scopeOf}
	if err == nil && kind.FrontEnd.Vet != nil {
		kind.FrontEnd.Vet(draft)
	}
	return draft, kind.FrontEnd
}

func (c *Compiler) compiles(document []byte) bool {
	_, err := c.Compile(document)
	return err == nil
}

// slipKey stays the same when rules are added, removed or moved.
func slipKey(slip *field.Error) string {
	return listIndex.ReplaceAllString(slip.Field, "[]") + " " + slip.Detail
}
