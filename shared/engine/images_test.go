package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// These tests are about what verifyImages and ImageValidatingPolicy must both do.

const (
	alice       = `{keys: {kms: "hashivault://alice"}}`
	byAlice     = `attestors: [{entries: [` + alice + `]}]`
	aliceInCEL  = `attestors: [{name: alice, cosign: {key: {kms: "hashivault://alice"}}}]`
	allByAlice  = `validations: [{expression: "(images.containers + images.initContainers).all(image, verifyImageSignatures(image, [attestors.alice]) > 0)", message: unsigned}]`
	onPodsInCEL = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]}`
)

func verifyRule(entry string) string { return enginetest.PodRule(`verifyImages: [{` + entry + `}]`) }

func imagePolicy(fields ...string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ImageValidatingPolicy, metadata: {name: p}, spec: {` + strings.Join(append(fields, onPodsInCEL), ", ") + `}}`
}

func inNamespace(document string) string {
	return strings.NewReplacer("kind: ClusterPolicy", "kind: Policy", "kind: ImageV", "kind: NamespacedImageV", "{name: p}", "{name: p, namespace: shop}").Replace(document)
}

func withSpec(document, fields string) string {
	return strings.Replace(document, "spec: {", "spec: {"+fields+", ", 1)
}

// inBothKinds runs a test with a policy of each kind that wants alice's signature on the images of a pattern.
func inBothKinds(t *testing.T, pattern string, test func(t *testing.T, document string)) {
	t.Helper()
	t.Run("verifyImages", func(t *testing.T) { test(t, verifyRule(`imageReferences: ["`+pattern+`"], `+byAlice)) })
	t.Run("ImageValidatingPolicy", func(t *testing.T) {
		test(t, imagePolicy(`matchImageReferences: [{glob: "`+pattern+`"}]`, aliceInCEL, allByAlice))
	})
}

var digestOfTag = regexp.MustCompile(`@\(([\w-]+)\)`)

// pinned replaces @(tag) with the tag's digest.
func pinned(text string) string {
	return digestOfTag.ReplaceAllStringFunc(text, func(mark string) string { return "@" + enginetest.Digest(mark[2:len(mark)-1]) })
}

func containersOf(images ...string) string {
	var list []string
	for i, image := range images {
		list = append(list, fmt.Sprintf("{name: c%d, image: %q}", i, pinned(image)))
	}
	return "containers: [" + strings.Join(list, ", ") + "]"
}

func podOf(images ...string) string { return enginetest.Pod(containersOf(images...)) }

func workloadOf(apiVersion, kind, metadata string, images ...string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: web, namespace: shop, %s}, spec: {template: {spec: {%s}}}}`, apiVersion, kind, metadata, containersOf(images...))
}

func relabelled(object string) string { return strings.Replace(object, "app: web", "app: api", 1) }

func outcomeOf(v engine.Verdict) string {
	return enginetest.Outcomes(slices.Concat(v.Mutations, v.Validations))
}

func expectVerdict(t *testing.T, v engine.Verdict, outcome string, texts ...string) {
	t.Helper()
	all := enginetest.Verdicts(slices.Concat(v.Mutations, v.Validations))
	object, _ := json.Marshal(v.Object)
	if outcomeOf(v) != outcome || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all+string(object), pinned(text)) }) {
		t.Errorf("got %s\nof %s\nwant %q with %q", all, object, outcome, texts)
	}
}

func TestAnImageIsVerifiedAndPinnedWithOneQuestionInEachPhase(t *testing.T) {
	inBothKinds(t, "reg.example/*", func(t *testing.T, document string) {
		r := &enginetest.Registry{}
		v := r.Admit(t, enginetest.Create(t, podOf("reg.example/app:alice", "reg.example/app:alice", "other.example/app:down")), nil, document)
		expectVerdict(t, v, "pass", `[{"image":"reg.example/app:alice@(alice)","name":"c0"},{"image":"reg.example/app:alice@(alice)","name":"c1"},{"image":"other.example/app:down"`)
		if len(r.Queries) != 2 || r.Queries[1].Reference != pinned("reg.example/app:alice@(alice)") || r.Queries[0].ReuseTag {
			t.Errorf("asked %+v", r.Queries)
		}
		if v.Validations[0].Detail.After == nil {
			t.Error("the result does not show the change")
		}
		for image, want := range map[string][]string{
			"reg.example/app:bob":         {"fail", "reg.example/app", "no signatures found"},
			"reg.example/app:alice@(bob)": {"fail", "no signatures found"},
			"reg.example/app:gone":        {"fail", "reg.example/app:gone", "not found"},
			"reg.example/app:down":        {"error", "reg.example/app:down", "the registry is down"},
			"reg.example/App":             {"fail", "invalid image"},
		} {
			v := r.Admit(t, enginetest.Create(t, podOf(image)), nil, document)
			if expectVerdict(t, v, want[0], want[1:]...); v.Allowed {
				t.Errorf("%s was allowed", image)
			}
		}
	})
}

func TestAMovedTagGetsNoUnverifiedDigestIn(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for _, test := range []struct{ first, later, outcome, text string }{{"alice", "bob", "pass", "app:v1@(alice)"}, {"bob", "alice", "fail", ""}} {
			now := test.first
			r := &enginetest.Registry{Resolve: func(string) (tag string) {
				tag, now = now, test.later
				return tag
			}}
			expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("reg.example/app:v1")), nil, document), test.outcome, test.text)
		}
	})
}

type answerFunc func(policy.ImageQuery) policy.ImageAnswer

func (f answerFunc) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return f(query), nil
}

func TestAnAnswerAboutAnotherDigestOrADefectIsAnError(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for _, images := range []answerFunc{
			func(policy.ImageQuery) policy.ImageAnswer {
				return policy.ImageAnswer{Digest: enginetest.Digest("other"), Verified: true}
			},
			func(policy.ImageQuery) policy.ImageAnswer { panic("a defect") },
		} {
			results := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, podOf("a@(alice)", "b@(alice)")), &policy.Env{Images: images})
			if enginetest.Outcomes(results) != "error" {
				t.Error(enginetest.Verdicts(results))
			}
		}
	})
}

func TestValidationTrustsNothingInTheObject(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for image, want := range map[string]string{"reg.example/app@(bob)": "no signatures found", "reg.example/app:alice": "digest"} {
			marks := fmt.Sprintf(`annotations: {kyverno.io/verify-images: '{"%s":"pass"}'}, labels:`, pinned(image))
			request := enginetest.Create(t, strings.Replace(podOf(image), "labels:", marks, 1))
			results := enginetest.Set(t, document).Validate(t.Context(), request, &policy.Env{Images: &enginetest.Registry{}})
			expectVerdict(t, engine.Verdict{Validations: results}, "fail", want)
		}
	})
}

func TestImagesArePinnedAfterAllMutations(t *testing.T) {
	const mirrors = `{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: z}, spec: {` + onPodsInCEL + `, mutations: [{patchType: JSONPatch,
		jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'mirror.example/app:alice'}]"}}]}}`
	inBothKinds(t, "*", func(t *testing.T, document string) {
		v := (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf("app:bob")), nil, document, mirrors)
		expectVerdict(t, v, "pass pass", "mirror.example/app:alice@(alice)")
	})
}

func TestNoSpellingEscapesAPattern(t *testing.T) {
	for pattern, images := range map[string][]string{
		"docker.io/*":                 {"nginx:bob", "index.docker.io/library/nginx:bob", "registry-1.docker.io/team/app:bob", "!ghcr.io/docker.io/a:bob"},
		"docker.io/nginx:*":           {"nginx", "library/nginx:bob", "docker.io/library/nginx:bob", "nginx@(bob)", "nginx:bob@(bob)", "!nginx-debug:bob"},
		"index.docker.io/library/n*":  {"nginx:bob", "!team/nginx:bob"},
		"*.Example/*":                 {"reg.example/app:bob", "REG.Example/app:bob"},
		"nginx*":                      {"nginx:bob", "docker.io/library/nginx:bob", "!ghcr.io/nginx:bob"},
		"reg.example/app:prod-*":      {"REG.example/app:prod-1", "reg.example:443/app:prod-1", "reg.example:0443/app:prod-1@(bob)", "reg.example/app@(bob)", "!reg.example/app:dev"},
		"reg.example/app@sha256:*":    {"reg.example/app:v1@(bob)", "!reg.example/app:bob"},
		"reg.example:5000/team/?pp:*": {"reg.example:5000/team/app:bob", "!reg.example/team/app:bob"},
	} {
		inBothKinds(t, pattern, func(t *testing.T, document string) {
			for _, image := range images {
				image, isOutside := strings.CutPrefix(image, "!")
				r := &enginetest.Registry{}
				if v := r.Admit(t, enginetest.Create(t, podOf(image)), nil, document); v.Allowed != isOutside || isOutside && len(r.Queries) > 0 {
					t.Errorf("%s under %s: allowed is %v, after %d questions", image, pattern, v.Allowed, len(r.Queries))
				}
			}
		})
	}
}

func TestEveryPlaceOfAPodIsCovered(t *testing.T) {
	running := containersOf("app:bob")
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for tag, outcome := range map[string]string{"alice": "pass", "bob": "fail"} {
			want := map[string]string{"alice": "x:alice@(alice)"}[tag]
			for _, spec := range []string{`initContainers: [{name: i, image: "x:%s"}]`, `volumes: [{name: v, image: {reference: "x:%s"}}, {name: w, emptyDir: {}}]`} {
				expectVerdict(t, (&enginetest.Registry{}).Admit(t, enginetest.Create(t, enginetest.Pod(fmt.Sprintf(spec, tag))), nil, document), outcome, want)
			}
			debug := enginetest.Update(t, enginetest.Pod(running), enginetest.Pod(running+`, ephemeralContainers: [{name: d, image: "x:`+tag+`"}]`))
			debug.Subresource, debug.ParentKind = "ephemeralcontainers", "Pod"
			expectVerdict(t, (&enginetest.Registry{}).Admit(t, debug, nil, document), outcome, want, `"image":"app:bob"`)
		}
		// The image of a container that predates the policy may not spread.
		debug := enginetest.Update(t, enginetest.Pod(running), enginetest.Pod(running+`, ephemeralContainers: [{name: c0, image: "app:bob"}]`))
		debug.Subresource, debug.ParentKind = "ephemeralcontainers", "Pod"
		expectVerdict(t, (&enginetest.Registry{}).Admit(t, debug, nil, document), "fail")
	})
}

func TestAnUpdateThatChangesNoImageNeedsNoRegistry(t *testing.T) {
	const tag, full = "reg.example/app:v1", "reg.example/app:v1@(alice)"
	finalized := strings.Replace(podOf("app:bob"), "labels:", "finalizers: [a], labels:", 1)
	deployment := func(label, image string) string {
		return workloadOf("apps/v1", "Deployment", "labels: {a: "+label+"}", image)
	}
	job := func(image string) string { return workloadOf("batch/v1", "Job", "", image) }
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for name, test := range map[string]struct {
			old, next, kept string
			asks            bool
		}{
			"a label":                    {old: podOf("app:bob"), next: relabelled(podOf("app:bob")), kept: "app:bob"},
			"a finalizer":                {old: finalized, next: podOf("app:bob"), kept: "app:bob"},
			"a Pod applied again":        {old: podOf(full), next: podOf(tag), kept: full},
			"a Job applied again":        {old: job(full), next: job(tag), kept: full},
			"a Deployment's label":       {old: deployment("x", "app:bob"), next: deployment("z", "app:bob"), kept: "app:bob"},
			"a Deployment applied again": {old: deployment("x", full), next: deployment("z", tag), kept: full, asks: true},
		} {
			t.Run(name, func(t *testing.T) {
				r := &enginetest.Registry{Down: true}
				v := r.Admit(t, enginetest.Update(t, test.old, test.next), nil, document)
				expectVerdict(t, v, "skip", `"image":"`+test.kept+`"`, "the update changes no image")
				if len(r.Queries) > 0 != test.asks || jsonvalue.Get(v.Object, "metadata", "annotations") != nil {
					t.Errorf("asked %d questions, and gave %v", len(r.Queries), v.Object)
				}
			})
		}
		r := &enginetest.Registry{Resolve: func(string) string { return "alice-2" }}
		expectVerdict(t, r.Admit(t, enginetest.Update(t, deployment("x", full), deployment("x", tag)), nil, document), "pass", tag+"@(alice-2)")
		expectVerdict(t, r.Admit(t, enginetest.Update(t, podOf(full), podOf(tag)), nil, document), "skip", full)
		expectVerdict(t, r.Admit(t, enginetest.Update(t, podOf(full), podOf("reg.example/app:v1@(bob)")), nil, document), "fail")
	})
}

func TestAnEditThatBringsAnObjectUnderAPolicyIsVerified(t *testing.T) {
	rule, inCEL := verifyRule(`imageReferences: ["*"], `+byAlice), imagePolicy(aliceInCEL, allByAlice)
	for name, documents := range map[string][]string{
		"a selector":     {strings.Replace(rule, "kinds: [Pod]", "kinds: [Pod], selector: {matchLabels: {app: api}}", 1)},
		"a precondition": {strings.Replace(rule, "verifyImages:", `preconditions: [{key: "{{ request.object.metadata.labels.app }}", operator: Equals, value: api}], verifyImages:`, 1)},
		"an exception": {rule, `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: x},
			spec: {match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {app: web}}}}]}, exceptions: [{policyName: p, ruleNames: [r]}]}}`},
		"an objectSelector": {strings.Replace(inCEL, "matchConstraints: {", "matchConstraints: {objectSelector: {matchLabels: {app: api}}, ", 1)},
		"a match condition": {withSpec(inCEL, `matchConditions: [{name: a, expression: "object.metadata.labels.app == 'api'"}]`)},
		"an exception in CEL": {inCEL, `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: x},
			spec: {policyRefs: [{kind: ImageValidatingPolicy, name: p}], matchConditions: [{name: a, expression: "object.metadata.labels.app == 'web'"}]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod := &enginetest.Registry{}, podOf("app@(bob)")
			if v := r.Admit(t, enginetest.Create(t, pod), nil, documents...); !v.Allowed || len(r.Queries) > 0 {
				t.Errorf("the exempt Pod got %q, after %d questions", v.Message, len(r.Queries))
			}
			expectVerdict(t, r.Admit(t, enginetest.Update(t, pod, relabelled(pod)), nil, documents...), "fail", "no signatures found")
			// Pinning would restart the container.
			pod = podOf("app:alice")
			expectVerdict(t, r.Admit(t, enginetest.Update(t, pod, relabelled(pod)), nil, documents...), "fail", "digest", `"image":"app:alice"`)
		})
	}
}

func TestAnEditThatChangesWhatIsAskedOfAnImageIsVerified(t *testing.T) {
	const label, labelInCEL = "{{ request.object.metadata.labels.app }}", "object.metadata.labels.app"
	byLabel := func(key string) string { return `attestors: [{entries: [{keys: {kms: "hashivault://` + key + `"}}]}]` }
	forLabel := func(name, app, signer string) string {
		return `{name: ` + name + `, match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {app: "` + app + `"}}}}]}, verifyImages: [{` + anyImage + byLabel(signer) + `}]}`
	}
	const built = `attestations: [{name: build, intoto: {type: build}}]`
	for name, document := range map[string]string{
		"a key": verifyRule(anyImage + byLabel(label)),
		"a context entry": enginetest.PodRule(`context: [{name: team, variable: {jmesPath: request.object.metadata.labels.app}}], verifyImages: [{` +
			anyImage + byLabel("{{ team }}") + `}]`),
		"a nested variable": verifyRule(anyImage + byLabel("{{ request.object.metadata.labels.{{ 'app' }} }}")),
		"a condition": verifyRule(anyImage + `attestations: [{type: build, ` + byLabel("web") +
			`, conditions: [{all: [{key: "{{ app }}", operator: Equals, value: "` + label + `"}]}]}]`),
		"the one rule that applies": `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce, applyRules: One,
			rules: [` + forLabel("first", "web", "web") + `, ` + forLabel("second", "*", "api") + `]}}`,
		"the one rule of a Policy": `{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: shop}, spec: {validationFailureAction: Enforce, applyRules: One,
			rules: [` + forLabel("first", "web", "web") + `, ` + forLabel("second", "*", "api") + `]}}`,
		"a key in CEL": imagePolicy(`attestors: [{name: alice, cosign: {key: {expression: "'hashivault://' + `+labelInCEL+`"}}}]`, allByAlice),
		"a branch in CEL": imagePolicy(aliceInCEL, `validationConfigurations: {required: false}, variables: [{name: app, expression: `+labelInCEL+`}]`,
			forEachImage("variables.app == 'web' || verifyImageSignatures(image, [attestors.alice]) > 0")),
		"a payload in CEL": imagePolicy(strings.Replace(aliceInCEL, "//alice", "//web", 1), built, forEachImage(
			"verifyAttestationSignatures(image, attestations.build, [attestors.alice]) > 0", "extractPayload(image, attestations.build).predicate.app == "+labelInCEL)),
	} {
		t.Run(name, func(t *testing.T) {
			deployment := strings.Replace(workloadOf("apps/v1", "Deployment", "", "app@(web)"), "template: {", "template: {metadata: {labels: {app: web}}, ", 1)
			objects := []string{podOf("app@(web)"), deployment}
			if strings.Contains(document, "selector") {
				objects = objects[:1]
			}
			for _, object := range objects {
				r := &enginetest.Registry{Statements: map[string][]string{"build": {`{"predicate": {"app": "web"}}`}}}
				if v := r.Admit(t, enginetest.Create(t, object), nil, document); !v.Allowed {
					t.Fatal(v.Message)
				}
				expectVerdict(t, r.Admit(t, enginetest.Update(t, object, relabelled(object)), nil, document), "fail")
				r = &enginetest.Registry{Down: true}
				annotated := strings.Replace(object, "metadata: {", "metadata: {annotations: {a: b}, ", 1)
				if v := r.Admit(t, enginetest.Update(t, object, annotated), nil, document); !v.Allowed || len(r.Queries) > 0 {
					t.Errorf("another edit got %q, after %d questions", v.Message, len(r.Queries))
				}
			}
		})
	}
}

func TestAnIgnoredErrorHidesNoLaterValidation(t *testing.T) {
	document := imagePolicy("failurePolicy: Ignore", aliceInCEL,
		forEachImage("getImageData(image).config.os == 'linux'", "verifyImageSignatures(image, [attestors.alice]) > 0"))
	expectVerdict(t, (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf("a@(down)", "b@(bob)")), nil, document), "fail", "no signatures found")
}

func TestPullSecretsCannotMakeAQuestionTooLarge(t *testing.T) {
	secrets := fmt.Sprintf("{name: %s}, ", strings.Repeat("x", 254)) + strings.Repeat("{name: pull}, ", 100)
	r, pod := &enginetest.Registry{}, enginetest.Pod("imagePullSecrets: ["+secrets+"], "+containersOf("app:bob"))
	r.Admit(t, enginetest.Create(t, pod), nil, verifyRule(anyImage+byAlice))
	if got := r.Queries[0].Credentials.PullSecrets; len(got) != 32+1 || got[0].Name != "pull" {
		t.Errorf("got %d, starting with %.10v", len(got), got[0])
	}
}

func TestControllersAreVerifiedAndNotFought(t *testing.T) {
	const owned = "ownerReferences: [{kind: Deployment, name: web, controller: true}]"
	cronJob := `{apiVersion: batch/v1, kind: CronJob, metadata: {name: web, namespace: shop}, spec: {jobTemplate: {spec: {template: {spec: {` + containersOf("app:alice") + `}}}}}}`
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for object, want := range map[string][]string{
			cronJob: {"pass", "app:alice@(alice)"},
			workloadOf("apps/v1", "Deployment", "", "app:alice"):    {"pass", "app:alice@(alice)"},
			workloadOf("apps/v1", "Deployment", "", "app:bob"):      {"fail"},
			workloadOf("apps/v1", "ReplicaSet", "", "app:alice"):    {"pass", "app:alice@(alice)"},
			workloadOf("apps/v1", "ReplicaSet", owned, "app:alice"): {"pass", `"image":"app:alice"`, `"metadata":{"name"`},
			workloadOf("apps/v1", "ReplicaSet", owned, "app:bob"):   {"fail"},
		} {
			r := &enginetest.Registry{}
			if expectVerdict(t, r.Admit(t, enginetest.Create(t, object), nil, document), want[0], want[1:]...); len(r.Queries) > 2 {
				t.Errorf("asked %d questions about %s", len(r.Queries), object)
			}
		}
	})
}

func TestOnlyErrorsAreIgnored(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		document = withSpec(document, "failurePolicy: Ignore")
		for images, allowed := range map[string]bool{"a:down": true, "a:down b:alice": true, "a:down b:bob": false, "a:gone": false} {
			if v := (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf(strings.Fields(images)...)), nil, document); v.Allowed != allowed {
				t.Errorf("%s: got %s %s", images, outcomeOf(v), v.Message)
			}
		}
		// The registry answers only after pinning has given up.
		now := "down"
		r := &enginetest.Registry{Resolve: func(string) (tag string) {
			tag, now = now, "alice"
			return tag
		}}
		expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:v1")), nil, document), "error", "could not be pinned")
	})
}

func TestImagesAreAskedAboutInParallelAndInTime(t *testing.T) {
	var many []string
	for i := range imagecheck.MaxParallel + 1 {
		many = append(many, fmt.Sprintf("app%d@(alice)", i))
	}
	inBothKinds(t, "*", func(t *testing.T, document string) {
		synctest.Test(t, func(t *testing.T) {
			set, r := enginetest.Set(t, document), &enginetest.Registry{Delay: time.Second}
			validate := func(images ...string) (string, time.Duration) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				start := time.Now()
				return enginetest.Outcomes(set.Validate(ctx, enginetest.Create(t, podOf(images...)), &policy.Env{Images: r})), time.Since(start)
			}
			if got, took := validate(many[1:]...); got != "pass" || took != time.Second {
				t.Errorf("got %s after %v", got, took)
			}
			if got, took := validate(many...); got != "pass" || took != 2*time.Second || r.Peak != imagecheck.MaxParallel {
				t.Errorf("got %s after %v, with %d at once", got, took, r.Peak)
			}
			for image, want := range map[string]string{"b@(alice)": "error", "b@(bob)": "fail"} {
				if got, took := validate("a@(slow)", image); got != want || took != 9*time.Second {
					t.Errorf("beside %s: got %s after %v", image, got, took)
				}
			}
		})
	})
}

func TestOnlyAHostThatThePolicyNamesMayHaveAnyAddress(t *testing.T) {
	for _, test := range []struct {
		pattern, host string
		want          policy.Addresses
	}{
		{"reg.example/*", "reg.example", policy.AnyAddress},
		{"reg.example:5000/app*", "REG.example:5000", policy.AnyAddress},
		{"reg.example*", "reg.example", policy.AnyAddress},
		{"reg.example*", "reg.example.other", policy.PublicAddresses},
		{"reg.example*", "reg.example:8080", policy.PublicAddresses},
		{"*.example/*", "other.test/x.example", policy.PublicAddresses},
		{"*.example/*", "reg.example", policy.PublicAddresses},
		{"app:80*", "app:80", policy.PublicAddresses},
		{"*", "reg.example", policy.PublicAddresses},
	} {
		inBothKinds(t, test.pattern, func(t *testing.T, document string) {
			for document, want := range map[string]policy.ImageQuery{document: {RegistryAddresses: test.want}, inNamespace(document): {Namespace: "shop"}} {
				r := &enginetest.Registry{}
				expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf(test.host+"/app:alice")), nil, document), "pass")
				for _, got := range r.Queries {
					if got.RegistryAddresses != want.RegistryAddresses || got.Namespace != want.Namespace || want.Namespace != "" && got.AttestorAddresses != policy.ListedAddresses {
						t.Errorf("%s under %s: got %+v, want %+v", test.host, test.pattern, got, want)
					}
				}
			}
		})
	}
}

func TestMetadataIsReadWithTheSameCredentialsAndAddresses(t *testing.T) {
	const secrets = `imagePullSecrets: [{name: pull}], `
	entry := func(fields string) string {
		return enginetest.PodRule(`context: [{name: i, imageRegistry: {` + fields + `}}], validate: {deny: {conditions: [{key: "{{ i.configData.os }}", operator: Equals, value: x}]}}`)
	}
	inCEL := func(argument string) string {
		return strings.Replace(imagePolicy(`validations: [{expression: "image.GetMetadata(`+argument+`).config.os == 'linux'"}]`), "ImageV", "V", 1)
	}
	const pull = "PullSecrets:[{Namespace:shop Name:pull}]"
	for document, want := range map[string]string{
		entry(`reference: "reg.example/{{ request.name }}", imageRegistryCredentials: {secrets: [a, "b/{{ request.name }}"], providers: [amazon], allowInsecureRegistry: true}`): "2 {Secrets:[{Namespace: Name:a} {Namespace:b Name:web}] " + pull + " Providers:[amazon] AllowInsecure:true}",
		entry(`reference: "{{ request.object.spec.containers[0].image }}"`): "1 {Secrets:[] " + pull,
		inNamespace(entry(`reference: reg.example/a`)):                      "0 {Secrets:[] " + pull,
		inCEL(`'reg.example/' + object.metadata.name`):                      "2 {Secrets:[] " + pull,
		inCEL(`object.spec.containers[0].image`):                            "1 {Secrets:[] " + pull,
		imagePolicy(`matchImageReferences: [{glob: "reg.example/none"}], credentials: {secrets: [a]}`,
			`validations: [{expression: "image.GetMetadata(object.spec.containers[0].image).config.os == 'linux'"}]`): "2 {Secrets:[{Namespace: Name:a}] " + pull,
	} {
		for _, object := range []string{podOf("reg.example/a"), workloadOf("apps/v1", "Deployment", "", "reg.example/a")} {
			r := &enginetest.Registry{}
			expectVerdict(t, r.Admit(t, enginetest.Create(t, strings.Replace(object, "containers:", secrets+"containers:", 1)), nil, document), "pass")
			if got := fmt.Sprintf("%d %+v", r.Queries[0].RegistryAddresses, r.Queries[0].Credentials); !strings.HasPrefix(got, want) {
				t.Errorf("%s:\n got %s\nwant %s", document, got, want)
			}
		}
	}

	// Outside a namespace, a requester would be naming Plimsoll's own Secrets.
	r, node := &enginetest.Registry{}, `{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {`+secrets+`}}`
	r.Admit(t, enginetest.Create(t, node), nil, strings.Replace(entry("reference: a"), "[Pod]", "[Node]", 1))
	if len(r.Queries) != 1 || len(r.Queries[0].Credentials.PullSecrets) > 0 {
		t.Errorf("asked %+v", r.Queries)
	}
}

func BenchmarkImageWithAKnownDigest(b *testing.B) {
	answer := policy.ImageAnswer{Digest: enginetest.Digest("alice"), Verified: true}
	env := &policy.Env{Images: answerFunc(func(policy.ImageQuery) policy.ImageAnswer { return answer })}
	for name, document := range map[string]string{"verifyImages": verifyRule(`imageReferences: ["reg.example/*"], ` + byAlice), "ImageValidatingPolicy": imagePolicy(aliceInCEL, allByAlice)} {
		set, request := enginetest.Set(b, document), enginetest.Create(b, podOf("reg.example/app:v1@(alice)"))
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if results := set.Validate(b.Context(), request, env); results[0].Outcome != policy.Pass {
					b.Fatal(results[0].Message)
				}
			}
		})
	}
}
