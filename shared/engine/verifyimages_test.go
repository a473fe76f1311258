package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const anyImage = `imageReferences: ["*"], `

func pemOf(name string) string {
	return "-----BEGIN PUBLIC KEY-----\n" + name + "\n-----END PUBLIC KEY-----\n"
}

func signedBy(names ...string) string {
	for i, name := range names {
		if !strings.HasPrefix(name, "{") {
			names[i] = `{keys: {kms: "hashivault://` + name + `"}}`
		}
	}
	return "entries: [" + strings.Join(names, ", ") + "]"
}

// attestorsAsked validates an image that everyone has signed.
func attestorsAsked(t *testing.T, document string) (asked []policy.Attestor, first policy.ImageQuery) {
	t.Helper()
	r := &enginetest.Registry{}
	cluster := enginetest.NewCluster(t, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: keys, namespace: default}, data: {pair: %q, team: "team-*"}}`, pemOf("A")+pemOf("B")))
	env := cluster.Env()
	env.Images = r
	results := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, podOf("reg.example/app@(signed)")), env)
	if enginetest.Outcomes(results) != "pass" {
		t.Fatalf("%s\ngave %s", document, enginetest.Verdicts(results))
	}
	for _, query := range r.Queries {
		asked = append(asked, *query.Attestor)
	}
	return asked, r.Queries[0]
}

func TestEveryFieldOfAnAttestorIsPassedOn(t *testing.T) {
	const logs = `rekor: {url: "https://log.example", pubkey: R, ignoreTlog: true}, ctlog: {pubkey: C, ignoreSCT: true, tsaCertChain: T}`
	trust := policy.SigstoreTrust{RekorURL: "https://log.example", RekorKey: "R", IgnoreLog: true, CTLogKey: "C", IgnoreSCT: true, TimestampChain: "T"}
	one := func(entry string) string { return "attestors: [{entries: [{" + entry + "}]}]" }
	key := func(name string) *policy.KeyAttestor { return &policy.KeyAttestor{PEM: pemOf(name)} }
	secret, kms := &policy.KeyAttestor{Secret: &policy.SecretName{Namespace: "a", Name: "b"}}, &policy.KeyAttestor{KMS: "awskms:///k"}
	keyless := func(identities ...policy.Identity) *policy.KeylessAttestor {
		for i := range identities {
			identities[i].Wildcards = true
		}
		return &policy.KeylessAttestor{Identities: identities}
	}
	pasted := strings.ReplaceAll("  "+pemOf("A")+"# and\n"+pemOf("B"), "\n", "\r\n  ")
	for entry, want := range map[string][]policy.Attestor{
		one(fmt.Sprintf(`keys: {publicKeys: %q, kms: "awskms:///k", %s}`, pasted, logs)): {{Key: key("A"), Trust: trust}, {Key: key("B"), Trust: trust}},
		one(`keys: {publicKeys: "{{ keys.data.pair }}"}`):                                {{Key: key("A")}, {Key: key("B")}},
		one(`keys: {publicKeys: "k8s://a/b"}`):                                           {{Key: secret}},
		one(`keys: {secret: {namespace: a, name: b}, kms: "awskms:///k"}`):               {{Key: secret}},
		one(`keys: {publicKeys: "awskms:///k"}`):                                         {{Key: kms}},

		one(`signatureAlgorithm: sha512, keys: {kms: "awskms:///k", signatureAlgorithm: sha256}`):          {{Key: kms, Algorithm: "sha512"}},
		one(`signatureAlgorithm: sha256, keys: {kms: "awskms:///k", signatureAlgorithm: sha384}`):          {{Key: kms, Algorithm: "sha384"}},
		`type: SigstoreBundle, cosignOCI11: true, repository: outer, ` + one(`keys: {kms: "awskms:///k"}`): {{Key: kms, Repository: "outer", AnyPredicate: true}},
		`repository: outer, annotations: {a: "1"}, ` + one(`repository: inner, annotations: {b: "{{ request.name }}"}, attestor: {entries: [{annotations: {c: "3"}, keys: {kms: "awskms:///k"}}]}`): {
			{Key: kms, Repository: "inner", Annotations: map[string]string{"a": "1", "b": "web", "c": "3"}},
		},

		one(`certificates: {cert: A, certChain: B, ` + logs + `}`): {{Certificate: &policy.CertificateAttestor{Certificate: "A", Chain: "B"}, Trust: trust}},
		`type: Notary, ` + one(`certificates: {cert: A, certChain: B, ctlog: {tsaCertChain: T}}`): {
			{Notary: &policy.NotaryAttestor{Certificates: "A\nB", TimestampCertificates: "T"}},
		},

		one(`keyless: {subject: s, subjectRegExp: sx, issuer: i, issuerRegExp: ix, ` + logs + `}`): {
			{Keyless: keyless(policy.Identity{Subject: "s", Issuer: "i", IssuerRegExp: "ix"}, policy.Identity{SubjectRegExp: "sx", Issuer: "i", IssuerRegExp: "ix"}), Trust: trust},
		},
		one(`keyless: {subject: "{{ keys.data.team }}"}`):                                  {{Keyless: keyless(policy.Identity{Subject: "team-*"})}},
		one(`keyless: {subjectRegExp: "^{{ request.object.spec.containers[0].image }}$"}`): {{Keyless: keyless(policy.Identity{SubjectRegExp: pinned(`^reg\.example/app@(signed)$`)})}},
		`additionalExtensions: {a: "1"}, ` + one(`keyless: {issuer: i, roots: R, additionalExtensions: {b: "2"}}`): {
			{Keyless: &policy.KeylessAttestor{Identities: keyless(policy.Identity{Issuer: "i"}).Identities, Roots: "R", Extensions: map[string]string{"a": "1", "b": "2"}}},
		},

		`key: "awskms:///k", annotations: {a: "1"}`: {{Key: kms, Annotations: map[string]string{"a": "1"}}},
		`subject: s, issuer: i, roots: R, additionalExtensions: {a: "1"}`: {
			{Keyless: &policy.KeylessAttestor{Identities: keyless(policy.Identity{Subject: "s", Issuer: "i"}).Identities, Roots: "R", Extensions: map[string]string{"a": "1"}}},
		},
	} {
		got, _ := attestorsAsked(t, enginetest.PodRule(`context: [{name: keys, configMap: {name: keys}}], verifyImages: [{image: "reg.example/*", `+entry+`}]`))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", entry, diff)
		}
	}
}

func TestTheQueryOfAnEntry(t *testing.T) {
	_, got := attestorsAsked(t, verifyRule(anyImage+`useCache: false, imageRegistryCredentials: {secrets: [a, b/c], providers: [google], allowInsecureRegistry: true}, `+byAlice))
	want := policy.ImageCredentials{Secrets: []policy.SecretName{{Name: "a"}, {Namespace: "b", Name: "c"}}, Providers: []string{"google"}, AllowInsecure: true}
	if diff := cmp.Diff(want, got.Credentials); diff != "" || !got.NoCache {
		t.Errorf("NoCache is %v\n%s", got.NoCache, diff)
	}
	const cert = `certificates: {cert: A}`
	for entry, want := range map[string]policy.Addresses{
		cert: policy.PublicAddresses,
		cert + `, repository: "sigs.example/{{ request.name }}"`:                policy.AnyAddress,
		cert + `, repository: "sigs.{{ request.name }}/a"`:                      policy.PublicAddresses,
		`certificates: {cert: A, rekor: {url: "https://log.example"}}`:          policy.AnyAddress,
		`certificates: {cert: A, rekor: {url: "https://{{ request.name }}/a"}}`: policy.PublicAddresses,
		`keys: {kms: "azurekms://vault.example/a"}`:                             policy.AnyAddress,
		`keys: {kms: "azurekms://{{ request.name }}/a"}`:                        policy.PublicAddresses,
	} {
		if _, got := attestorsAsked(t, verifyRule(anyImage+"attestors: [{entries: [{"+entry+"}]}]")); got.AttestorAddresses != want || got.NoCache {
			t.Errorf("%s: got %+v, want %v", entry, got, want)
		}
	}
	if _, got := attestorsAsked(t, verifyRule(`imageReferences: ["{{ 'reg.example' }}/*"], `+byAlice)); got.RegistryAddresses != policy.PublicAddresses {
		t.Errorf("a host from a variable got %v", got.RegistryAddresses)
	}
}

func TestSetsOfAttestors(t *testing.T) {
	nested := "{attestor: {count: 1, " + signedBy("bob", "carol") + "}}"
	for _, test := range []struct {
		sets, tag, want string
		questions       int
	}{
		{signedBy("alice", "bob"), "alice-bob", "pass", 2},
		{signedBy("alice", "bob"), "alice", "fail", 2},
		{signedBy("alice", "bob"), "bob", "fail", 1},
		{"count: 1, " + signedBy("alice", "bob"), "alice", "pass", 1},
		{"count: 1, " + signedBy("alice", "bob"), "bob", "pass", 2},
		{"count: 1, " + signedBy("alice", "bob"), "gone", "fail", 1},
		{"count: 2, " + signedBy("alice", "bob", "carol"), "carol", "fail", 2},
		{signedBy("alice") + "}, {" + signedBy("bob"), "alice", "fail", 2},
		{signedBy("alice", nested), "alice-carol", "pass", 3},
		{signedBy("alice", nested), "alice", "fail", 3},

		{"count: 1, " + signedBy("down", "bob"), "bob", "pass", 2},
		{"count: 1, " + signedBy("down", "bob"), "alice", "error", 2},
		{signedBy("down", "bob"), "alice", "fail", 2},
		{signedBy("down", "bob"), "bob", "error", 2},
		{signedBy("down") + "}, {" + signedBy("bob"), "alice", "fail", 2},
	} {
		r := &enginetest.Registry{}
		set := enginetest.Set(t, verifyRule(anyImage+"verifyDigest: false, attestors: [{"+test.sets+"}]"))
		results := set.Validate(t.Context(), enginetest.Create(t, podOf("app:"+test.tag)), &policy.Env{Images: r})
		if enginetest.Outcomes(results) != test.want || len(r.Queries) != test.questions {
			t.Errorf("%s for %s: got %s after %d questions", test.sets, test.tag, enginetest.Verdicts(results), len(r.Queries))
		}
		if len(r.Queries) > 1 && !strings.Contains(test.sets, "down") && !strings.Contains(r.Queries[1].Reference, "@") {
			t.Errorf("%s: the tag was resolved twice", test.sets)
		}
	}
}

func TestAttestationsAndTheirConditions(t *testing.T) {
	r := &enginetest.Registry{Statements: map[string][]string{
		"build":  {`{"predicate": {"branch": "main", "repo": "docker.io/app", "request": {"name": "forged"}}}`},
		"scans":  {`{"predicate": {"critical": 0}}`, `{"predicate": {"critical": 2}}`},
		"wild":   {`{"predicate": {"branch": "*"}}`},
		"custom": {`{"predicate": {"Data": "{\"team\": \"shop\"}"}}`},
		"sbom":   {`{"format": "spdx"}`},
	}}
	holds := func(key, operator, value string) string {
		return fmt.Sprintf(`{all: [{key: %q, operator: %s, value: %s, message: not so}]}`, key, operator, value)
	}
	attested := func(kind string, blocks ...string) string {
		return fmt.Sprintf(`attestations: [{type: %s, %s, conditions: [%s]}]`, kind, byAlice, strings.Join(blocks, ", "))
	}
	named := `attestations: [{type: scans, name: scan, ` + byAlice + `}], validate: {message: "{{ image.name }} has {{ scan.critical }}", deny: {conditions: `
	for entry, want := range map[string][]string{
		attested("build"): {"pass", "verified image attestations for docker.io/app@(alice)"},
		attested("other"): {"fail", "image attestations verification failed, verifiedCount: 0, requiredCount: 1, error: ", "docker.io/app:alice and predicate other"},

		attested("build", holds("{{ branch }}", "Equals", "main"), holds("{{ repo }}", "Equals", `"{{ image.registry }}/{{ image.path }}"`)): {"pass"},
		attested("build", holds("{{ image.digest }}", "Equals", enginetest.Digest("alice"))):                                                 {"pass"},
		attested("build", holds("{{ branch }}", "Equals", "main"), holds("{{ branch }}", "Equals", "dev")):                                   {"fail", "not so"},
		attested("build", holds("{{ request.name }}", "Equals", "web")):                                                                      {"pass"},
		attested("build", holds("{{ missing }}", "NotEquals", "x")):                                                                          {"fail", "missing"},
		attested("scans", holds("{{ critical }}", "LessThan", "3")):                                                                          {"pass"},
		attested("scans", holds("{{ critical }}", "LessThan", "1")):                                                                          {"fail"},
		attested("wild", holds("{{ branch }}", "AnyIn", "[main]")):                                                                           {"fail"},
		attested("custom", holds("{{ team }}", "Equals", "shop"), holds("{{ parse_json(Data).team }}", "Equals", "shop")):                    {"pass"},

		`attestations: [{predicateType: build}], ` + byAlice:                                {"pass"},
		`attestations: [{type: build}], key: "hashivault://alice"`:                          {"pass"},
		`attestations: [{type: build}], key: "hashivault://bob"`:                            {"fail"},
		`attestations: [{type: build, attestors: [{` + signedBy("bob") + `}]}], ` + byAlice: {"fail"},
		`attestations: [{type: build}]`:                                                     {"fail", "names no attestor"},
		named + holds("{{ scan.critical }}", "Equals", "0") + "}}":                          {"fail", "app has 0; not so"},
		named + holds("{{ scan.critical }}", "Equals", "2") + "}}":                          {"pass"},
	} {
		expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:alice")), nil, verifyRule(anyImage+entry)), want[0], want[1:]...)
	}
	notary := `type: Notary, attestations: [{type: sbom, attestors: [{entries: [{certificates: {cert: A}}]}], conditions: [` + holds("{{ format }}", "Equals", "spdx") + `]}]`
	expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:signed")), nil, verifyRule(anyImage+notary)), "pass")

	// The same answer meets the conditions of one request, and not those of the next.
	set := enginetest.Set(t, verifyRule(anyImage+attested("build", holds("{{ branch }}", "Equals", `"{{ request.object.metadata.labels.app }}"`))))
	for _, test := range [][2]string{{"main", "pass"}, {"dev", "fail"}} {
		request := enginetest.Create(t, strings.Replace(podOf("app@(alice)"), "app: web", "app: "+test[0], 1))
		expectVerdict(t, engine.Verdict{Validations: set.Validate(t.Context(), request, &policy.Env{Images: r})}, test[1])
	}
}

func TestWhatAnEntryPinsAndAnnotates(t *testing.T) {
	for _, test := range []struct{ entries, images, outcome, image, marks string }{
		{byAlice, "app:alice", "pass", "docker.io/app:alice@(alice)", `{"docker.io/app@(alice)":"pass"}`},
		{"required: false", "app", "pass", "docker.io/app:latest@(latest)", `{"docker.io/app@(latest)":"pass"}`},
		{"mutateDigest: false, verifyDigest: false, " + byAlice, "app:alice", "pass", "app:alice", `{"docker.io/app:alice":"pass"}`},
		{"mutateDigest: false, " + byAlice, "app:alice", "fail", "app:alice", `{"docker.io/app:alice":"pass"}`},
		{"failureAction: Audit, " + byAlice, "app:alice", "pass", "app:alice", `{"docker.io/app:alice":"pass"}`},
		{"failureAction: Audit, " + byAlice, "app:bob", "fail", "app:bob", `{"docker.io/app:bob":"fail"}`},
		{`skipImageReferences: ["docker.io/app:*"], ` + byAlice, "app:down b:alice", "pass", "app:down", `{"docker.io/app:down":"skip","docker.io/b@(alice)":"pass"}`},
		{`mutateDigest: false, verifyDigest: false, required: false}, {imageReferences: ["*/b:*"], required: false`, "app:bob b:bob", "pass", "app:bob", `{"docker.io/app:bob":"pass","docker.io/b@(bob)":"pass"}`},
	} {
		v := (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf(strings.Fields(test.images)...)), nil, verifyRule(anyImage+test.entries))
		expectVerdict(t, v, test.outcome, `[{"image":"`+test.image+`"`)
		if got := jsonvalue.String(v.Object, "metadata", "annotations", "kyverno.io/verify-images"); got != pinned(test.marks) {
			t.Errorf("%s: the annotation is %s", test.entries, got)
		}
	}
	for env, want := range map[*policy.Env]string{{DefaultRegistry: "reg.example"}: "reg.example/app", {DefaultRegistry: "reg.example", KeepImageNames: true}: "app"} {
		r := &enginetest.Registry{}
		expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:alice")), env, verifyRule(`imageReferences: ["reg.example/*"], `+byAlice)), "pass", `"image":"`+want+`:alice@(alice)"`)
	}
}

func TestTheWordsOfVerifyImages(t *testing.T) {
	const cause = "failed to verify image docker.io/app:bob: .attestors[0].entries[0].keys: no signatures found"
	r, request := &enginetest.Registry{}, enginetest.Create(t, podOf("app:bob"))
	if v := r.Admit(t, request, nil, verifyRule(anyImage+byAlice)); enginetest.Verdicts(v.Mutations) != "fail: "+cause || v.Allowed {
		t.Errorf("got %q", v.Message)
	}
	for entry, want := range map[string]string{
		byAlice:                       "fail: unverified image docker.io/app:bob: " + cause,
		"required: false, " + byAlice: "fail: " + cause,
		`key: "hashivault://bob"`:     "fail: missing digest for docker.io/app:bob",

		`key: "hashivault://bob", verifyDigest: false`:  "pass: verified image signatures for docker.io/app:bob",
		`key: "hashivault://down", mutateDigest: false`: "fail: missing digest for docker.io/app:bob",
	} {
		if got := enginetest.Verdicts(enginetest.Set(t, verifyRule(anyImage+entry)).Validate(t.Context(), request, &policy.Env{Images: r})); got != want {
			t.Errorf("%s:\n got %s\nwant %s", entry, got, want)
		}
	}
}

func TestSkippedImages(t *testing.T) {
	for _, test := range []struct{ pattern, image, want string }{
		{"reg.example/app:*", "reg.example/app:bob", "skip"},
		{"reg.example/app:*", "reg.example/app@(bob)", "skip"},
		{"reg.example/app:debug", "reg.example/app:debug", "skip"},
		{"reg.example/app:debug", "reg.example/app:debug@(bob)", "fail"},
		{"reg.example/*", "docker.io/reg.example/app:bob", "fail"},
		{"{{ request.object.metadata.labels.app }}", "app:bob", "fail"},
	} {
		r, pod := &enginetest.Registry{}, strings.Replace(podOf(test.image), "app: web", `app: "*"`, 1)
		v := r.Admit(t, enginetest.Create(t, pod), nil, verifyRule(anyImage+`skipImageReferences: ["`+test.pattern+`"], `+byAlice))
		if expectVerdict(t, v, test.want); test.want == "skip" && (len(r.Queries) > 0 || len(v.Warnings) != 1) {
			t.Errorf("%s: %d questions, and the warnings %q", test.image, len(r.Queries), v.Warnings)
		}
	}
}

func TestTheActionOfARuleThatVerifiesImages(t *testing.T) {
	for _, test := range []struct {
		spec, first, second string
		allowed             bool
	}{
		{"Audit", "Audit", "Enforce", false}, {"Enforce", "Audit", "Audit", true}, {"Enforce", "Audit", "", false}, {"Audit", "", "", true},
		{"Enforce, validationFailureActionOverrides: [{action: Audit, namespaces: [shop]}]", "", "", true},
	} {
		document := verifyRule(fmt.Sprintf(`%s failureAction: %q, %s}, {imageReferences: [other], failureAction: %q`, anyImage, test.first, byAlice, test.second))
		document = strings.Replace(document, "validationFailureAction: Enforce", "validationFailureAction: "+test.spec, 1)
		if v := (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf("app:bob")), nil, document); v.Allowed != test.allowed || outcomeOf(v) != "fail" {
			t.Errorf("%+v: got %s, allowed %v", test, outcomeOf(v), v.Allowed)
		}
	}
}

func TestImageExtractorsSayWhatIsVerified(t *testing.T) {
	document := strings.Replace(enginetest.PodRule(`verifyImages: [{`+anyImage+byAlice+`}], imageExtractors: {Task: [
		{path: /spec/steps/*, value: image, key: name}, {path: /spec/extra/*}, {path: /spec/url, jmesPath: "trim_prefix(@, 'oci://')"}]}`), "[Pod]", "[Task]", 1)
	for spec, want := range map[string][]string{
		`steps: [{name: a, image: "a:alice"}], extra: ["b:alice"], url: "oci://c:alice"`: {"pass", "docker.io/a:alice@(alice)", "docker.io/b:alice@(alice)", `"oci://c:alice@(alice)"`},
		`steps: [{name: a, image: "a:bob"}, {name: a, image: "a:alice"}]`:                {"fail"},
		`extra: {a: "b:bob"}`: {"fail"},
		`url: "oci://c:bob"`:  {"fail"},
		`other: "c:bob"`:      {""},
	} {
		task := `{apiVersion: example.test/v1, kind: Task, metadata: {name: a, namespace: shop}, spec: {` + spec + `}}`
		expectVerdict(t, (&enginetest.Registry{}).Admit(t, enginetest.Create(t, task), nil, document), want[0], want[1:]...)
	}
}

func TestARequesterCannotWidenAnAttestor(t *testing.T) {
	const label = "{{ request.object.metadata.labels.app }}"
	for _, test := range []struct{ entry, value, want string }{
		{`subject: "` + label + `", issuer: i`, "*", "would be a wildcard"},
		{`subject: "` + label + `", issuer: i`, "", "give no text"},
		{`key: "` + label + `"`, "/etc/key.pub", "never read from a file or a URL"},
		{`imageRegistryCredentials: {secrets: ["` + label + `"]}, ` + byAlice, "kube-system/pull", "another namespace"},
	} {
		r, pod := &enginetest.Registry{}, strings.Replace(podOf("app:signed"), "app: web", fmt.Sprintf("app: %q", test.value), 1)
		if expectVerdict(t, r.Admit(t, enginetest.Create(t, pod), nil, verifyRule(anyImage+test.entry)), "fail", test.want); len(r.Queries) > 0 {
			t.Errorf("%s: asked %+v", test.entry, r.Queries)
		}
	}
	for _, entry := range []string{`key: "k8s://{{ 'bank' }}/key"`, `imageRegistryCredentials: {secrets: ["{{ 'bank' }}/pull"]}, ` + byAlice} {
		r := &enginetest.Registry{}
		if expectVerdict(t, r.Admit(t, enginetest.Create(t, podOf("app:signed")), nil, inNamespace(verifyRule(anyImage+entry))), "error", "confined"); len(r.Queries) > 0 {
			t.Errorf("%s: asked %+v", entry, r.Queries)
		}
	}
}

func TestAnExplanationShowsWhatConditionsRead(t *testing.T) {
	r := &enginetest.Registry{Statements: map[string][]string{"build": {`{"predicate": {"branch": "dev"}}`}}}
	document := verifyRule(`imageReferences: ["*/app:*"], attestations: [{type: build, ` + byAlice + `, conditions: [{all: [{key: "{{ branch }}", operator: Equals, value: main}]}]}]`)
	v := r.Admit(t, enginetest.Create(t, podOf("app:alice")), &policy.Env{Explain: true}, document)
	if got := fmt.Sprint(v.Mutations[0].Detail.Values); got != "[{branch dev}]" {
		t.Errorf("got %s", got)
	}
	v = r.Admit(t, enginetest.Create(t, podOf("other")), &policy.Env{Explain: true}, document)
	expectVerdict(t, v, "no match no match no match", "no image matches imageReferences")
}

func TestRequiredNeedsAnEntryWithSigners(t *testing.T) {
	const required, signed = `imageReferences: ["*"]`, `}, {imageReferences: ["reg.example/*"], ` + byAlice
	for _, test := range [][3]string{
		{required, "app:alice", "fail"},
		{required + ", required: false", "app:bob", "pass"},
		{required + signed, "reg.example/app:alice", "pass"},
		{required + signed, "app:alice", "fail"},
	} {
		expectVerdict(t, (&enginetest.Registry{}).Admit(t, enginetest.Create(t, podOf(test[1])), nil, verifyRule(test[0])), test[2])
	}
}
