package budget

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// MatchCost is an upper bound, in budget steps, on the work of wildcard.Match.
func MatchCost(pattern, s string) int {
	const comparisonsPerStep = 32
	star := strings.IndexByte(pattern, '*')
	if star < 0 {
		return 1 + len(pattern)/comparisonsPerStep
	}
	return 1 + (star+(len(pattern)-star)*len(s))/comparisonsPerStep
}

// Match pays for a wildcard.Match. Once the budget is spent, nothing matches.
func (b *Budget) Match(pattern, s string) bool {
	return b.Step(MatchCost(pattern, s)) == nil && wildcard.Match(pattern, s)
}

// MatchAny reports whether one of the patterns matches s, and charges as Match does.
func (b *Budget) MatchAny(patterns []string, s string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return b.Match(pattern, s) })
}
