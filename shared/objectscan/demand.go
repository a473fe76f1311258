package objectscan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// demand is what the policies want of one resource.
type demand struct {
	targets []policy.Target
	// choices has, for each target that was resolved, the versions that would do, in order of preference.
	choices         [][]*storeclient.APIResource
	policies, named []*policy.Info
	// tenants are the namespaces that have been added to targets by footprint. Past what can be listed one by one, more change nothing.
	tenants sets.Set[string]
}

// demands gathers them for every resource. It resolves the targets of each footprint once.
type demands struct {
	apis        *discovery.Index
	byResource  map[schema.GroupResource]*demand
	byFootprint map[policy.Footprint][]use
	// current are the uses of the policy that is being added.
	current []use
}

// use is a policy's part in a demand.
type use struct {
	demand *demand
	// target is any one of the policy's targets there.
	target policy.Target
	named  bool
}

func newDemands(apis *discovery.Index) *demands {
	return &demands{apis: apis, byResource: map[schema.GroupResource]*demand{}, byFootprint: map[policy.Footprint][]use{}}
}

// addPolicy calls addTargets, unless an earlier policy had the same footprint. It reports whether the policy reaches anything.
func (all *demands) addPolicy(info *policy.Info, addTargets func()) bool {
	uses, known := all.byFootprint[info.Footprint]
	if !known {
		all.current = nil
		addTargets()
		uses = all.current
		if info.Footprint.IsSet() {
			all.byFootprint[info.Footprint] = uses
		}
	}
	for i := range uses {
		d := uses[i].demand
		d.policies = append(d.policies, info)
		if uses[i].named {
			d.named = append(d.named, info)
		}
		if known && len(d.tenants) <= cleanupplan.MaxListings && !d.tenants.Has(info.Namespace) {
			d.tenants.Insert(info.Namespace)
			d.targets = append(d.targets, confined(uses[i].target, info))
		}
	}
	return len(uses) > 0
}

// addTarget returns the resources that the target reaches.
func (all *demands) addTarget(info *policy.Info, target policy.Target) (names []schema.GroupResource) {
	target = confined(target, info)
	for name, versions := range reached(&target, all.apis) {
		d := all.byResource[name]
		if d == nil {
			d = &demand{tenants: sets.New[string]()}
			all.byResource[name] = d
		}
		d.targets, d.choices = append(d.targets, target), append(d.choices, versions)
		at := slices.IndexFunc(all.current, func(u use) bool { return u.demand == d })
		if at < 0 {
			at, all.current = len(all.current), append(all.current, use{demand: d, target: target})
		}
		all.current[at].named = all.current[at].named || !cleanupplan.IsWildcard(target)
		names = append(names, name)
	}
	return names
}
