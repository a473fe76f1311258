package clusterpolicy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// patternSource is a pattern that is compiled with the policy or, if it has variables, on each use.
type patternSource struct {
	template *template.Template
	fixed    *pattern.Pattern
	// text is the fixed pattern, for explanations. Decoded, it would be half of a small policy's memory.
	text []byte
}

func (c *compiler) patternSource(written any, path *field.Path) patternSource {
	c.notePattern(written, path)
	t := c.Template(written, path)
	value, isFixed := t.Constant()
	if !isFixed {
		return patternSource{template: t.Guard(inPattern)}
	}
	fixed, err := pattern.Compile(budget.New(context.Background()), value)
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
	}
	text, _ := json.Marshal(value) // It came from JSON.
	return patternSource{fixed: fixed, text: text}
}

func (p patternSource) match(s *scope, in input) (pattern.Verdict, error) {
	value, prefix := any(in.element), []string(nil)
	if in.element == nil {
		value, prefix = s.asPod(s.object), s.podTemplate
	}
	written, err := p.written(s)
	if err != nil {
		return pattern.Verdict{}, err
	}
	verdict, err := p.matchValue(s, written, value)
	if err != nil || verdict.Outcome == pattern.Matched {
		return verdict, err
	}
	if prefix != nil {
		verdict.Path = "/" + strings.Join(prefix, "/") + verdict.Path
	}
	if s.run.Env.Explain {
		wanted, found := verdict.WantedAndFound(written, value)
		s.run.Note("wanted at "+verdict.Path, pattern.Readable(wanted))
		s.run.Note("found at "+verdict.Path, found)
	}
	return verdict, nil
}

// written returns the pattern as JSON. For a compiled pattern it is nil, unless an explanation needs it.
func (p patternSource) written(s *scope) (any, error) {
	switch {
	case p.fixed == nil:
		return p.template.Resolve(s)
	case s.run.Env.Explain:
		return jsonops.Decode(p.text)
	default:
		return nil, nil
	}
}

func (p patternSource) matchValue(s *scope, written, value any) (pattern.Verdict, error) {
	if p.fixed != nil {
		return p.fixed.MatchIn(&s.matching, s.run.Budget, value)
	}
	return pattern.Match(s.run.Budget, written, value)
}

func noObject() policy.Result { return policy.Result{Message: "a deletion has no object to match"} }

type patternCheck struct {
	pattern patternSource
	message *template.Template
}

func (c *compiler) patternCheck(written kyverno.JSON, message *template.Template, path *field.Path) check {
	return &patternCheck{c.patternSource(written.Value(), path), message}
}

func (p *patternCheck) check(s *scope, in input) policy.Result {
	if in.element == nil && s.object == nil {
		return noObject()
	}
	verdict, err := p.pattern.match(s, in)
	switch {
	case err != nil:
		return errorResult("failed to match the pattern", err)
	case verdict.Outcome == pattern.Matched:
		return passed(s)
	case verdict.Outcome == pattern.Skipped:
		return policy.Result{Outcome: policy.Skip, Message: anchorMismatch(verdict), Detail: &policy.Detail{Path: verdict.Path}}
	}
	result := patternFailure(p.message.Message(s), "rule "+s.rule.name+" failed at path "+verdict.Path, verdict.Path)
	if s.run.Env.Explain {
		return explainPatterns(s, in, result, p.pattern)
	}
	return result
}

func anchorMismatch(verdict pattern.Verdict) string {
	return "conditional anchor mismatch at path " + verdict.Path
}

func patternFailure(message, where, path string) policy.Result {
	separator := ""
	if message != "" {
		message, separator = strings.TrimSuffix(message, "."), ". "
	}
	return policy.Result{Outcome: policy.Fail, Message: "validation error: " + message + separator + where, Detail: &policy.Detail{Path: path}}
}

type anyPatternCheck struct {
	patterns []patternSource
	message  *template.Template
}

func (c *compiler) anyPatternCheck(written kyverno.JSON, message *template.Template, path *field.Path) check {
	items, _ := written.Value().([]any)
	if len(items) == 0 {
		c.Refuse(field.TypeInvalid(path, field.OmitValueType{}, "expected a list of patterns"))
	}
	p := &anyPatternCheck{message: message}
	for i, item := range items {
		p.patterns = append(p.patterns, c.patternSource(item, path.Index(i)))
	}
	return p
}

func (p *anyPatternCheck) check(s *scope, in input) policy.Result {
	if in.element == nil && s.object == nil {
		return noObject()
	}
	verdicts := make([]pattern.Verdict, 0, 4)
	for i := range p.patterns {
		verdict, err := p.patterns[i].match(s, in)
		if err != nil {
			return errorResult("failed to match the pattern", err)
		}
		if verdict.Outcome == pattern.Matched {
			return policy.Result{Outcome: policy.Pass, Message: "validation rule '" + s.rule.name + "' anyPattern[" + strconv.Itoa(i) + "] passed."}
		}
		verdicts = append(verdicts, verdict)
	}
	var failures, skips []string
	firstPath := ""
	for i, verdict := range verdicts {
		if verdict.Outcome == pattern.Skipped {
			skips = append(skips, fmt.Sprintf("rule %s[%d] skipped: %s", s.rule.name, i, anchorMismatch(verdict)))
			continue
		}
		failures = append(failures, fmt.Sprintf("rule %s[%d] failed at path %s", s.rule.name, i, verdict.Path))
		firstPath = cmp.Or(firstPath, verdict.Path)
	}
	if len(failures) == 0 {
		return policy.Result{Outcome: policy.Skip, Message: strings.Join(skips, " ")}
	}
	result := patternFailure(p.message.Message(s), strings.Join(failures, " "), firstPath)
	if s.run.Env.Explain {
		return explainPatterns(s, in, result, p.patterns...)
	}
	return result
}
