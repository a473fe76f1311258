package engine

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// reinvoke runs each policy with reinvocationPolicy: IfNeeded again if the object has changed
// since it ran. A second result is kept only if it is a change or an error.
func (s *Set) reinvoke(run *eval.Run) {
	firstRound := len(run.Results)
	for i := range firstRound {
		result := run.Results[i]
		m := s.reinvoked[result.Policy]
		if m == nil || result.Outcome == policy.NoMatch || result.Outcome == policy.Error {
			continue
		}
		// A policy has one result for each binding, but runs again only once, at the last of them.
		if i+1 < firstRound && run.Results[i+1].Rule == result.Rule && run.Results[i+1].Outcome != policy.NoMatch {
			continue
		}
		if !slices.ContainsFunc(run.Results[i+1:], changed) {
			continue
		}
		before := len(run.Results)
		for j := range m.program.Rules {
			if &m.program.Rules[j] == result.Rule {
				runSteps(run, []step{{member: m, rules: []int{j}}})
			}
		}
		kept := slices.DeleteFunc(run.Results[before:], func(r policy.Result) bool { return !changed(r) && r.Outcome != policy.Error })
		run.Results = run.Results[:before+len(kept)]
	}
}

func changed(result policy.Result) bool { return result.Detail != nil && result.Detail.After != nil }
