package engine

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxSharedTargets bounds what is remembered for policies yet to come. Forgetting it costs only some sharing.
const maxSharedTargets = 4096

// footprints lets the rules of all tenants share equal lists of targets, which are most of a small policy.
type footprints struct {
	mu      sync.Mutex // guards the rest
	lists   map[[sha256.Size]byte][]policy.Target
	targets int
}

// share sets the Footprint of a namespaced policy, and gives it Rules with shared targets.
func (f *footprints) share(info *policy.Info) {
	whole := sha256.New()
	fmt.Fprintln(whole, info.Kind, info.IgnoreErrors, info.Timeout, info.Reinvocation, info.Admission, info.Background, info.Unreported)
	info.Rules = slices.Clone(info.Rules)
	for i := range info.Rules {
		rule := &info.Rules[i]
		targets := slices.Clone(rule.Targets)
		for j := range targets {
			// Info.Namespace says as much.
			targets[j].Namespaces = nil
		}
		encoded, _ := json.Marshal(targets) // They are only strings.
		digest := sha256.Sum256(encoded)
		rule.Targets = f.intern(digest, targets)
		fmt.Fprintf(whole, "%s %t %t %x\n", rule.Type, rule.Autogen, rule.Payload, digest)
	}
	info.Footprint = policy.Footprint(whole.Sum(nil))
}

func (f *footprints) intern(digest [sha256.Size]byte, targets []policy.Target) []policy.Target {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known, found := f.lists[digest]; found {
		return known
	}
	if f.lists == nil || f.targets > maxSharedTargets {
		f.lists, f.targets = map[[sha256.Size]byte][]policy.Target{}, 0
	}
	f.lists[digest] = slices.Clip(targets)
	f.targets += len(targets)
	return f.lists[digest]
}
