package meter

import (
	"fmt"
	"strings"
	"time"

	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/regex"
)

// maxRescans bounds the budgets' worth of work that finding every match could take. For a few
// patterns, such as a*b|a, each match costs a scan of all the text that is left.
const maxRescans = 4

// The second argument of each is the pattern.
func isRegexFunction(name string) bool {
	switch name {
	case overloads.Matches, "find", "findAll", "regex.extract", "regex.extractAll", "regex.replace":
		return true
	default:
		return false
	}
}

// isWorthKeeping holds the memory of a compiled policy to a multiple of its text. A pattern
// with long counted repeats is compiled for each request instead.
func isWorthKeeping(p regex.Pattern) bool {
	const perByte = 8
	return p.Size <= perByte*len(p.String())
}

// withRegex compiles a constant pattern once, and charges by the pattern's size and the text's.
func (d *decorator) withRegex(n interpreter.InterpretableCall, library Function) (Function, error) {
	var constant regex.Pattern
	if literal, ok := n.Args()[1].(interpreter.InterpretableConst); ok {
		var err error
		if constant, err = regex.Compile(d.patternBudget, text([]ref.Val{literal.Value()}, 0)); err != nil {
			return nil, err
		}
		if !isWorthKeeping(constant) {
			constant = regex.Pattern{}
		}
	}
	name := n.Function()
	return func(run *eval.Run, args []ref.Val) (any, error) {
		if args[0].Type() != types.StringType || args[1].Type() != types.StringType {
			return nil, fmt.Errorf("no such overload: %s", name)
		}
		p, s := constant, text(args, 0)
		if p.Regexp == nil {
			var err error
			if p, err = patternFor(run, text(args, 1)); err != nil {
				return nil, err
			}
		}
		if err := run.Budget.Step(stepsPerCall + p.ScanSteps(s)); err != nil {
			return nil, err
		}
		switch name {
		case overloads.Matches:
			return types.Bool(p.MatchString(s)), nil
		case "find":
			return types.String(p.FindString(s)), nil
		}
		if err := chargeMatches(run.Budget, p, name, args); err != nil {
			return nil, err
		}
		return library(run, args)
	}, nil
}

// recentPatterns keeps a loop from compiling, and paying for, a computed pattern on every iteration.
type recentPatterns map[string]regex.Pattern

func patternFor(run *eval.Run, source string) (regex.Pattern, error) {
	const maxKept, maxKeptSize = 64, 5000
	recent := *eval.Once(run, func(*eval.Run) *recentPatterns { return &recentPatterns{} })
	if p, found := recent[source]; found {
		return p, run.Budget.Step(len(source) / celvalue.BytesPerStep)
	}
	p, err := regex.Compile(run.Budget, source)
	if err == nil && len(recent) < maxKept && p.Size+len(source) <= maxKeptSize {
		recent[source] = p
	}
	return p, err
}

// chargeMatches pays for a library function that compiles the pattern again and collects matches.
func chargeMatches(b *budget.Budget, p regex.Pattern, name string, args []ref.Val) error {
	s, replacement := text(args, 0), text(args, 2)
	groups := p.NumSubexp() + 1
	// Each thread of the matcher carries a copy of every group.
	scan := times(stepsPerCall+p.ScanSteps(s), 1+groups/16)
	if err := b.Step(scan + times(p.Size+len(p.String()), regex.StepsPerInstruction)); err != nil || name == "regex.extract" {
		return err
	}
	bytesPerMatch := groups*celvalue.BytesPerValue + len(replacement)
	affordable := min(maxRescans*budget.MaxSteps/scan, budget.MaxBytes/bytesPerMatch)
	start := time.Now()
	matches := len(p.FindAllStringIndex(s, affordable+1))
	if matches > affordable {
		return b.Step(budget.MaxSteps + 1)
	}
	// The matcher does not count its work, and the library is about to repeat it.
	if err := b.Step(2 * int(time.Since(start)/regex.TimePerStep)); err != nil {
		return err
	}
	return b.Alloc(matches*bytesPerMatch + times(len(s), strings.Count(replacement, `\`)))
}
