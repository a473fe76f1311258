package engine_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const threeSigners = `attestors: [{name: alice, cosign: {key: {kms: "hashivault://alice"}}}, {name: bob, cosign: {key: {kms: "hashivault://bob"}}},
	{name: down, cosign: {key: {kms: "hashivault://down"}}}]`

func forEachImage(conditions ...string) string {
	var checks []string
	for _, condition := range conditions {
		checks = append(checks, `{expression: "images.containers.map(image, `+condition+`).all(holds, holds)", message: refused}`)
	}
	return "validations: [" + strings.Join(checks, ", ") + "]"
}

func TestEveryFieldOfAnAttestorInCELIsPassedOn(t *testing.T) {
	const variables = `variables: [{name: keys, expression: "resource.Get('v1', 'configmaps', 'default', 'keys').data"}]`
	document := func(attestor string, more ...string) string {
		return imagePolicy(append(more, variables, `attestors: [{name: a, `+attestor+`}]`, forEachImage("verifyImageSignatures(image, [attestors.a]) == 1"))...)
	}
	long, kms := strings.Repeat("x", 6000), &policy.KeyAttestor{KMS: "gcpkms://k"}
	for attestor, want := range map[string]policy.Attestor{
		fmt.Sprintf(`cosign: {key: {data: %q, hashAlgorithm: SHA512}}`, pemOf("A")): {Key: &policy.KeyAttestor{PEM: pemOf("A")}, Algorithm: "sha512"},
		`cosign: {key: {expression: variables.keys.pair}}`:                          {Key: &policy.KeyAttestor{PEM: pemOf("A")}},
		`cosign: {key: {data: "k8s://a/b"}}`:                                        {Key: &policy.KeyAttestor{Secret: &policy.SecretName{Namespace: "a", Name: "b"}}},
		`cosign: {key: {kms: "gcpkms://k"}, annotations: {a: b}, source: {repository: R, tagPrefix: P}}`: {
			Key: kms, Annotations: map[string]string{"a": "b"}, Repository: "R", TagPrefix: "P",
		},
		`cosign: {key: {kms: "gcpkms://k"}, ctlog: {url: U, rekorPubKey: R, ctLogPubKey: C, tsaCertChain: T, insecureIgnoreTlog: true, insecureIgnoreSCT: true},
			trustedRoot: {expression: "'` + long + `'"}, tuf: {mirror: M, root: {data: ` + base64.StdEncoding.EncodeToString([]byte("{}")) + `}}}`: {
			Key: kms, Trust: policy.SigstoreTrust{
				RekorURL: "U", RekorKey: "R", CTLogKey: "C", TimestampChain: "T", IgnoreLog: true, IgnoreSCT: true, TrustedRoot: long, TUFMirror: "M", TUFRoot: "{}",
			},
		},
		`cosign: {certificate: {cert: {value: A}, certChain: {expression: "'B'"}}}`: {Certificate: &policy.CertificateAttestor{Certificate: "A", Chain: "B"}},
		`cosign: {keyless: {roots: R, additionalExtensions: {a: b}, identities: [{subject: s, issuer: i}, {subjectRegExp: sx, issuerRegExp: ix}, {subjectExpression: object.metadata.name}]}}`: {
			Keyless: &policy.KeylessAttestor{
				Roots: "R", Extensions: map[string]string{"a": "b"},
				Identities: []policy.Identity{{Subject: "s", Issuer: "i"}, {SubjectRegExp: "sx", IssuerRegExp: "ix"}, {Subject: "web"}},
			},
		},
		`notary: {certs: {expression: "'A'"}, tsaCerts: {value: T}}`: {Notary: &policy.NotaryAttestor{Certificates: "A", TimestampCertificates: "T"}},
	} {
		want.AnyPredicate = want.Notary == nil
		got, _ := attestorsAsked(t, document(attestor))
		if diff := cmp.Diff([]policy.Attestor{want}, got); diff != "" {
			t.Errorf("%.200s:\n%s", attestor, diff)
		}
	}
	_, got := attestorsAsked(t, document(`cosign: {key: {kms: "gcpkms://k"}, source: {PullSecrets: [{name: c}]}}`, `credentials: {secrets: [a/b], providers: [azure], allowInsecureRegistry: true}`))
	want := policy.ImageCredentials{Secrets: []policy.SecretName{{Namespace: "a", Name: "b"}, {Name: "c"}}, Providers: []string{"azure"}, AllowInsecure: true}
	if diff := cmp.Diff(want, got.Credentials); diff != "" || got.AttestorAddresses != policy.AnyAddress {
		t.Errorf("the addresses are %v\n%s", got.AttestorAddresses, diff)
	}
	if _, got := attestorsAsked(t, document(`cosign: {key: {expression: "'azurekms://' + object.metadata.name"}}`)); got.AttestorAddresses != policy.PublicAddresses {
		t.Errorf("a host from an expression got %v", got.AttestorAddresses)
	}
}

func TestTheFunctionsOfAnImageValidatingPolicy(t *testing.T) {
	const (
		attestations = `attestations: [{name: scan, intoto: {type: vuln}}, {name: sbom, referrer: {type: sbom/json}}, {name: none, intoto: {type: none}}]`
		scanned      = "verifyAttestationSignatures(image, attestations.scan, [attestors.alice]) == 1"
	)
	signatures := func(attestors, test string) string {
		return "verifyImageSignatures(image, [" + attestors + "]) " + test
	}
	for _, test := range []struct {
		conditions []string
		tag        string
		want       []string
	}{
		{[]string{signatures("attestors.alice, attestors.bob", "== 2")}, "alice-bob", []string{"pass"}},
		{[]string{signatures("attestors.alice, attestors.bob", "== 2")}, "alice", []string{"fail", "refused (image docker.io/library/app:alice@(alice), attestor bob: no signatures found)"}},
		{[]string{signatures("attestors.alice", "> 0"), "verifyImageSignatures('other.example/a:alice', [attestors.alice]) == 0"}, "alice", []string{"pass"}},

		{[]string{signatures("attestors.down, attestors.alice", "> 0")}, "alice", []string{"pass"}},
		{[]string{signatures("attestors.down, attestors.alice", "> 0")}, "bob", []string{"error", "attestor down: the registry is down"}},
		{[]string{signatures("attestors.down, attestors.alice", "== 2")}, "bob", []string{"fail"}},
		{[]string{signatures("attestors.alice", "> 0"), signatures("attestors.down", "== 0")}, "alice", []string{"error"}},

		{[]string{scanned, "extractPayload(image, attestations.scan).predicate.critical == 2"}, "alice", []string{"pass"}},
		{[]string{scanned, "extractPayload(image, attestations.scan).predicate.critical == 0"}, "alice", []string{"fail"}},
		{[]string{scanned}, "bob", []string{"fail", "attestation scan, attestor alice"}},
		{[]string{"verifyAttestationSignatures(image, attestations.none, [attestors.alice]) > 0"}, "alice", []string{"fail"}},
		{[]string{"verifyAttestationSignatures(image, attestations.sbom, [attestors.alice]) > 0", "extractPayload(image, attestations.sbom).format == 'spdx'"}, "alice", []string{"pass"}},
		{[]string{scanned, "extractPayload(image, attestations.sbom).format == 'spdx'"}, "alice", []string{"fail", "has verified no statement"}},

		{[]string{scanned, "getImageData(image).config.os == 'linux'"}, "alice", []string{"pass"}},
		{[]string{"getImageData(image).config.os == 'linux'"}, "gone", []string{"fail", "not found"}},
		{[]string{"true"}, "alice", []string{"fail", "image docker.io/app@(alice) is not verified: "}},
		{[]string{signatures("attestors.alice", ">= 0")}, "bob", []string{"fail", "image docker.io/app@(bob) failed signature or attestation verification"}},
	} {
		r := &enginetest.Registry{Statements: map[string][]string{
			"vuln": {`{"predicate": {"critical": 0}}`, `{"predicate": {"critical": 2}}`}, "sbom/json": {`{"format": "spdx"}`},
		}}
		document := imagePolicy(`matchImageReferences: [{glob: "docker.io/*"}]`, threeSigners, attestations, forEachImage(test.conditions...))
		expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:"+test.tag)), nil, document), test.want[0], test.want[1:]...)
	}
	loops := imagePolicy(`attestors: [{name: alice, cosign: {key: {expression: "string(verifyImageSignatures('a', [attestors.alice]))"}}}]`, allByAlice)
	expectVerdict(t, (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf("app:alice")), nil, loops), "error", "cannot itself verify images")
}

func TestWhatAnImageValidatingPolicySelectsAndDemands(t *testing.T) {
	const (
		extra      = `images: [{name: extra, expression: "[object.metadata.labels.app + '@' + object.spec.containers[0].image.split('@')[1]]"}]`
		checkExtra = `validations: [{expression: "(images.extra + images.containers).all(i, verifyImageSignatures(i, [attestors.alice]) > 0)"}]`
	)
	for _, test := range []struct {
		fields, image string
		want          []string
	}{
		{`matchImageReferences: [{expression: "ref.startsWith('docker.io/')"}], ` + allByAlice, "app:bob", []string{"fail"}},
		{`matchImageReferences: [{expression: "ref == 'app:bob'"}], ` + allByAlice, "app:bob", []string{"fail"}},
		{`matchImageReferences: [{glob: x}, {expression: "image(ref).registry() == 'reg.example'"}], ` + allByAlice, "app:bob", []string{"pass", `"image":"app:bob"`}},
		{`validationConfigurations: {mutateDigest: false}, ` + allByAlice, "app:alice", []string{"fail", "image docker.io/app:alice does not have a digest"}},
		{`validationConfigurations: {mutateDigest: false, verifyDigest: false}, ` + allByAlice, "app:alice", []string{"pass", `"image":"app:alice"`}},
		{`validationConfigurations: {required: false}, validations: [{expression: "true"}]`, "app:bob", []string{"pass", `"image":"app:bob@(bob)"`}},
		{extra + ", " + checkExtra, "app@(alice)", []string{"pass"}},
		{extra + ", " + allByAlice, "app@(alice)", []string{"fail", "docker.io/web@(alice) is not verified"}},
		{`images: [{name: extra, expression: "object.metadata.name"}], ` + allByAlice, "app@(alice)", []string{"fail", "a list of images"}},
	} {
		v := (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf(test.image)), nil, imagePolicy(aliceInCEL, test.fields))
		expectVerdict(t, v, test.want[0], test.want[1:]...)
	}

	r, document := &enginetest.Registry{}, imagePolicy(aliceInCEL, allByAlice)
	v := r.Admit(t, enginetest.Create(t, podOf("app:bob")), nil, withSpec(document, `validationActions: [Warn], auditAnnotations: [{key: count, valueExpression: "string(size(images.containers))"}]`))
	if !v.Allowed || len(v.Warnings) != 1 || len(v.Validations[0].Detail.Properties) != 1 {
		t.Errorf("got %+v", v)
	}

	const exception = `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e, namespace: x},
		spec: {policyRefs: [{kind: ImageValidatingPolicy, name: p}], images: ["tools:*"]}}`
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("tools:down", "app:alice")), nil, document, exception), "pass", `"tools:down"`)
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("tools:down", "app:bob")), nil, document, exception), "fail")

	// What needs no registry is still checked on an update.
	labelled := strings.Replace(document, "validations: [", `validations: [{expression: "object.metadata.labels.app == 'web'"}, `, 1)
	expectVerdict(t, r.Admit(t, enginetest.Update(t, podOf("app:down"), relabelled(podOf("app:down"))), nil, labelled), "fail", "index 0")

	payloads := imagePolicy(aliceInCEL, `evaluation: {mode: JSON}, images: [{name: extra, expression: "[object.image]"}]`, checkExtra)
	for tag, want := range map[string]string{"alice": "pass", "bob": "fail"} {
		expectVerdict(t, r.Admit(t, &policy.Request{Payload: map[string]any{"image": pinned("app@(" + tag + ")")}}, nil, payloads), want)
	}
}

func TestRequiredIsMetByAnyPolicyButATenants(t *testing.T) {
	catchAll := strings.Replace(imagePolicy(`validations: [{expression: "true"}]`), "name: p", "name: all", 1)
	verifies := imagePolicy(`matchImageReferences: [{glob: "reg.example/*"}]`, aliceInCEL, allByAlice)
	r := &enginetest.Registry{}
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("reg.example/app:alice")), nil, catchAll, verifies), "pass pass")
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("reg.example/app:alice", "app:alice")), nil, catchAll, verifies), "fail pass")
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("reg.example/app:alice")), nil, catchAll, inNamespace(verifies)), "fail pass")

	// The two may have webhooks of their own.
	request, env := enginetest.Create(t, podOf("reg.example/app@(alice)")), &policy.Env{Images: r}
	results := enginetest.Set(t, catchAll).Validate(t.Context(), request, env)
	enginetest.Set(t, verifies).MeetRequired(t.Context(), request, env, results)
	expectVerdict(t, engine.Verdict{Validations: results}, "pass")
}

func TestImagePoliciesThatAreRefused(t *testing.T) {
	one := func(entry string) string { return verifyRule(anyImage + "attestors: [{entries: [{" + entry + "}]}]") }
	nested := func(depth int) string {
		return one(strings.Repeat("attestor: {entries: [{", depth-1) + alice[1:len(alice)-1] + strings.Repeat("}]}", depth-1))
	}
	cosign := func(fields string) string {
		return imagePolicy(`attestors: [{name: alice, cosign: {`+fields+`}}]`, allByAlice)
	}
	for document, want := range map[string]string{
		nested(8):                                   "",
		nested(9):                                   "nested more than 8 deep",
		verifyRule(byAlice):                         "verifyImages[0].imageReferences: Required",
		verifyRule(anyImage + "attestor: []"):       "verifyImages[0].attestor",
		verifyRule(anyImage + "attestors: [{}]"):    "would accept every image",
		verifyRule(anyImage + "attestations: [{}]"): "attestations[0].type: Required",
		verifyRule(anyImage + "type: GPG"):          "Unsupported value",
		verifyRule(anyImage + "roots: R"):           "anyone's certificate",
		verifyRule(anyImage + "attestors: [{count: 2, " + signedBy("a") + "}]"):          "attestors[0].count",
		verifyRule(anyImage + "type: Notary, " + byAlice):                                "takes only certificates",
		verifyRule(anyImage + "imageRegistryCredentials: {providers: [a]}"):              "is none of default",
		inNamespace(verifyRule(anyImage + "imageRegistryCredentials: {secrets: [a/b]}")): "confined",
		inNamespace(one("keys: {secret: {namespace: a, name: b}}")):                      "confined",
		inNamespace(one("keys: {secret: {namespace: shop, name: b}}")):                   "",

		one(""):                             "one of keys, certificates, keyless, attestor",
		one("keys: {}"):                     "one of publicKeys, secret and kms",
		one("certificates: {}"):             "cert or certChain",
		one("keys: {publicKeys: /etc/key}"): "entries[0].keys.publicKeys: Invalid value: expected PEM",
		one("keys: {kms: 'https://a.example/key'}"):                       "never read from a file or a URL",
		one("keys: {publicKeys: '-----BEGIN KEY---'}"):                    "no END line",
		one("keyless: {rekor: {url: u}}"):                                 "anyone's certificate",
		one("keyless: {subjectRegExp: '('}"):                              "subjectRegExp: Invalid value",
		one("signatureAlgorithm: md5, keyless: {issuer: i}"):              "is none of sha224",
		strings.Replace(one("keyless: {issuer: i}"), "[Pod]", `["*"]`, 1): "must name its kinds",
		withSpec(one("keyless: {issuer: i}"), "admission: false"):         "can turn admission off",

		cosign(""):                                                                        "exactly one of key, certificate and keyless",
		cosign("key: {data: 'file:///key'}"):                                              "never read from a file or a URL",
		cosign("keyless: {identities: []}"):                                               "anyone's certificate",
		cosign("keyless: {identities: [{}]}"):                                             "anyone's certificate",
		cosign("certificate: {cert: {}}"):                                                 "cert or certChain",
		cosign("key: {kms: 'awskms://a'}, tuf: {root: {path: /root.json}}"):               "tuf.root.path: Forbidden",
		inNamespace(cosign("key: {data: 'k8s://a/b'}")):                                   "confined",
		inNamespace(imagePolicy(aliceInCEL, allByAlice, "credentials: {secrets: [a/b]}")): "confined",
		imagePolicy(aliceInCEL, allByAlice, "matchImageReferences: [{}]"):                 "exactly one of glob and expression",
		imagePolicy(aliceInCEL, allByAlice, "attestations: [{name: a}]"):                  "exactly one of intoto and referrer",
		imagePolicy(allByAlice):                                                           `attestors has no entry named "alice"`,
		strings.Replace(imagePolicy(allByAlice), "ImageV", "V", 1):                        "undeclared reference",
	} {
		compiler, data := engine.Builtin(), enginetest.JSON(t, document)
		_, err := compiler.Compile(data)
		if refusals := compiler.Vet(data, nil, func(policy.Target) policy.Scope { return policy.AnyScope }).Refusals; err == nil && len(refusals) > 0 {
			err = &engine.InvalidError{Fields: refusals}
		}
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s:\n got %v\nwant %s", document, err, want)
		}
	}
}

func TestImagePoliciesSayWhereTheyDifferFromKyverno(t *testing.T) {
	for document, want := range map[string]string{
		verifyRule(anyImage + byAlice):                                                                       "",
		imagePolicy(aliceInCEL, allByAlice):                                                                  "",
		verifyRule(`image: "a:*"`):                                                                           "escapes it in Kyverno",
		verifyRule(anyImage + "failureAction: Audit"):                                                        "pins no image",
		verifyRule(anyImage + "required: false"):                                                             "still verified",
		verifyRule(anyImage + "type: SigstoreBundle"):                                                        "every field",
		verifyRule(anyImage + "additionalExtensions: {a: b}"):                                                "Kyverno ignores them",
		verifyRule(anyImage + "attestations: [{type: a}], " + byAlice):                                       "any keyless signer",
		imagePolicy(`matchImageReferences: [{glob: "docker.io/*"}]`):                                         "name no registry",
		imagePolicy(`matchImageReferences: [{expression: "ref == 'nginx'"}]`):                                "normalised name",
		imagePolicy(`attestors: [{name: a, cosign: {keyless: {identities: [{subjectExpression: "'a'"}]}}}]`): "Kyverno ignores it",
	} {
		if got := strings.Join(enginetest.Compile(t, document).Info().Differences, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", document, got, want)
		}
	}
}
