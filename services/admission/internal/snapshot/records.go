package snapshot

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// recordIndex keeps the cost of recording a decision from growing with the tenants.
type recordIndex struct {
	// attachments are the exceptions and bindings. attachedIn has them by namespace, with "" for those that may apply in any.
	attachments []*catalog.Entry
	attachedIn  map[string][]*catalog.Entry
}

func newRecordIndex(entries []*catalog.Entry) *recordIndex {
	index := &recordIndex{attachedIn: map[string][]*catalog.Entry{}}
	for _, entry := range entries {
		if !entry.Runs() || len(entry.Policy.Info().Rules) > 0 {
			continue
		}
		index.attachments = append(index.attachments, entry)
		namespaces := entry.Policy.AttachesIn()
		if len(namespaces) == 0 {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			index.attachedIn[namespace] = append(index.attachedIn[namespace], entry)
		}
	}
	return index
}

// Behind returns the policies that gave results, in their order, and then their exceptions that could apply to the request.
func (s *Snapshot) Behind(request *policy.Request, results []policy.Result) (entries []*catalog.Entry) {
	for _, result := range results {
		if entry := s.members[result.Policy].Entry; entry != nil && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	index, policies := s.forRecords(), entries
	candidates := index.attachments
	if request.IsNamespaced() {
		candidates = slices.Concat(index.attachedIn[""], index.attachedIn[request.Namespace])
	}
	for _, candidate := range candidates {
		if slices.ContainsFunc(policies, func(p *catalog.Entry) bool { return candidate.Policy.AttachesTo(p.Policy.Info()) }) {
			entries = append(entries, candidate)
		}
	}
	return entries
}

// WithRules returns a result with the policy and the rule that are in force under its names, if there are such.
func (s *Snapshot) WithRules(result policy.Result) policy.Result {
	for info := range s.members {
		if info.Kind.GroupKind() != result.Policy.Kind.GroupKind() || info.Key() != result.Policy.Key() {
			continue
		}
		if at := slices.IndexFunc(info.Rules, func(rule policy.Rule) bool {
			return rule.Name == result.Rule.Name && rule.Autogen == result.Rule.Autogen
		}); at >= 0 {
			result.Policy, result.Rule = info, &info.Rules[at]
		}
	}
	return result
}
