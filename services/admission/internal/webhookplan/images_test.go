package webhookplan

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func verifier(name string) *policy.Info {
	return with(validator(name, kind("Pod")), func(info *policy.Info) { info.Rules[0].VerifiesImages, info.Rules[0].PinsImages = true, true })
}

func TestImagesArePinnedInTheLastWebhooks(t *testing.T) {
	both := with(verifier("a"), func(info *policy.Info) { info.Rules = append(info.Rules, mutator("", kind("Pod")).Rules...) })
	policies := []*policy.Info{both, with(verifier("b"), ignoring), mutator("c", kind("Pod"))}
	var got []string
	for _, hook := range New(policies, discoverytest.Index(), Exemptions{}).Mutating {
		line := fmt.Sprint(hook.Name, " ", hook.Reinvoked)
		for _, info := range policies {
			if PartsAt(hook.Path)(info) != engine.Omit && info.Name != "b" {
				line += " mutates:" + info.Name
			}
			if pins := PinsAt(hook.Path); pins != nil && pins(info) && info.Name != "c" {
				line += " pins:" + info.Name
			}
		}
		got = append(got, line)
	}
	const want = "[mutate.plimsoll.svc-fail true mutates:a mutates:c mutate.plimsoll.svc-fail-2 true pins:a mutate.plimsoll.svc-ignore true pins:b]"
	if fmt.Sprint(got) != want {
		t.Errorf(" got %v\nwant %s", got, want)
	}
	if alone := New([]*policy.Info{verifier("a")}, discoverytest.Index(), Exemptions{}); alone.Mutating[0].Name != "mutate.plimsoll.svc-fail" || len(alone.Validating) != 1 {
		t.Errorf("got %v", outlines(alone))
	}
}
