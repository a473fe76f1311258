// Package regex compiles the regular expressions of JMESPath and CEL within a budget.
//
// Sizes are in instructions: about one for each character, with counted repeats written out.
package regex

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

const (
	// StepsPerInstruction is the price of compiling.
	StepsPerInstruction = 4
	// TimePerStep converts time to steps when many matches are found, since the matcher does not count its work.
	TimePerStep = 200 * time.Nanosecond

	bytesPerInstruction = 128
	// instructionsPerStep is for the worst case, in which each one runs on each byte.
	instructionsPerStep = 8
	// instructionsPerClass is for the table that a Unicode class brings.
	instructionsPerClass = 100
)

// Pattern is a compiled expression.
type Pattern struct {
	*regexp.Regexp
	Size int
}

// Compile pays before it parses, and again before it compiles.
func Compile(b *budget.Budget, source string) (Pattern, error) { return CompileIf(source, payFrom(b)) }

// Parse is the first stage of Compile.
func Parse(b *budget.Budget, source string) (*syntax.Regexp, error) {
	return parseIf(source, payFrom(b))
}

func payFrom(b *budget.Budget) func(size int) error {
	return func(size int) error {
		return cmp.Or(b.Step(size*StepsPerInstruction), b.Alloc(size*bytesPerInstruction))
	}
}

func parseIf(source string, pay func(size int) error) (*syntax.Regexp, error) {
	if err := pay(len(source) + instructionsPerClass*(strings.Count(source, `\p`)+strings.Count(source, `\P`))); err != nil {
		return nil, err
	}
	return syntax.Parse(source, syntax.Perl)
}

// CompileIf asks pay for the size of each of the two stages, and stops at its error.
func CompileIf(source string, pay func(size int) error) (Pattern, error) {
	tree, err := parseIf(source, pay)
	if err != nil {
		return Pattern{}, err
	}
	size := instructions(tree)
	if err := pay(size); err != nil {
		return Pattern{}, err
	}
	compiled, err := regexp.Compile(source)
	return Pattern{compiled, size}, err
}

// instructions cannot overflow, as the parser refuses repeats that multiply to more than 1,000.
func instructions(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += instructions(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}

// ScanSteps is the price of one pass over s.
func (p Pattern) ScanSteps(s string) int { return p.Size * len(s) / instructionsPerStep }
