package clusterpolicy

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// constantStart returns a text up to its first variable, and whether that is all of it.
func constantStart(t *template.Template) (start string, whole bool) {
	outline, ok := t.Outline()
	if !ok {
		return "", false
	}
	start, _, found := strings.Cut(outline, template.Placeholder)
	return start, !found
}

// noteSources gives a rule's calls and live reads to the service that makes them. Its calls start at an index.
func (c *compiler) noteSources(r *rule, firstCall int) {
	if r.effect == nil {
		c.program.Lookups = append(c.program.Lookups, c.liveReads...)
		return
	}
	r.effect.Calls, c.program.Calls = slices.Clone(c.program.Calls[firstCall:]), c.program.Calls[:firstCall]
}
