package jmespath

import (
	cryptorand "crypto/rand"
	"errors"
	"math/rand/v2"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/regex"
)

// maxUnboundedRepeat is the most that *, + and {n,} repeat.
const maxUnboundedRepeat = 4096

// random makes a string that matches a regular expression. Policies use it for passwords, so
// the generator is a cryptographic one.
func random(rt *Runtime, args arguments) (any, error) {
	if args.text(0) == "" {
		return nil, errors.New("no pattern provided")
	}
	tree, err := regex.Parse(rt.Budget, args.text(0))
	if err != nil {
		return nil, err
	}
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:])                                          // documented never to fail
	g := generator{budget: rt.Budget, rand: rand.New(rand.NewChaCha8(seed))} //nolint:gosec // ChaCha8 is cryptographic
	if err := g.generate(tree); err != nil {
		return nil, err
	}
	return g.out.String(), nil
}

type generator struct {
	budget *budget.Budget
	rand   *rand.Rand
	out    strings.Builder
}

func (g *generator) generate(tree *syntax.Regexp) error {
	if err := g.budget.Step(1 + len(tree.Rune)/bytesPerStep); err != nil {
		return err
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return g.write(string(tree.Rune))
	case syntax.OpCharClass:
		return g.pick(tree.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return g.pick([]rune{' ', '~'})
	case syntax.OpAlternate:
		return g.generate(tree.Sub[g.rand.IntN(len(tree.Sub))])
	case syntax.OpConcat, syntax.OpCapture:
		return g.repeat(tree.Sub, 1, 1)
	case syntax.OpQuest:
		return g.repeat(tree.Sub, 0, 1)
	case syntax.OpStar:
		return g.repeat(tree.Sub, 0, -1)
	case syntax.OpPlus:
		return g.repeat(tree.Sub, 1, -1)
	case syntax.OpRepeat:
		return g.repeat(tree.Sub, tree.Min, tree.Max)
	default: // anchors and boundaries take no room
		return nil
	}
}

func (g *generator) repeat(sequence []*syntax.Regexp, least, most int) error {
	if most < 0 {
		most = maxUnboundedRepeat
	}
	for range least + g.rand.IntN(most-least+1) {
		for _, tree := range sequence {
			if err := g.generate(tree); err != nil {
				return err
			}
		}
	}
	return nil
}

// pick writes one character from a list of inclusive ranges, each character being equally likely.
func (g *generator) pick(ranges []rune) error {
	// A negated class is mostly unassigned code points, so keep to printable ASCII where it has any.
	if len(ranges) > 0 && ranges[len(ranges)-1] == utf8.MaxRune {
		if printable := clip(ranges, ' ', '~'); len(printable) > 0 {
			ranges = printable
		}
	}
	var total rune
	for i := 0; i < len(ranges); i += 2 {
		total += ranges[i+1] - ranges[i] + 1
	}
	if total == 0 {
		return errors.New("the pattern matches nothing")
	}
	n, i := g.rand.Int32N(total), 0
	for ; n > ranges[i+1]-ranges[i]; i += 2 {
		n -= ranges[i+1] - ranges[i] + 1
	}
	return g.write(string(ranges[i] + n))
}

func clip(ranges []rune, low, high rune) []rune {
	var clipped []rune
	for i := 0; i < len(ranges); i += 2 {
		if from, to := max(ranges[i], low), min(ranges[i+1], high); from <= to {
			clipped = append(clipped, from, to)
		}
	}
	return clipped
}

func (g *generator) write(s string) error {
	if err := g.budget.Alloc(len(s)); err != nil {
		return err
	}
	g.out.WriteString(s)
	return nil
}
