package imageverify

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func layouts() []imagetest.Layout {
	return []imagetest.Layout{imagetest.Tags, imagetest.Referrer, imagetest.Bundle}
}

func publicPEM(key crypto.PublicKey) string {
	return string(must(cryptoutils.MarshalPublicKeyToPEM(key)))
}

func TestEveryLayoutIsFound(t *testing.T) {
	r, stranger := newRig(t), imagetest.NewKey()
	for _, options := range []imagetest.Options{{}, {NoReferrersAPI: true}} {
		r.registry = r.startRegistry(options)
		r.expect("unsigned", ask(r.push().Tagged, keyAttestor(r.key)), "no signatures found for "+r.registry.Host+"/shop/web@")
		for _, layout := range layouts() {
			what, image := fmt.Sprint(layout, options), r.push()
			image.Sign(stranger, layout, map[string]string{"team": "b"})
			image.Sign(r.key, layout, map[string]string{"team": "a"})
			if answer := r.expect(what, ask(image.Tagged, keyAttestor(r.key)), ""); answer.Digest != image.Digest {
				t.Errorf("%s: the digest is %s", what, answer.Digest)
			}
			r.expect(what+" with another key", ask(image.Tagged, keyAttestor(imagetest.NewKey())), "invalid signature")

			attestor := keyAttestor(r.key)
			attestor.Annotations = map[string]string{"team": "a"}
			r.expect(what+" with its annotation", ask(image.Pinned, attestor), "")
			attestor.Annotations = map[string]string{"team": "b"}
			r.expect(what+" with the stranger's", ask(image.Pinned, attestor), "annotations mismatch: expected b for key team, received a")
			attestor.Annotations = map[string]string{"stage": ""}
			r.expect(what+" with a missing one", ask(image.Pinned, attestor), "the signature has no stage")

			image = r.push()
			image.In(r.registry, "signatures").Sign(r.key, layout, nil)
			attestor = keyAttestor(r.key)
			r.expect(what+" elsewhere", ask(image.Pinned, attestor), "no signatures found")
			attestor.Repository = r.registry.Host + "/signatures"
			r.expect(what+" in its repository", ask(image.Pinned, attestor), "")
		}
	}
}

func TestTagPrefix(t *testing.T) {
	r := newRig(t)
	image, attestor := r.push(), keyAttestor(r.key)
	image.Append("ci-"+image.Tag()+".sig", imagetest.SignatureLayer(image.Payload(nil), r.key.Sign(image.Payload(nil))))
	for prefix, refusal := range map[string]string{"": "no signatures found", "ci-": "", "../": `the tag prefix "../" is not valid`} {
		attestor.TagPrefix = prefix
		r.expect(prefix, ask(image.Pinned, attestor), refusal)
	}
}

func TestEvidenceOfAnotherImageIsRefused(t *testing.T) {
	r := newRig(t)
	signed, image := r.push(), r.push()
	image.Append(image.Tag()+".sig", imagetest.SignatureLayer(signed.Payload(nil), r.key.Sign(signed.Payload(nil))))
	image.Append(image.Tag()+".att", imagetest.Layer{MediaType: imagetest.EnvelopeType, Data: r.key.Envelope(signed.Statement(scanType, "{}", nil))})
	r.expect("signature", ask(image.Pinned, keyAttestor(r.key)), "the signature is for another image")
	r.expect("attestation", askStatements(image.Pinned, keyAttestor(r.key)), "the statement is about another image")
}

func TestKeyTypesAndAlgorithms(t *testing.T) {
	r := newRig(t)
	p384, rsaKey := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for _, test := range []struct {
		key                crypto.Signer
		scheme             crypto.SignerOpts
		algorithm, refusal string
	}{
		{r.key.Private, crypto.SHA224, "sha224", ""},
		{p384, crypto.SHA384, "sha384", ""},
		{p384, crypto.SHA384, "", "invalid signature"},
		{p384, crypto.SHA256, "sha384", "invalid signature"},
		{rsaKey, crypto.SHA512, "sha512", ""},
		{rsaKey, &rsa.PSSOptions{Hash: crypto.SHA256}, "sha256", ""},
		{edKey, crypto.Hash(0), "", ""},
		{r.key.Private, crypto.SHA256, "md5", `the algorithm "md5" is none of`},
	} {
		image, attestor := r.push(), keyAttestor(imagetest.Key{PEM: publicPEM(test.key.Public())})
		image.Append(image.Tag()+".sig", imagetest.SignatureLayer(image.Payload(nil), must(crypto.SignMessage(test.key, rand.Reader, image.Payload(nil), test.scheme))))
		attestor.Algorithm = test.algorithm
		r.expect(fmt.Sprintf("%T with %v as %q", test.key, test.scheme, test.algorithm), ask(image.Pinned, attestor), test.refusal)
	}
}

func TestKeySources(t *testing.T) {
	r := newRig(t)
	image, stranger := r.pushSigned(), imagetest.NewKey()
	r.secrets["plimsoll/good"] = map[string][]byte{"cosign.pub": []byte(r.key.PEM)}
	r.secrets["shop/good"] = map[string][]byte{"cosign.pub": []byte(stranger.PEM)}
	vault := r.serve(func(w http.ResponseWriter, request *http.Request) {
		key := map[string]string{"/v1/transit/keys/good": r.key.PEM, "/v1/transit/keys/other": stranger.PEM}[request.URL.Path]
		fmt.Fprintf(w, `{"data":{"latest_version":1,"keys":{"1":{"public_key":%q}}}}`, key)
	})
	t.Setenv("VAULT_ADDR", vault.URL)
	t.Setenv("VAULT_TOKEN", "test")
	with := func(key policy.KeyAttestor) policy.ImageQuery {
		return ask(image.Pinned, &policy.Attestor{Key: &key, Trust: policy.SigstoreTrust{IgnoreLog: true}})
	}
	for what, test := range map[string]struct {
		key     policy.KeyAttestor
		refusal string
	}{
		"pasted":            {policy.KeyAttestor{PEM: "\ufeff  " + strings.ReplaceAll(r.key.PEM, "\n", " \r\n  ")}, ""},
		"two keys":          {policy.KeyAttestor{PEM: r.key.PEM + stranger.PEM}, "it holds 2 keys"},
		"cut short":         {policy.KeyAttestor{PEM: r.key.PEM[:80]}, "not valid PEM"},
		"a file":            {policy.KeyAttestor{PEM: r.file(r.key.PEM)}, "not valid PEM"},
		"none":              {policy.KeyAttestor{}, "exactly one of"},
		"a Secret":          {policy.KeyAttestor{Secret: &policy.SecretName{Name: "good"}}, ""},
		"another namespace": {policy.KeyAttestor{Secret: &policy.SecretName{Namespace: "shop", Name: "good"}}, "invalid signature"},
		"k8s://":            {policy.KeyAttestor{KMS: "k8s://plimsoll/good"}, ""},
		"Vault":             {policy.KeyAttestor{KMS: "hashivault://good"}, ""},
		"another in Vault":  {policy.KeyAttestor{KMS: "hashivault://other"}, "invalid signature"},
	} {
		r.expect(what, with(test.key), test.refusal)
	}
	r.expect("no attestor", ask(image.Pinned, &policy.Attestor{}), "exactly one of")
	r.expectError("a URL", with(policy.KeyAttestor{KMS: vault.URL}), "want PEM, or a reference")
	if err := r.errorOf("no Secret", with(policy.KeyAttestor{Secret: &policy.SecretName{Name: "gone"}}), "plimsoll/gone: not found"); errors.Is(err, policy.ErrNotFound) {
		t.Error("a missing Secret passes for a missing image")
	}
	for want, key := range map[string]policy.KeyAttestor{
		"a policy in the namespace shop may not read it": {KMS: "k8s://plimsoll/good"},
		"plimsoll/good: a policy in the namespace shop":  {Secret: &policy.SecretName{Namespace: "plimsoll", Name: "good"}},
		"a namespaced policy may not use a key service":  {KMS: "hashivault://good"},
	} {
		query := with(key)
		query.Namespace = "shop"
		r.expectError("a tenant", query, want)
	}
}

func TestAttestations(t *testing.T) {
	r, stranger := newRig(t), imagetest.NewKey()
	r.registry = r.startRegistry(imagetest.Options{NoReferrersAPI: true}) // which keeps their order
	image := r.push()
	for i, layout := range []imagetest.Layout{imagetest.Tags, imagetest.Tags, imagetest.Bundle, imagetest.Bundle} {
		image.Attest(stranger, layout, scanType, `"foreign"`)
		image.Attest(r.key, layout, scanType, fmt.Sprint(i))
		image.Attest(r.key, layout, "https://cosign.sigstore.dev/attestation/vuln/v1", `"v"`)
	}
	query := askStatements(image.Pinned, keyAttestor(r.key))
	for _, what := range []string{"at first", "from the cache"} {
		if got := predicatesOf(r.expect(what, query, "")); got != "0123" {
			t.Errorf("%s: the predicates are %s", what, got)
		}
	}
	query.Attestation = "vuln"
	if got := predicatesOf(r.expect("a short name", query, "")); got != `"v""v""v""v"` {
		t.Errorf("the predicates are %s", got)
	}
	query.Attestation = "spdx"
	r.expect("another type", query, `no attestations of the type "spdx" found`)
	r.expect("another key", askStatements(image.Pinned, keyAttestor(imagetest.NewKey())), "invalid signature")

	attestor := keyAttestor(r.key)
	r.expect("as a signature", ask(image.Pinned, attestor), "a bundle is an attestation, and not a signature")
	attestor.AnyPredicate = true
	r.expect("as a signature of any predicate", ask(image.Pinned, attestor), "")
}

func TestBadEvidenceHidesNoGood(t *testing.T) {
	r := newRig(t)
	junk := []imagetest.Layer{
		{MediaType: imagetest.BundleType, Data: []byte("not JSON")},
		{MediaType: imagetest.BundleType, Data: []byte(`{"mediaType":"` + imagetest.BundleType + `","dsseEnvelope":{"signatures":[null]}}`)},
		{MediaType: imagetest.PayloadType, Data: []byte("{}"), Annotations: map[string]string{"dev.cosignproject.cosign/signature": "!"}},
		{MediaType: imagetest.BundleType, Data: []byte("altered")},
	}
	r.answer("/blobs/"+digest.FromString("altered").String(), http.StatusOK, "ALTERED")
	spoiled := func() imagetest.Image {
		image := r.push()
		image.Append(image.Tag()+".sig", junk...)
		image.Append(image.Tag()+".att", junk...)
		for _, layer := range junk {
			image.Refer(imagetest.BundleType, layer)
		}
		for range 60 {
			image.Sign(imagetest.NewKey(), imagetest.Bundle, nil)
		}
		return image
	}
	for _, layout := range layouts() {
		image := spoiled()
		image.Sign(r.key, layout, nil)
		image.Attest(r.key, layout, scanType, "1")
		r.expect(string(layout), ask(image.Pinned, keyAttestor(r.key)), "")
		r.expect(string(layout), askStatements(image.Pinned, keyAttestor(r.key)), "")
	}
	r.expect("only junk", ask(spoiled().Pinned, keyAttestor(r.key)), "mismatched digest")

	image := r.push()
	image.Sign(r.key, imagetest.Bundle, nil)
	image.Attest(r.key, imagetest.Bundle, scanType, "1")
	r.answer("/manifests/"+image.Tag(), http.StatusInternalServerError, "")
	r.expect("a failing tag", ask(image.Pinned, keyAttestor(r.key)), "")
	r.expectError("which may hold a signature", ask(image.Pinned, keyAttestor(imagetest.NewKey())), "answered 500")
	r.expectError("or further statements", askStatements(image.Pinned, keyAttestor(r.key)), "answered 500")
}

func TestReferrersInPagesAndBehindOldProxies(t *testing.T) {
	r := newRig(t)
	image := r.push()
	payload := image.Payload(nil)
	referrer := image.Refer(imagetest.SignatureType, imagetest.SignatureLayer(payload, r.key.Sign(payload)))
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.Contains(request.URL.Path, "/referrers/") {
			return false
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
		if request.URL.Query().Has("page") {
			fmt.Fprintf(w, `{"manifests":[{"digest":%q,"artifactType":"application/wrong"}]}`, referrer.Digest)
			return true
		}
		w.Header().Set("Link", `<?page=2>; rel="next"`)
		fmt.Fprint(w, `{"manifests":[{"digest":"../x"}]}`)
		return true
	})
	r.expect("on the second page", ask(image.Pinned, keyAttestor(r.key)), "")

	r.registry = r.startRegistry(imagetest.Options{NoReferrersAPI: true})
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed} {
		image = r.push()
		image.Sign(r.key, imagetest.Bundle, nil)
		r.answer("/referrers/", status, "")
		r.expect(fmt.Sprint(status), ask(image.Pinned, keyAttestor(r.key)), "")
	}
}
