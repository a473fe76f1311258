package webhookplan

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestATenantCannotUseUpTheGuessesOfOthers(t *testing.T) {
	madeUp := func(namespace, prefix string, kinds int) *policy.Info {
		var targets []policy.Target
		for i := range kinds {
			targets = append(targets, kind(fmt.Sprint(prefix, "x", i)))
		}
		return with(validator("p", targets...), func(info *policy.Info) { info.Namespace = namespace })
	}
	guessed := func(policies ...*policy.Info) int {
		resources := map[string]bool{}
		for _, hook := range New(policies, discoverytest.Index(), Exemptions{}).Validating {
			for _, rule := range hook.Rules {
				for _, resource := range rule.Resources {
					resources[resource] = true
				}
			}
		}
		return len(resources)
	}
	alike, other := madeUp("greedy", "B", 1), madeUp("other", "B", 1)
	alike.Footprint, other.Footprint = policy.Footprint{1}, policy.Footprint{1}
	if got := guessed(madeUp("greedy", "A", maxGuessedRules), alike, other); got != maxGuessedInNamespace+1 {
		t.Errorf("two tenants have %d guesses", got)
	}
	var crowd []*policy.Info
	for i := range maxGuessedRules/maxGuessedInNamespace + 1 {
		crowd = append(crowd, madeUp(fmt.Sprint("n", i), fmt.Sprint("N", i), maxGuessedInNamespace))
	}
	if got := guessed(append(crowd, madeUp("", "C", 1))...); got != maxGuessedRules+1 {
		t.Errorf("many tenants and a cluster-wide policy have %d guesses", got)
	}
}
