package webhookplan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func tenantsOf(random *rand.Rand, namespaces int) (policies []*policy.Info) {
	for i := range 3 * namespaces {
		alike := []*policy.Info{
			validator("", kind("Pod")), validator("", kind("Secret"), kind("Unserved")), with(validator("", kind("Pod")), ignoring),
			validator("", kind("Pod", labelled("a", "b"))), validator("", kind("*")), mutator("", kind("Pod")), with(mutator("", kind("Pod"), kind("Missing")), ignoring),
		}
		which := random.IntN(len(alike))
		info := alike[which]
		info.Name, info.Namespace, info.Footprint = fmt.Sprint("p", i), fmt.Sprint("n", i/3), policy.Footprint{byte(which + 1)}
		policies = append(policies, info)
	}
	return policies
}

func TestFootprintsDoNotChangeAPlan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for namespaces := 1; namespaces < 40; namespaces++ {
		policies := tenantsOf(random, namespaces)
		quick := New(policies, discoverytest.Index(), Exemptions{System: true})
		for _, info := range policies {
			info.Footprint = policy.Footprint{}
		}
		if plain := New(policies, discoverytest.Index(), Exemptions{System: true}); !reflect.DeepEqual(quick, plain) {
			t.Fatalf("with %d namespaces: %s", namespaces, cmp.Diff(outlines(plain), outlines(quick)))
		}
	}
}

func TestOneTenantsWildcardIsNotInterceptedForOthers(t *testing.T) {
	var policies []*policy.Info
	for i := range 2 * maxWebhooks {
		policies = append(policies, with(validator("p", kind("Pod")), func(info *policy.Info) { info.Namespace = fmt.Sprint("n", i) }))
	}
	policies[0].Rules[0].Targets[0] = kind("*")
	if plan := New(policies, discoverytest.Index(), Exemptions{System: true}); len(plan.Validating) != 2 || len(plan.Validating[0].Policies) != 1 {
		t.Errorf("got %q", outlines(plan))
	}
}
