package imageverify

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/digitorus/timestamp"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func keyless(trust policy.SigstoreTrust) *policy.Attestor {
	return &policy.Attestor{Keyless: &policy.KeylessAttestor{Identities: []policy.Identity{{Subject: subject, Issuer: issuer}}}, Trust: trust}
}

// expectSigned signs a new image in each form, or in those given, and expects the same of all.
func (r *rig) expectSigned(what string, how signing, attestor *policy.Attestor, refusal string, only ...form) {
	r.Helper()
	if only == nil {
		only = forms()
	}
	for _, f := range only {
		image := r.push()
		how.attach(image, f)
		query := askStatements(image.Pinned, attestor)
		if f == tagSignature {
			query.Attestation = ""
		}
		r.expect(what+" as "+string(f), query, refusal)
	}
}

func TestTransparencyLog(t *testing.T) {
	r, public, other := newRig(t), newInstance(), newInstance()
	r.restart(Config{}, "--trusted-root="+r.file("\ufeff"+public.trustedRoot()))
	for name, test := range map[string]struct {
		holder   holder
		attestor func(policy.SigstoreTrust) *policy.Attestor
	}{
		"keyless": {public.issue(), keyless},
		"a key": {holder{Key: r.key}, func(trust policy.SigstoreTrust) *policy.Attestor {
			return &policy.Attestor{Key: &policy.KeyAttestor{PEM: r.key.PEM}, Trust: trust}
		}},
	} {
		h, usual := test.holder, test.attestor(policy.SigstoreTrust{IgnoreSCT: true})
		r.expectSigned(name, signing{holder: h, log: public}, usual, "")
		r.expectSigned(name+" in no log", signing{holder: h}, usual, "is in no transparency log")
		r.expectSigned(name+" ignoring the log", signing{holder: h}, test.attestor(policy.SigstoreTrust{IgnoreSCT: true, IgnoreLog: true}), "")
		r.expectSigned(name+" in another log", signing{holder: h, log: other}, usual, "its log is not trusted")
		r.expectSigned(name+" with another's entry", signing{holder: h, log: public, logAnother: true}, usual, "log entry is not valid")
		r.expectSigned(name+" with a forged time", signing{holder: h, log: public, forgeTime: true}, usual, "log entry is not valid")

		ownLog := test.attestor(policy.SigstoreTrust{IgnoreSCT: true, RekorKey: publicPEM(other.rekorKey())})
		r.expectSigned(name+" in the policy's log", signing{holder: h, log: other}, ownLog, "")
		r.expectSigned(name+" outside the policy's log", signing{holder: h, log: public}, ownLog, "its log is not trusted")
	}
	usual := keyless(policy.SigstoreTrust{IgnoreSCT: true})
	r.expectSigned("another CA", signing{holder: other.issue(), log: public}, usual, "the certificate is not trusted")
	r.expectSigned("logged too late", signing{holder: public.issue(), log: public, loggedAt: time.Now().Add(30 * time.Minute)}, usual, "the certificate is not trusted")
	r.expectSigned("no certificate", signing{holder: holder{Key: r.key}, log: public}, usual, "a signature has no certificate")
	r.expectSigned("a stolen certificate", signing{holder: holder{r.key, public.issue().certificate}}, usual, "invalid signature")

	ownRoot := keyless(policy.SigstoreTrust{IgnoreSCT: true, TrustedRoot: other.trustedRoot()})
	r.expectSigned("the policy's root", signing{holder: other.issue(), log: other}, ownRoot, "")
	r.expectSigned("outside the policy's root", signing{holder: public.issue(), log: public}, ownRoot, "its log is not trusted")
	r.expect("a malformed root", ask(r.push().Pinned, keyless(policy.SigstoreTrust{TrustedRoot: "{}"})), "it is not a trusted_root.json")
}

func TestRekorV2(t *testing.T) {
	r, public := newRig(t), newInstance()
	image := r.push()
	entity := must(public.AttestHashedRekordV2(subject, issuer, image.Statement(imagetest.SignaturePredicate, "{}", nil)))
	envelope := must(entity.SignatureContent()).EnvelopeContent().RawEnvelope()
	bundle := fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{"certificate":{"rawBytes":%q},"tlogEntries":[%s]},"dsseEnvelope":%s}`, imagetest.BundleType,
		b64(must(entity.VerificationContent()).Certificate().Raw), must(protojson.Marshal(must(entity.TlogEntries())[0].TransparencyLogEntry())), must(json.Marshal(envelope)))
	image.Refer(imagetest.BundleType, imagetest.Layer{MediaType: imagetest.BundleType, Data: bundle})
	r.expect("its log", ask(image.Pinned, keyless(policy.SigstoreTrust{IgnoreSCT: true, TrustedRoot: public.trustedRoot()})), "")
	r.expect("another", ask(image.Pinned, keyless(policy.SigstoreTrust{IgnoreSCT: true, TrustedRoot: newInstance().trustedRoot()})), "its log is not trusted")
}

func TestRekorIsAskedForAMissingReceipt(t *testing.T) {
	r, log := newRig(t), newInstance()
	var queries journal
	for _, f := range []form{tagSignature, tagAttestation, oldAttestation} {
		image, found := r.push(), ""
		signing{holder: holder{Key: r.key}, log: log, keepReceipt: func(payload, receipt string) {
			found = fmt.Sprintf(`[{"id":{"verification":{"signedEntryTimestamp":%q},%s}]`, receipt, payload[1:])
		}}.attach(image, f)
		rekor := r.serve(func(w http.ResponseWriter, request *http.Request) {
			queries.add(string(must(io.ReadAll(request.Body))))
			answer, known := map[string]string{"/api/v1/log/entries/retrieve": found, "/empty/api/v1/log/entries/retrieve": "[]"}[request.URL.Path]
			if !known {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, answer)
		})
		at := func(address string) policy.ImageQuery {
			query := askStatements(image.Pinned, keyAttestor(r.key))
			query.Attestor.Trust = policy.SigstoreTrust{RekorURL: address, RekorKey: publicPEM(log.rekorKey())}
			if f == tagSignature {
				query.Attestation = ""
			}
			return query
		}
		guarded := at(rekor.URL)
		guarded.AttestorAddresses = policy.PublicAddresses
		r.expectError("a requester's choice", guarded, "127.0.0.1 is not a public address")
		r.expect("without the URL", at(""), "is in no transparency log")
		if queries.count(`"kind":"`+string(f)) != 0 && f != oldAttestation {
			t.Errorf("Rekor was asked too early: %q", queries.lines)
		}
		r.expect("with it", at(rekor.URL), "")
		r.expect("not logged", at(rekor.URL+"/empty"), "is in no transparency log")
		r.expectError("down", at(rekor.URL+"/down"), "searching Rekor")
		if queries.count(`"kind":"`+string(f)) == 0 {
			t.Errorf("Rekor was not asked for a %s: %q", f, queries.lines)
		}
	}
}

func fulcioExtension(number int, value []byte) pkix.Extension {
	return pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, number}, Value: value}
}

func TestIdentities(t *testing.T) {
	const workflow = "https://git.example.com/shop/web/release.yaml@refs/tags/v1"
	r, authority, template := newRig(t), newAuthority("root", nil), leafTemplate()
	template.URIs = []*url.URL{must(url.Parse(workflow))}
	template.ExtraExtensions = []pkix.Extension{
		fulcioExtension(2, []byte("push")), fulcioExtension(3, []byte("abc")), fulcioExtension(4, []byte("Release")), fulcioExtension(5, []byte("shop/web")),
		fulcioExtension(6, []byte("refs/tags/v1")), fulcioExtension(8, must(asn1.MarshalWithParams(issuer, "utf8"))), fulcioExtension(11, must(asn1.MarshalWithParams("hosted", "utf8"))),
	}
	how := signing{holder: authority.certify(r.key, template)}
	with := func(extensions map[string]string, identities ...policy.Identity) *policy.Attestor {
		return &policy.Attestor{
			Keyless: &policy.KeylessAttestor{Identities: identities, Extensions: extensions, Roots: certificatePEM(authority.certificate)},
			Trust:   policy.SigstoreTrust{IgnoreLog: true, IgnoreSCT: true},
		}
	}
	for identity, refusal := range map[policy.Identity]string{
		{Subject: subject, Issuer: issuer}: "",
		{Subject: workflow}:                "",
		{SubjectRegExp: "shop/web/.*@refs/tags", IssuerRegExp: `issuer\.`}:           "",
		{Subject: "https://git.example.com/shop/*", Issuer: "*com", Wildcards: true}: "",
		{Subject: "https://git.example.com/shop/*"}:                                  "subject mismatch",
		{Subject: "https://git.example.com/bank/*", Wildcards: true}:                 "subject mismatch",
		{Subject: "x" + subject, Issuer: issuer}:                                     "subject mismatch: expected xci@example.com, received ci@example.com, " + workflow,
		{SubjectRegExp: "^shop", Issuer: issuer}:                                     "subject mismatch",
		{Subject: subject, SubjectRegExp: "release"}:                                 "subject mismatch",
		{Subject: subject, Issuer: issuer + ".evil"}:                                 "issuer mismatch: expected " + issuer + ".evil, received " + issuer,
		{Subject: subject, Issuer: "*"}:                                              "issuer mismatch",
		{Subject: subject, IssuerRegExp: "^issuer"}:                                  "issuer mismatch",
		{Subject: subject, Issuer: issuer, IssuerRegExp: "other"}:                    "issuer mismatch",
		{SubjectRegExp: "("}:                                                         "missing closing )",
		{Wildcards: true}:                                                            "it would accept anyone",
	} {
		r.expectSigned(fmt.Sprintf("%+v", identity), how, with(nil, identity), refusal, tagSignature, bundled)
	}
	right, wrong := policy.Identity{Subject: subject, Issuer: issuer}, policy.Identity{Subject: "x", Issuer: issuer}
	r.expectSigned("the second of two", how, with(nil, wrong, right), "")
	r.expectSigned("half of each", how, with(nil, wrong, policy.Identity{Subject: subject, Issuer: "x"}), "issuer mismatch")
	r.expectSigned("no identity", how, with(nil), "it would accept anyone")

	for name, value := range map[string]string{
		"githubWorkflowTrigger": "push", "githubWorkflowSha": "abc", "githubWorkflowName": "Release", "githubWorkflowRepository": "shop/*",
		"githubWorkflowRef": "refs/tags/v?", "runnerEnvironment": "hosted", "1.3.6.1.4.1.57264.1.11": "hosted", "1.3.6.1.4.1.57264.1.1": issuer,
	} {
		r.expectSigned(name, how, with(map[string]string{name: value}, right), "", tagSignature, bundled)
		r.expectSigned(name, how, with(map[string]string{name: "x" + value}, right), "extension mismatch: expected x"+value, tagSignature, bundled)
	}
	r.expectSigned("a missing extension", how, with(map[string]string{"buildTrigger": "*"}, right), "the certificate has no buildTrigger")
	r.expectSigned("a misspelt one", how, with(map[string]string{"githubRef": "*"}, right), "neither an OID nor a known name")

	template.URIs, template.EmailAddresses = nil, nil
	r.expectSigned("no subject", signing{holder: authority.certify(r.key, template)}, with(nil, policy.Identity{Issuer: issuer}), "the certificate names no subject")
	template.ExtraExtensions = append(template.ExtraExtensions, *must(cryptoutils.MarshalOtherNameSAN("ci!example.com", true)))
	r.expectSigned("a user name", signing{holder: authority.certify(r.key, template)}, with(nil, policy.Identity{Subject: "ci!example.com"}), "")
	r.expectSigned("other roots", signing{holder: newAuthority("root", nil).certify(r.key, template)}, with(nil, policy.Identity{Issuer: issuer}), "is not trusted")
}

func certificates(certificate, chain string, trust policy.SigstoreTrust) *policy.Attestor {
	return &policy.Attestor{Certificate: &policy.CertificateAttestor{Certificate: certificate, Chain: chain}, Trust: trust}
}

func TestCertificates(t *testing.T) {
	r, top, trust := newRig(t), newAuthority("root", nil), policy.SigstoreTrust{IgnoreLog: true, IgnoreSCT: true}
	middle, template := newAuthority("middle", &top), leafTemplate()
	template.EmailAddresses = nil
	signer, sibling := middle.certify(r.key, template), middle.certify(imagetest.NewKey(), template)
	own, chain, foreign := certificatePEM(signer.certificate), certificatePEM(middle.certificate, top.certificate), certificatePEM(newAuthority("root", nil).certificate)
	bare := signing{holder: holder{Key: r.key}}
	r.expectSigned("as a key", bare, certificates(own, "", trust), "")
	r.expectSigned("as another's key", signing{holder: sibling}, certificates(own, "", trust), "invalid signature")
	r.expectSigned("with its chain", bare, certificates(own, chain, trust), "")
	r.expectSigned("with its chain, by a sibling", signing{holder: sibling}, certificates(own, chain, trust), "invalid signature")
	r.expectSigned("with another chain", bare, certificates(own, foreign, trust), "the certificate is not trusted")
	r.expectSigned("a chain alone", signing{holder: sibling}, certificates("", chain, trust), "")
	r.expectSigned("another chain alone", signing{holder: sibling, chain: []*x509.Certificate{middle.certificate, top.certificate}}, certificates("", foreign, trust), "is not trusted")
	r.expectSigned("a root alone", signing{holder: sibling, chain: []*x509.Certificate{middle.certificate}}, certificates("", certificatePEM(top.certificate), trust), "", tagSignature)
	r.expectSigned("neither", bare, certificates("", "", trust), "neither a certificate nor a chain")
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	r.expectSigned("a server's", signing{holder: middle.certify(r.key, template)}, certificates("", chain, trust), "incompatible key usage")
}

func TestTheSizeOfACertificatesKeyIsLimited(t *testing.T) {
	r, top := newRig(t), newAuthority("root", nil)
	attestor := certificates("", certificatePEM(top.certificate), policy.SigstoreTrust{IgnoreLog: true, IgnoreSCT: true})
	for bits, refusal := range map[int]string{16384: "invalid signature", 16385: "over the limit of 16384 bits"} {
		key := &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), bits-1, 1), E: 65537}
		certificate := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, leafTemplate(), top.certificate, key, top.Private))))
		r.expectSigned(refusal, signing{holder: holder{r.key, certificate}}, attestor, refusal, tagSignature, bundled)
	}
}

func TestSCTs(t *testing.T) {
	r, public, authority, private := newRig(t), newInstance(), newAuthority("root", nil), imagetest.NewKey()
	public.authorities = []root.CertificateAuthority{&root.FulcioCertificateAuthority{Root: authority.certificate, ValidityPeriodStart: time.Unix(1, 0)}}
	r.restart(Config{}, "--trusted-root="+r.file(public.trustedRoot()))
	loggedIn := func(log imagetest.Key) signing {
		template := leafTemplate()
		template.ExtraExtensions = []pkix.Extension{fulcioExtension(1, []byte(issuer))}
		return signing{holder: authority.certifyWithSCT(template, log), log: public}
	}
	r.expectSigned("every default", loggedIn(public.ctKey), keyless(policy.SigstoreTrust{}), "")
	r.expectSigned("none", signing{holder: public.issue(), log: public}, keyless(policy.SigstoreTrust{}), "the certificate has no SCT, which is required")
	r.expectSigned("another log", loggedIn(private), keyless(policy.SigstoreTrust{}), "no SCT of a trusted log")
	r.expectSigned("the policy's log", loggedIn(private), keyless(policy.SigstoreTrust{CTLogKey: private.PEM}), "")
	r.expectSigned("outside the policy's log", loggedIn(public.ctKey), keyless(policy.SigstoreTrust{CTLogKey: private.PEM}), "no SCT of a trusted log")
}

func TestTimestampChain(t *testing.T) {
	r, public := newRig(t), newInstance()
	attestor, h := keyAttestor(r.key), holder{Key: r.key}
	attestor.Trust.TimestampChain = public.timestampChain()
	r.expectSigned("stamped", signing{holder: h, stamp: public.TimestampResponse}, attestor, "")
	r.expectSigned("not stamped", signing{holder: h}, attestor, "has no RFC 3161 timestamp")
	r.expectSigned("by another", signing{holder: h, stamp: newInstance().TimestampResponse}, attestor, "timestamp is not trusted")
	r.expectSigned("for other bytes", signing{holder: h, stamp: func([]byte) ([]byte, error) { return public.TimestampResponse([]byte("x")) }}, attestor, "timestamp is not trusted")
}

// Fulcio's certificates last minutes, so this is how real signatures are checked.
func TestExpiredCertificates(t *testing.T) {
	r, public, authority, template := newRig(t), newInstance(), newAuthority("root", nil), leafTemplate()
	template.ExtKeyUsage = nil
	template.ExtraExtensions = []pkix.Extension{{
		Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: true, Value: must(asn1.Marshal([]asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 8}})),
	}}
	stamper := authority.certify(imagetest.NewKey(), template)
	public.timestampers = []root.TimestampingAuthority{&root.SigstoreTimestampingAuthority{Root: authority.certificate, Leaf: stamper.certificate, ValidityPeriodStart: time.Unix(1, 0)}}
	stampAt := func(at time.Time) func([]byte) ([]byte, error) {
		return func(data []byte) ([]byte, error) {
			sum := sha256.Sum256(data)
			stamp := timestamp.Timestamp{HashAlgorithm: crypto.SHA256, HashedMessage: sum[:], Time: at, Policy: asn1.ObjectIdentifier{1, 2, 3}}
			return stamp.CreateResponseWithOpts(stamper.certificate, stamper.Private, crypto.SHA256)
		}
	}
	r.restart(Config{}, "--trusted-root="+r.file(public.trustedRoot()))
	template = leafTemplate()
	template.NotAfter = time.Now().Add(-30 * time.Minute)
	h, then, chain := authority.certify(r.key, template), template.NotAfter.Add(-time.Minute), certificatePEM(authority.certificate)
	logged, unlogged := certificates("", chain, policy.SigstoreTrust{IgnoreSCT: true}), certificates("", chain, policy.SigstoreTrust{IgnoreSCT: true, IgnoreLog: true})
	r.expectSigned("logged in time", signing{holder: h, log: public, loggedAt: then}, logged, "")
	r.expectSigned("logged since", signing{holder: h, log: public}, logged, "has expired")
	r.expectSigned("in a log that is ignored", signing{holder: h, log: public, loggedAt: then}, unlogged, "the certificate expired at")
	r.expectSigned("stamped in time", signing{holder: h, stamp: stampAt(then)}, unlogged, "")
	r.expectSigned("stamped since", signing{holder: h, stamp: stampAt(time.Now())}, unlogged, "has expired")
}
