package webhook

import (
	"context"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// oneDigest has signed the images whose names say so.
type oneDigest string

func (d oneDigest) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{Digest: string(d), Verified: strings.Contains(query.Reference, "/signed"), Reason: "no signatures found"}, nil
}

func TestImagesAreRefusedWhilePinnedAndAgainInValidation(t *testing.T) {
	r := newRig(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r, match: {resources: {kinds: [Pod]}},
  verifyImages: [{imageReferences: ["*"], failureAction: Enforce, key: "awskms:///k"}]}]}}`)
	digest := "sha256:" + strings.Repeat("a", 64)
	r.current.Env.Images = oneDigest(digest)
	ask := func(path, image string) answer {
		return r.ask(path, reviewOf("CREATE", "Pod", strings.Replace(plainPod, `"image":"a"`, `"image":"`+image+`"`, 1)))
	}
	for _, path := range []string{"/mutate", "/mutate/images"} {
		if patch := string(ask(path, "signed").Patch); !strings.Contains(patch, "docker.io/signed:latest@"+digest) || !strings.Contains(patch, "kyverno.io/verify-images") {
			t.Errorf("%s: the patch is %s", path, patch)
		}
	}
	if got := ask("/mutate/repeat", "other"); !got.Allowed || got.Patch != nil {
		t.Errorf("a webhook for mutations answered %+v", got)
	}
	for _, test := range [][3]string{
		{"/mutate/images", "other", "failed to verify image docker.io/other:latest"},
		{"/validate", "other@" + digest, "unverified image"},
		{"/validate", "signed", "missing digest"},
		{"/validate", "signed@" + digest, "allowed"},
	} {
		if got := strings.Join(strings.Fields(outcomeOf(ask(test[0], test[1]))), " "); !strings.Contains(got, test[2]) {
			t.Errorf("%v: got %s", test, got)
		}
	}
	if len(r.events) != 3 || !strings.Contains(r.events[0], "PolicyViolation") {
		t.Errorf("the Events are %q", r.events)
	}
}

func TestAPostponedAuditHasItsRequiredMetByAnotherPolicy(t *testing.T) {
	document := func(name, fields string) string {
		return `{apiVersion: policies.kyverno.io/v1, kind: ImageValidatingPolicy, metadata: {name: ` + name + `}, spec: {validationActions: [Audit], ` + fields + `,
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}`
	}
	digest := "sha256:" + strings.Repeat("a", 64)
	for image, isReported := range map[string]bool{"signed": false, "other": true} {
		r := newRig(t, document("all", `validations: [{expression: "true"}]`), document("verifies", `attestors: [{name: a, cosign: {key: {kms: "awskms:///k"}}}],
  validations: [{expression: "images.containers.all(i, verifyImageSignatures(i, [attestors.a]) > 0)"}]`))
		r.current.Env.Images = oneDigest(digest)
		got := r.ask("/validate", reviewOf("CREATE", "Pod", strings.Replace(plainPod, `"image":"a"`, `"image":"`+image+"@"+digest+`"`, 1)))
		r.Drain()
		if !got.Allowed || (len(r.events) > 0) != isReported {
			t.Errorf("%s: got %+v and the Events %q", image, got, r.events)
		}
	}
}
