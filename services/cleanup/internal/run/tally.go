package run

import (
	"fmt"
	"strings"
)

const (
	maxQuoted      = 3
	maxQuotedBytes = 400
)

// Tally is what a run did.
type Tally struct {
	Examined int
	// Deleted counts, in a dry run, what would have been.
	Deleted int
	// Changed objects were selected, but edited or recreated before their turn.
	Changed   int
	Protected int
	// Undecided objects were kept because the policy gave an error.
	Undecided int
	// Failed counts the lists and deletions that failed.
	Failed int
	// OverCap, if not zero, is how many objects were selected when that was too many to delete any.
	OverCap int
	// Unfinished is set if something failed that may succeed in a moment.
	Unfinished bool
	// Problems quotes the first few errors.
	Problems []string
}

func (t *Tally) quote(problem string) {
	if len(t.Problems) < maxQuoted {
		t.Problems = append(t.Problems, fmt.Sprintf("%.*s", maxQuotedBytes, problem))
	}
}

// Summary gives the counts that are not zero, and the problems.
func (t *Tally) Summary(dryRun bool) string {
	verb := "deleted"
	if dryRun {
		verb = "would delete"
	}
	parts := []string{fmt.Sprintf("examined %d", t.Examined), fmt.Sprintf("%s %d", verb, t.Deleted)}
	add := func(label string, count int) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", label, count))
		}
	}
	add("changed meanwhile", t.Changed)
	add("protected", t.Protected)
	add("kept on error", t.Undecided)
	add("failed", t.Failed)
	return strings.Join(append([]string{strings.Join(parts, ", ")}, t.Problems...), "; ")
}
