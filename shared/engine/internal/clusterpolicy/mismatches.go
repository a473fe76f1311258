package clusterpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/podsecurity"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// This file says what is wrong with the object once a check has failed. It runs only under Env.Explain.

// on returns the same variables in another run. What they load there is not kept here.
func (s *scope) on(run *eval.Run) *scope {
	return s.withEvaluation(func(e *evaluation) { e.run = run })
}

func (s *scope) explain(failure policy.Result, find func(aside *scope) []mismatch.Finding) policy.Result {
	return eval.WithMismatches(failure, s.run.Mismatches(func(aside *eval.Run) []policy.Mismatch { return mismatch.List(find(s.on(aside))) }))
}

// explainPatterns takes the patterns for alternatives. One whose condition does not hold is left out.
func explainPatterns(s *scope, in input, failure policy.Result, patterns ...patternSource) policy.Result {
	return s.explain(failure, func(s *scope) []mismatch.Finding {
		at := s.root()
		if in.element != nil {
			at = s.elementField(in.element)
		}
		var alternatives [][]mismatch.Finding
		for _, p := range patterns {
			compiled, err := p.compiled(s)
			if err != nil || s.run.Missing != nil {
				return nil
			}
			alternatives = append(alternatives, compiled.Mismatches(s.run.Budget, at))
		}
		return mismatch.Either(alternatives...)
	})
}

func (p patternSource) compiled(s *scope) (*pattern.Pattern, error) {
	if p.fixed != nil {
		return p.fixed, nil
	}
	written, err := p.written(s)
	if err != nil {
		return nil, err
	}
	return pattern.Compile(s.run.Budget, written)
}

func (d *denyCheck) explain(s *scope, failure policy.Result) policy.Result {
	return s.explain(failure, func(s *scope) []mismatch.Finding {
		if len(d.conditions.Operands()) > 0 {
			return d.conditions.Mismatches(locator{s})
		}
		if element := (locator{s}).Element(); element != nil {
			return mismatch.Want(element, "no such entry")
		}
		return mismatch.Unconditional(s.run.Request)
	})
}

func explainPodSecurity(s *scope, failure policy.Result, violations podsecurity.Violations, template []string) policy.Result {
	return s.explain(failure, func(s *scope) []mismatch.Finding {
		return violations.Mismatches(mismatch.Root(s.object, nil).Follow(template...))
	})
}

// explainRest adds the mismatches of the elements after the one that failed, which is in the first loop. It leaves out
// an element that needs a lookup of its own, since an explanation makes no call that the verdict did not.
func (loops loopChecks) explainRest(s *scope, in input, failure policy.Result, failed int) policy.Result {
	var found []policy.Mismatch
	s.run.Mismatches(func(aside *eval.Run) []policy.Mismatch {
		first := failed + 1
		for i := range loops {
			aside.Missing = nil
			elements, _ := loops[i].elements(s.on(aside))
			if aside.Missing != nil {
				elements = nil
			}
			for index := first; index < len(elements) && len(found) < policy.MaxMismatches && aside.Budget.Err() == nil; index++ {
				aside.Missing = nil
				result := loops[i].checkElement(s.on(aside), new(elementLinks), in, index, elements[index])
				if result.Outcome == policy.Fail && result.Detail != nil && aside.Missing == nil {
					// These stay right even if a later element uses up the budget.
					found = append(found, result.Detail.Mismatches...)
				}
			}
			first = 0
		}
		return nil
	})
	return eval.WithMismatches(failure, found)
}

// explainInvalid names the images that cannot be parsed, if the rule fails before it verifies any.
func (r *imageRun) explainInvalid(result policy.Result) policy.Result {
	if result.Outcome != policy.Fail || !r.run.Env.Explain {
		return result
	}
	return eval.WithMismatches(result, imagecheck.Invalid(r.run, r.object, r.sites))
}

// explainImages names the sites that failed. verified has their results before the digests were looked at.
func (r *imageRun) explainImages(failure policy.Result, due []coveredSite, verified []policy.Result) policy.Result {
	var found []mismatch.Finding
	for i, site := range due {
		unverified := verified[i].Outcome == policy.Fail || !r.run.Pinning && site.checkRequired(verified[i]).Outcome == policy.Fail
		switch {
		case mismatch.Enough(found):
		case unverified:
			found = append(found, mismatch.Want(site.Field(r.object), imagecheck.WantVerified)...)
		case !r.run.Pinning && r.checkDigest(site, verified[i]).Outcome == policy.Fail:
			found = append(found, mismatch.Want(site.Field(r.object), imagecheck.WantDigest)...)
		}
	}
	return eval.WithMismatches(failure, mismatch.List(found))
}
