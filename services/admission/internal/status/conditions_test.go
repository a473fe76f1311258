package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

func withRule(kind, rule string) string {
	return `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r, match: {any: [{resources: {kinds: [` + kind + `]}}]}, ` + rule + `}]}}`
}

const generatesSecrets = `generate: {apiVersion: v1, kind: Secret, name: s, namespace: "{{ request.name }}", synchronize: true, data: {type: Opaque}}`

func TestTheHealthyConditionsOfTheFirstReleaseAreRemoved(t *testing.T) {
	withRig(t, withRule("Namespace", generatesSecrets), func(_ *testing.T, r *rig) {
		for _, name := range []string{policystatus.BackgroundApplied, typeReady, typeIntercepted, typeCached} {
			r.object.Status.Flat = append(r.object.Status.Flat, holds(name, "Ready"))
		}
		r.expect(1, ready)
	})
}

func TestAProblemShowsAtOnceAndBecomesAConditionIfItLasts(t *testing.T) {
	const secret = `context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/key}}], validate: {deny: {}}`
	for _, c := range []struct{ policy, denied, condition, want string }{
		{withRule("Mouse", "validate: {deny: {}}"), "", typeIntercepted, "UnknownKind: The API server does not serve Mouse."},
		{withRule("Pod", secret), "admission get secrets", typeCached, `Forbidden: admission may not get secrets "key" in namespace "shop"`},
		{strings.Replace(withRule("Pod", secret), "spec: {", "spec: {admission: false, ", 1), "background get secrets", typeCached,
			`Forbidden: the background service may not get secrets "key" in namespace "shop"`},
		{withRule("Namespace", generatesSecrets), "background create secrets", typePermitted, "Forbidden: the background service may not create secrets"},
		{withRule("Namespace", generatesSecrets), "background delete secrets", typePermitted, `Forbidden: the background service may not delete secrets "s"`},
		{withRule("Namespace", generatesSecrets), "store watch namespaces", typePermitted, "Forbidden: the store may not watch namespaces"},
	} {
		withRig(t, c.policy, func(_ *testing.T, r *rig) {
			r.denied = []string{c.denied}
			r.expect(1, "Ready=True Succeeded: "+c.want)
			time.Sleep(policystatus.Grace)
			r.expect(2, "Ready=True Succeeded: "+c.want, c.condition+"=False "+c.want)
			r.restart()
			r.expect(2)
			if c.denied != "" {
				r.denied = nil
				time.Sleep(pollInterval)
				r.expect(3, ready)
			}
		})
	}
}

func TestACELPolicyThatKeepsLackingAnAllowlistEntryIsNotReady(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "pods", "true"), func(t *testing.T, r *rig) {
		const want = "NotOnAllowlist: admission cannot call it"
		r.refusal = errors.New("cannot call it")
		r.expect(1, webhook, reporting)
		if nested := r.object.Status.Nested; !*nested.Ready || *nested.Message != want {
			t.Errorf("at first ready is %t, with %q", *nested.Ready, *nested.Message)
		}
		time.Sleep(policystatus.Grace)
		r.expect(2, webhook, reporting, "Permitted=False "+want)
		if *r.object.Status.Nested.Ready {
			t.Error("the policy is ready")
		}
	})
}

func TestTheBackgroundServicesProblemIsInTheMessage(t *testing.T) {
	withRig(t, clusterPolicy, func(_ *testing.T, r *rig) {
		r.object.Status.Flat = []metav1.Condition{
			{Type: policystatus.Scanned, Status: metav1.ConditionFalse, Reason: "Failed", Message: "m", ObservedGeneration: 1},
			// The policy no longer generates anything.
			{Type: policystatus.BackgroundApplied, Status: metav1.ConditionFalse, Reason: "Conflict"},
		}
		r.expect(1, "Ready=True Succeeded: Failed: m", "Scanned=False Failed: m")
	})
}

func TestAPolicyOutsideAdmissionHasNoWebhookCondition(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "pods", "true", "evaluation: {admission: {enabled: false}}"), func(_ *testing.T, r *rig) {
		r.expect(1, reporting)
	})
}

func TestGroupsTimesResourcesAreNoProblem(t *testing.T) {
	const both = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validations: [{expression: "true"}],
  matchConstraints: {resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [pods, deployments]}]}}}`
	withRig(t, both, func(t *testing.T, r *rig) {
		r.expect(1, webhook, reporting)
		if message := *r.object.Status.Nested.Message; message != "" {
			t.Error(message)
		}
	})
}

func TestReportingFollowsTheRightsToWhatIsMatched(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "secrets", "true"), func(t *testing.T, r *rig) {
		r.denied = []string{"store watch secrets"}
		r.expect(1, webhook, reporting)
		if r.reviews != 2 {
			t.Errorf("two passes made %d access reviews", r.reviews)
		}
		r.denied = append(r.denied, "background list secrets")
		time.Sleep(recheckInterval)
		r.expect(2, webhook, "RBACPermissionsGranted=False Failed: Policy is not ready for reporting, missing permissions: list /v1, Resource=secrets: ; watch /v1, Resource=secrets: .")
	})
}

func TestAPolicySaysWhileItsImageVerifierIsDown(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "pods", "has(image.GetMetadata('registry.test/app').digest)"), func(_ *testing.T, r *rig) {
		r.expect(1, webhook, reporting)
		r.refusal = fmt.Errorf("cannot read an image: %w", policy.ErrImageVerifierDown)
		r.expect(2, webhook, reporting)
		time.Sleep(policystatus.Grace)
		r.expect(3, webhook, reporting, "Permitted=False Unreachable: admission cannot read an image: the image verifier cannot be reached")
		r.refusal = nil
		r.expect(4, webhook, reporting)
	})
}
