package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// numbered joins so many names, each with its number after the prefix.
func numbered(prefix string, n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return strings.Join(names, ", ")
}

// run makes passes for a time, and returns the number of reviews in them.
func (r *rig) run(length time.Duration) int {
	before := r.reviews
	for range length / pollInterval {
		time.Sleep(pollInterval)
		r.writer.pass(r.t.Context(), r.outcome)
	}
	return r.reviews - before
}

func TestAnIdlePolicyCostsFewReviewsWhateverItNames(t *testing.T) {
	for resources, want := range map[string]int{"pods": 2, numbered("mice", 900): 0, numbered("pods/part", 900): maxRightsPerPolicy} {
		withRig(t, catalogtest.Validating("p", resources, "true"), func(t *testing.T, r *rig) {
			if got := r.run(recheckInterval); got != want {
				t.Errorf("%.20s: %d reviews, want %d", resources, got, want)
			}
		})
	}
}

func TestAResourceInTheWrongGroupIsNotReadyForReporting(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "deployments", "true"), func(_ *testing.T, r *rig) {
		r.denied = []string{"background get deployments"}
		r.expect(1, webhook, "RBACPermissionsGranted=False Failed: Policy is not ready for reporting, missing permissions: get /v1, Resource=deployments: .")
	})
}

const secretsUnlisted = "RBACPermissionsGranted=False Failed: Policy is not ready for reporting, missing permissions: list /v1, Resource=secrets: ."

func TestARightThatWentUnaskedIsAskedInTheNextPass(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "secrets", "true"), func(_ *testing.T, r *rig) {
		r.denied, r.outage = []string{"background list secrets"}, errors.New("no answer")
		r.expect(1, webhook, reporting)
		r.outage = nil
		r.expect(2, webhook, secretsUnlisted)
	})
}

// crowd stores every policy but p without a status, and denies every subresource.
type crowd struct {
	*rig
}

func (c crowd) Get(key storeclient.Key) (object *stored, found, fresh bool) {
	if key.Name == "p" {
		return c.rig.Get(key)
	}
	object = &stored{}
	object.Metadata.UID, object.Metadata.Generation = key.Name, 1
	return object, true, true
}

func (c crowd) Patch(ctx context.Context, ref kube.Ref, patchType types.PatchType, patch, into any) error {
	if ref.Name != "p" {
		return nil
	}
	return c.rig.Patch(ctx, ref, patchType, patch, into)
}

func (c crowd) May(ctx context.Context, user authorcheck.User, verb string, ref kube.Ref) (bool, error) {
	allowed, err := c.rig.May(ctx, user, verb, ref)
	return allowed && ref.Subresource == "", err
}

func TestGreedyPoliciesKeepToTheRateAndStarveNoOther(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "secrets", "true"), func(t *testing.T, r *rig) {
		const greedy = 8
		for i := range greedy {
			entries := catalogtest.Entries(t, catalogtest.Validating(fmt.Sprint("a", i), numbered(fmt.Sprint("pods/part", i, "-"), 50), "true"))
			r.outcome.Snapshot.Entries = append(entries, r.outcome.Snapshot.Entries...)
		}
		r.writer.config.Client, r.writer.rights.authorizer = crowd{r}, crowd{r}
		r.writer.subscribe = func(context.Context, schema.GroupVersionResource) view { return crowd{r} }
		r.denied = []string{"background list secrets"}
		if got := r.run(time.Minute); got < reviewBurst || got > reviewBurst+60*reviewsPerSecond {
			t.Errorf("a minute had %d reviews", got)
		}
		r.expect(2, webhook, secretsUnlisted)
		r.denied = nil
		r.run(grantInterval + greedy*pollInterval)
		r.expect(3, webhook, reporting)
	})
}

func TestOnlyRulesThatWriteNeedTheBackgroundService(t *testing.T) {
	const missing = "Ready=True Succeeded: NotInstalled: without the background service, nothing is generated and no existing object is mutated"
	validating, generating := catalogtest.Validating("p", "pods", "true"), withRule("Namespace", generatesSecrets)
	for _, c := range []struct {
		policy   string
		accounts *Accounts
		want     []string
	}{
		{validating, nil, []string{webhook, reporting}},
		{generating, nil, []string{missing}},
		{validating, &Accounts{}, []string{webhook, reporting}},
		{generating, &Accounts{}, []string{ready}},
	} {
		withRig(t, c.policy, func(_ *testing.T, r *rig) {
			// With shared credentials, the rights of the ServiceAccounts do not count.
			r.writer.config.Background, r.denied = c.accounts, []string{"background list pods", "background create secrets"}
			r.expect(1, c.want...)
		})
	}
}
