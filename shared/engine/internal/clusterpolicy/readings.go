package clusterpolicy

import (
	"context"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// functionDifferences are the calls that can give another answer than under Kyverno. It is never modified.
var functionDifferences = []struct {
	name       string
	arguments  *regexp.Regexp
	difference string
}{
	{"semver_compare", regexp.MustCompile(`semver_compare\(`), "fails on what is not a version, and Kyverno takes that for 0.0.0"},
	{"image_normalize", regexp.MustCompile(`image_normalize\(`), "keeps a tag beside a digest, and Kyverno drops it"},
	{"is_external_url", regexp.MustCompile(`is_external_url\(`), "is false for a link-local or unspecified address, and true in Kyverno"},
	{"time_parse", regexp.MustCompile(`time_parse\(\s*'(2006|0\d)\d*'`), "reads a layout of digits as a date, and Kyverno reads Unix seconds"},
	{"time_parse", regexp.MustCompile(`time_parse\(\s*'[^']*MST`), "fails on a time zone whose offset it does not know, and Kyverno takes that for UTC"},
}

// Purpose implements condition.Compiler.
func (c *compiler) Purpose() condition.Purpose {
	switch {
	case c.forException || c.onPredicate || c.program.Deletion != nil:
		return condition.Releases
	case c.validates:
		return condition.Checks
	default:
		return condition.Changes
	}
}

// NoteDifference tells a migrant where the policy can get another answer than under Kyverno.
func (c *compiler) NoteDifference(path *field.Path, difference string) {
	if note := path.String() + ": " + difference; len(c.program.Differences) < maxProblems && !slices.Contains(c.program.Differences, note) {
		c.program.Differences = append(c.program.Differences, note)
	}
}

func (c *compiler) noteFunctions(t *template.Template, path *field.Path) {
	for _, f := range functionDifferences {
		calls := func(v template.Variable) bool { return f.arguments.MatchString(v.Source) }
		if slices.ContainsFunc(t.Variables(), calls) || t.Matches(f.arguments) {
			c.NoteDifference(path, f.name+" "+f.difference)
		}
	}
}

// notePattern reads the pattern as it is written, with its variables as text.
func (c *compiler) notePattern(written any, path *field.Path) {
	if compiled, err := pattern.Compile(budget.New(context.Background()), written); err == nil {
		compiled.Differences(path, c.NoteDifference)
	}
}
