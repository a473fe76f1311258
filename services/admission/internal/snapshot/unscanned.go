package snapshot

import (
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func unscannedTypes(policies []*policy.Info) map[policy.RuleType]bool {
	types := map[policy.RuleType]bool{}
	seen := map[policy.Footprint]bool{}
	for _, info := range policies {
		if seen[info.Footprint] {
			continue
		}
		seen[info.Footprint] = info.Footprint.IsSet()
		for i := range info.Rules {
			if rule := &info.Rules[i]; objectscan.IsUnscanned(info, rule) {
				types[rule.Type] = true
			}
		}
	}
	return types
}

// HasUnscanned reports whether some rule of a type gives results that no scan can.
func (s *Snapshot) HasUnscanned(phase policy.RuleType) bool { return s.unscanned[phase] }
