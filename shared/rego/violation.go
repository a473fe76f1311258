package rego

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Violation is one element of a deny set. Its fields are JSON values, whatever shape the policy gave them.
type Violation struct {
	ID         any `json:"id"`
	Resource   any `json:"resource"`
	Resolution any `json:"resolution"`
}

// Name returns the violation's id.
func (v Violation) Name() string { return asText(v.ID) }

// Message returns the resolution's message, or else the id.
func (v Violation) Message() string {
	resolution, ok := v.Resolution.(map[string]any)
	switch {
	case !ok:
		return asText(v.Resolution)
	case resolution["message"] == nil:
		return v.Name()
	}
	return asText(resolution["message"])
}

func (v Violation) patches() []any { return jsonvalue.List(v.Resolution, "patches") }

func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	// It came from JSON.
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// distinct orders the violations of one request, so that patches apply alike every time.
func distinct(violations []Violation) []Violation {
	compare := func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(asText(a.Resolution), asText(b.Resolution)))
	}
	slices.SortFunc(violations, compare)
	return slices.CompactFunc(violations, func(a, b Violation) bool { return compare(a, b) == 0 })
}

// Messages returns the violations' messages as a JSON array, which is how callers of the /v1 routes know them.
func Messages(violations []Violation) string {
	messages := make([]string, len(violations))
	for i, violation := range violations {
		messages[i] = violation.Message()
	}
	return asText(messages)
}

// Remedy is what the violations of an admission request come to. At most one field is set.
type Remedy struct {
	// Denials are the violations that have no patches.
	Denials []Violation
	// Conflict says that two patches have one path.
	Conflict string
	Patch    []any
}

// Resolve gathers the patches of violations, if they all have some.
func Resolve(violations []Violation) Remedy {
	if denials := slices.DeleteFunc(slices.Clone(violations), func(v Violation) bool { return len(v.patches()) > 0 }); len(denials) > 0 {
		return Remedy{Denials: denials}
	}
	var remedy Remedy
	owners := map[string]string{}
	for _, violation := range violations {
		for _, patch := range violation.patches() {
			path := asText(jsonvalue.Get(patch, "path"))
			if owner, taken := owners[path]; taken {
				return Remedy{Conflict: fmt.Sprintf("conflicting patches caused denied request: %s and %s both patch %s", owner, violation.Name(), path)}
			}
			owners[path], remedy.Patch = violation.Name(), append(remedy.Patch, patch)
		}
	}
	return remedy
}
