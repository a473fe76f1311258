package jmespath

import (
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/regex"
)

// maxKeptRegexpSize is how many instructions one Expression keeps compiled. The rest is compiled on each use.
const maxKeptRegexpSize = 20_000

// precompileRegexp compiles a literal. One that is invalid fails only if it is used, as in Kyverno.
func (c *compiler) precompileRegexp(arg node) node {
	l, _ := arg.(literal)
	source, ok := l.value.(string)
	if !ok {
		return arg
	}
	re, err := regex.CompileIf(source, func(size int) error {
		if size > c.regexpSizeLeft {
			return budget.ErrExceeded
		}
		c.regexpSizeLeft -= size
		return nil
	})
	if err != nil {
		return arg
	}
	return literal{re}
}

// regexpFor gives the first argument compiled, having paid for one pass over s.
func regexpFor(b *budget.Budget, args arguments, s string) (re regex.Pattern, err error) {
	re, ok := args[0].(regex.Pattern)
	if !ok {
		if !kindString.has(args[0]) {
			return re, wrongType(0, kindString, args[0])
		}
		if re, err = regex.Compile(b, args.text(0)); err != nil {
			return re, err
		}
	}
	return re, b.Step(4 + re.ScanSteps(s))
}

func regexMatch(rt *Runtime, args arguments) (any, error) {
	s := jsonops.ScalarText(args[1])
	re, err := regexpFor(rt.Budget, args, s)
	if err != nil {
		return nil, err
	}
	return re.MatchString(s), nil
}

// regexReplace replaces every match. With expand, $1 in the replacement stands for a group.
func regexReplace(expand bool) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		s, replacement := jsonops.ScalarText(args[1]), jsonops.ScalarText(args[2])
		re, err := regexpFor(rt.Budget, args, s)
		if err != nil {
			return nil, err
		}
		matches, err := findAll(rt.Budget, re, s)
		if err != nil || len(matches) == 0 {
			return s, err
		}
		size := len(s) + len(matches)*len(replacement)
		if expand {
			for _, match := range matches {
				size += strings.Count(replacement, "$") * (match[1] - match[0])
				if size > budget.MaxBytes {
					break
				}
			}
		}
		if err := rt.Budget.Alloc(size); err != nil {
			return nil, err
		}
		out, copied := make([]byte, 0, len(s)+len(replacement)), 0
		for _, match := range matches {
			out, copied = append(out, s[copied:match[0]]...), match[1]
			if expand {
				out = re.ExpandString(out, replacement, s, match)
			} else {
				out = append(out, replacement...)
			}
		}
		return string(append(out, s[copied:]...)), nil
	}
}

// findAll asks for twice as many matches each round. Finding them all is quadratic for a few
// expressions, such as a*b|a, and the library neither counts its work nor can be stopped, so
// rounds after the first are charged by the time that they take.
func findAll(b *budget.Budget, re regex.Pattern, s string) ([][]int, error) {
	const firstRound = 8
	matchBytes := listBytes + 16*(re.NumSubexp()+1)
	// Each thread of the matcher carries a copy of every group.
	if err := b.Step(re.ScanSteps(s) * (re.NumSubexp() / 16)); err != nil {
		return nil, err
	}
	matches := re.FindAllStringSubmatchIndex(s, firstRound)
	for limit := firstRound; len(matches) == limit; {
		if err := b.Alloc(limit * matchBytes); err != nil {
			return nil, err
		}
		limit *= 2
		start := time.Now()
		matches = re.FindAllStringSubmatchIndex(s, limit)
		if err := b.Step(int(time.Since(start) / regex.TimePerStep)); err != nil {
			return nil, err
		}
	}
	return matches, nil
}
