// Package pattern matches JSON values against ClusterPolicy patterns and their anchors.
//
// A compiled Pattern is immutable. Matching allocates only to report where it failed, and for a list with several entries.
package pattern

import (
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// maxDepth is far above any object's nesting, and keeps a pattern built from variables off the stack limit.
const maxDepth = 200

// Outcome is how a value compares with a pattern.
type Outcome uint8

// The outcomes. Skipped means that a conditional or global anchor did not hold.
const (
	Matched Outcome = iota
	Failed
	Skipped
)

// Verdict is an outcome and, unless it is Matched, the path that decided it, such as /spec/hostPID/.
type Verdict struct {
	Outcome Outcome
	Path    string
	// steps are the keys and indexes of Path, which itself is ambiguous where a key has a slash.
	steps []string
}

// Pattern is a compiled pattern.
type Pattern struct {
	root node
}

type node interface {
	match(m *matcher, value any) Outcome
}

// matcher carries one comparison. The path is gathered backwards, as a mismatch unwinds.
type matcher struct {
	budget *budget.Budget
	path   []string
	// global is set while the skip that is unwinding comes straight from a global anchor.
	// Such a skip ends its object at once, where others count only if no sibling matched.
	global bool
}

func (m *matcher) overBudget(steps int) bool { return m.budget.Step(steps) != nil }

// at records a segment of the path to a mismatch.
func (m *matcher) at(segment string, outcome Outcome) Outcome {
	if m.path == nil {
		const usualDepth = 6
		m.path = make([]string, 0, usualDepth)
	}
	m.path = append(m.path, segment)
	return outcome
}

// Compile prepares a pattern that holds no variables.
func Compile(b *budget.Budget, pattern any) (*Pattern, error) {
	root, err := compiler{budget: b}.compile(pattern, "")
	if err != nil {
		return nil, err
	}
	return &Pattern{root: root}, nil
}

// Match compiles pattern and matches value, for a pattern that is used once.
func Match(b *budget.Budget, pattern, value any) (Verdict, error) {
	compiled, err := Compile(b, pattern)
	if err != nil {
		return Verdict{}, err
	}
	return compiled.Match(b, value)
}

// Match compares value with the pattern. The only error is a spent budget.
func (p *Pattern) Match(b *budget.Budget, value any) (Verdict, error) {
	return p.MatchIn(new(Memory), b, value)
}

// Memory is what a comparison works in. One comparison after another can use the same.
type Memory struct{ matcher matcher }

// MatchIn is Match without an allocation.
func (p *Pattern) MatchIn(memory *Memory, b *budget.Budget, value any) (Verdict, error) {
	m := &memory.matcher
	*m = matcher{budget: b}
	outcome := p.root.match(m, value)
	if err := b.Err(); err != nil || outcome == Matched {
		return Verdict{}, err
	}
	slices.Reverse(m.path)
	return Verdict{Outcome: outcome, Path: pathOf(m.path), steps: m.path}, nil
}

type compiler struct {
	budget *budget.Budget
	depth  int
	// inMetadata is set for the value of a metadata key, whose labels and annotations
	// may have wildcards in their keys.
	inMetadata bool
}

// compile builds the node for the value of the given key.
func (c compiler) compile(pattern any, key string) (node, error) {
	const nodeBytes = 64
	c.depth++
	if c.depth > maxDepth {
		return nil, fmt.Errorf("the pattern is nested more than %d deep", maxDepth)
	}
	if err := c.budget.Alloc(nodeBytes); err != nil {
		return nil, err
	}
	wildcardKeys := c.inMetadata && (key == "labels" || key == "annotations")
	c.inMetadata = key == "metadata"
	switch p := pattern.(type) {
	case map[string]any:
		return c.compileObject(p, wildcardKeys, key == "limits")
	case []any:
		return c.compileList(p)
	default:
		return c.compileScalar(p)
	}
}
