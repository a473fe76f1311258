package webhookplan

import (
	"slices"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestUnrelatedPoliciesDoNotRenameAWebhookThatIsReinvoked(t *testing.T) {
	slow := func(info *policy.Info) { info.Timeout = 20 * time.Second }
	for _, kept := range []*policy.Info{mutator("z", kind("Pod")), with(mutator("z", kind("Pod")), slow), mutator("z", kind("Pod", labelled("z", "1")))} {
		nameBeside := func(others ...*policy.Info) string {
			hooks := New(append(others, kept), discoverytest.Index(), Exemptions{}).Mutating
			hook := hooks[slices.IndexFunc(hooks, func(hook Webhook) bool { return slices.Contains(hook.Policies, kept) })]
			if !hook.Reinvoked {
				t.Fatalf("%s is not reinvoked", hook.Name)
			}
			return hook.Name
		}
		quick := with(mutator("a", kind("Secret")), func(info *policy.Info) { info.Timeout = time.Second })
		if alone, beside := nameBeside(), nameBeside(quick, mutator("b", kind("ConfigMap", labelled("b", "1")))); alone != beside {
			t.Errorf("%s became %s", alone, beside)
		}
	}
}
