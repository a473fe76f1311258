package clusterpolicy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/offender"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// violation is one reason for which an object fails a check.
type violation struct {
	// key is the same for the same violation in another version of the object. Several can share one.
	key string
	// where is a path or an element's name, for the message. It may be empty.
	where string
	// options holds the failing paths of each pattern of an anyPattern.
	options [][]string
	// subject is set where one answer can stand for many violations, as with an expression about all containers.
	subject offender.Subject
}

// unjudged is the key of a part of a check that gave an error. It excuses no failure.
const unjudged = "error"

func (v *violation) location() string {
	if v.where == "" {
		return ""
	}
	return " at " + v.where
}

// firstAdded pairs each violation of after with one of before, and returns the first that is left over.
func firstAdded(b *budget.Budget, before, after []violation) *violation {
	unpaired := map[string][]*violation{}
	for i := range before {
		unpaired[before[i].key] = append(unpaired[before[i].key], &before[i])
	}
	pair := func(v *violation, fits func(old *violation) bool) bool {
		candidates := unpaired[v.key]
		at := slices.IndexFunc(candidates, func(old *violation) bool { return b.Step(1) == nil && fits(old) })
		if at >= 0 {
			candidates[at] = candidates[0]
			unpaired[v.key] = candidates[1:]
		}
		return at >= 0
	}
	// Unchanged ones go first, so that a changed one cannot take their partner.
	var changed []*violation
	for i := range after {
		v := &after[i]
		unchanged := func(old *violation) bool {
			return jsonops.Visit(b, v.subject.Value) == nil && patch.Equal(old.subject.Value, v.subject.Value) && v.keepsAnOption(old)
		}
		if !pair(v, unchanged) {
			changed = append(changed, v)
		}
	}
	for _, v := range changed {
		if !pair(v, func(old *violation) bool { return v.keepsAnOption(old) && !offender.Added(b, old.subject, v.subject) }) {
			return v
		}
	}
	return nil
}

// keepsAnOption reports whether some pattern of an anyPattern is no further from matching than it was.
func (v *violation) keepsAnOption(old *violation) bool {
	for i, paths := range v.options {
		left := map[string]int{}
		for _, path := range old.options[i] {
			left[path]++
		}
		isNew := func(path string) bool {
			left[path]--
			return left[path] < 0
		}
		if len(paths) > 0 && !slices.ContainsFunc(paths, isNew) {
			return true
		}
	}
	return len(v.options) == 0
}

// recomputed is withEvaluation with the rule's variables worked out again. Lookups keep their answers, so
// that no service hears of an object that nobody sent.
func (s *scope) recomputed(change func(*evaluation)) *scope {
	s = s.withEvaluation(change)
	for link := s; link.parent != nil && s.run.Budget.Step(1) == nil; link = link.parent {
		if link.entry != nil && !link.entry.external {
			link.loaded = false
		}
	}
	return s
}

// subjectOf returns what a check is about, the innermost loop's element or else the object, and a way to try it on other values.
func subjectOf(c check, s *scope, in input, read []any) offender.Subject {
	passes := func(s *scope, in input) bool {
		outcome := c.check(s, in).Outcome
		return outcome == policy.Pass || outcome == policy.Skip
	}
	element := s
	for element.parent != nil && element.loop == nil {
		element = element.parent
	}
	if element.loop == nil {
		return offender.Subject{Value: s.object, Read: read, Passes: func(value map[string]any) bool {
			return passes(s.recomputed(func(e *evaluation) { e.object = value }), in)
		}}
	}
	return offender.Subject{Value: jsonvalue.Object(element.value), Read: read, Passes: func(value map[string]any) bool {
		tried, in := s.recomputed(func(*evaluation) {}), in
		for link := tried; link != nil; link = link.parent {
			if link.loop == element.loop {
				link.value = value
			}
		}
		if jsonops.Same(in.element, jsonvalue.Object(element.value)) {
			in.element = value
		}
		return passes(tried, in)
	}}
}

func (p patternSource) failures(s *scope, in input) []string {
	value := any(in.element)
	if in.element == nil {
		value = s.asPod(s.object)
	}
	compiled, err := p.compiled(s)
	if err != nil {
		return []string{unjudged}
	}
	return compiled.Failures(s.run.Budget, value)
}

func (p *patternCheck) violations(s *scope, in input) (found []violation) {
	for _, path := range p.pattern.failures(s, in) {
		found = append(found, violation{key: path, where: path})
	}
	return found
}

func (p *anyPatternCheck) violations(s *scope, in input) []violation {
	switch p.check(s, in).Outcome {
	case policy.Error:
		return []violation{{key: unjudged}}
	case policy.Fail:
		found := violation{subject: subjectOf(p, s, in, nil)}
		for _, option := range p.patterns {
			found.options = append(found.options, option.failures(s, in))
		}
		return []violation{found}
	default:
		return nil
	}
}

// violations counts a condition that cannot be evaluated as one that holds, since an earlier one often guards it.
func (d *denyCheck) violations(s *scope, in input) (found []violation) {
	for i, conditions := range d.conditions.Alternatives() {
		switch denied, _, err := conditions.Evaluate(s); {
		case err != nil && mustSurface(err):
			found = append(found, violation{key: strconv.Itoa(i) + unjudged})
		case err != nil || denied:
			one := *d
			one.conditions = conditions
			found = append(found, violation{key: strconv.Itoa(i), subject: subjectOf(&one, s, in, one.valuesRead(s))})
		}
	}
	return found
}

func (c celCheck) violations(s *scope, in input) (found []violation) {
	for i, requirement := range c.rule.Requirements() {
		one := celCheck{requirement.Rule}
		switch one.check(s, in).Outcome {
		case policy.Error:
			found = append(found, violation{key: strconv.Itoa(i) + unjudged})
		case policy.Fail:
			found = append(found, violation{key: strconv.Itoa(i), subject: subjectOf(one, s, in, fieldValues(s, requirement.Fields))})
		default:
		}
	}
	return found
}

func (p podSecurityCheck) violations(s *scope, in input) (found []violation) {
	pod, _, err := podOf(s)
	if err != nil {
		return []violation{{key: unjudged}}
	}
	broken, err := p.standard.Check(s.run.Budget, pod, in.waivers())
	if err != nil {
		return []violation{{key: unjudged}}
	}
	for _, control := range broken {
		if len(control.Fields) == 0 {
			found = append(found, violation{key: control.ID})
		}
		for _, f := range control.Fields {
			if len(f.Items) == 0 {
				found = append(found, violation{key: control.ID + " " + f.Key, where: f.Key})
			}
			for _, item := range f.Items {
				if s.run.Budget.Alloc(len(f.Key)) == nil {
					found = append(found, violation{key: control.ID + " " + f.Key + " " + jsonops.ElementKey(item), where: f.Key})
				}
			}
		}
	}
	return found
}

func (loops loopChecks) violations(s *scope, in input) (found []violation) {
	for i := range loops {
		elements, err := loops[i].elements(s)
		if err != nil && !isMissingList(s, err) {
			found = append(found, violation{key: strconv.Itoa(i) + unjudged})
		}
		for index, element := range elements {
			// A scalar is often a field picked out of each element, such as an image, so its value does not identify it.
			name := jsonvalue.String(element, "name")
			for _, inner := range loops[i].elementViolations(s, in, index, element) {
				if s.run.Budget.Alloc(len(name)) != nil {
					return found
				}
				inner.key = strconv.Itoa(i) + strconv.Quote(name) + inner.key
				inner.where = strings.TrimSpace(name + " " + inner.where)
				found = append(found, inner)
			}
		}
	}
	return found
}

func (l *loopCheck) elementViolations(s *scope, in input, index int, element any) []violation {
	inner, result := l.enterElement(s, new(elementLinks), &in, index, element)
	switch {
	case inner != nil:
		return l.body.violations(inner, in)
	case result.Outcome == policy.Error:
		return []violation{{key: unjudged}}
	default:
		return nil
	}
}
