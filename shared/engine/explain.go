package engine

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// explain runs the same rules as a plan would, and says of each other one why it was left out.
func (s *Set) explain(run *eval.Run, shape shape) {
	for i := range s.members {
		m := &s.members[i]
		run.Policy, run.Attachments = m.program, m.attachments.All()
		run.Budget.Reset(run.Context)
		stopped := false
		for j := range m.program.Rules {
			run.Rule = &m.program.Rules[j]
			switch own := m.program.Namespace; {
			case run.Rule.Type != shape.phase:
			case shape.OnlyByName && !shape.FitsRule(run.Rule):
				run.NoMatch("the default resourceFilters show this request only to rules that name its kind")
			case !shape.FitsRule(run.Rule):
				run.NoMatch("the rule is for %s", describeTargets(run.Rule))
			case own != "" && !shape.Payload && (!shape.Namespaced || own != run.Request.Namespace):
				run.NoMatch("the policy applies only in namespace %q", own)
			case stopped:
				run.NoMatch("applyRules is One, and an earlier rule applied")
			default:
				before := len(run.Results)
				runRule(run, j)
				stopped = m.program.ApplyOne && slices.ContainsFunc(run.Results[before:], applied)
			}
		}
	}
}

func describeTargets(rule *policy.Rule) string {
	if rule.Payload {
		return "JSON payloads"
	}
	var groups []string
	names := map[string][]string{}
	for _, target := range rule.Targets {
		operations := make([]string, len(target.Operations))
		for i, operation := range target.Operations {
			operations[i] = string(operation)
		}
		group := strings.Join(operations, ", ")
		if names[group] == nil {
			groups = append(groups, group)
		}
		if name := describeTarget(target); !slices.Contains(names[group], name) {
			names[group] = append(names[group], name)
		}
	}
	if len(groups) == 0 {
		return "no request"
	}
	for i, group := range groups {
		groups[i] = strings.Join(names[group], ", ") + " (" + group + ")"
	}
	return strings.Join(groups, "; ")
}

func describeTarget(target policy.Target) string {
	var parts []string
	for _, part := range []string{target.Group, target.Version} {
		if part != "" && part != "*" {
			parts = append(parts, part)
		}
	}
	parts = append(parts, target.Kind+target.Resource)
	if target.Subresource != "" {
		parts = append(parts, target.Subresource)
	}
	return strings.Join(parts, "/")
}
