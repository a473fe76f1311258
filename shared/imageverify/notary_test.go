package imageverify

import (
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/notaryproject/notation-go"
	"github.com/notaryproject/notation-go/signer"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	notaryType = "application/vnd.cncf.notary.signature"
	jws        = "application/jose+json"
)

func (r *rig) notarize(image imagetest.Image, authority holder, template *x509.Certificate, format string) imagetest.Layer {
	leaf := authority.certify(imagetest.NewKey(), template)
	image.Descriptor.Annotations = map[string]string{"team": "a"}
	envelope, _, err := must(signer.NewGenericSigner(leaf.Private, []*x509.Certificate{leaf.certificate, authority.certificate})).
		Sign(r.Context(), image.Descriptor, notation.SignerSignOptions{SignatureMediaType: format})
	layer := imagetest.Layer{MediaType: format, Data: must(envelope, err)}
	image.Refer(notaryType, layer)
	return layer
}

func notaryAttestor(authority holder) *policy.Attestor {
	return &policy.Attestor{Notary: &policy.NotaryAttestor{Certificates: certificatePEM(authority.certificate)}}
}

func TestNotary(t *testing.T) {
	r, authority, stranger := newRig(t), newAuthority("root", nil), newAuthority("root", nil)
	for format, options := range map[string]imagetest.Options{jws: {}, "application/cose": {NoReferrersAPI: true}} {
		r.registry = r.startRegistry(options)
		image, other := r.push(), r.push()
		for range 12 {
			r.notarize(image, stranger, leafTemplate(), format)
		}
		other.Refer(notaryType, r.notarize(image, authority, leafTemplate(), format))
		r.expect(format, ask(image.Tagged, notaryAttestor(authority)), "")
		r.expect("another CA", ask(image.Tagged, notaryAttestor(newAuthority("root", nil))), "does not contain any trusted certificate")
		r.expect("another image's", ask(other.Tagged, notaryAttestor(authority)), "content descriptor mismatch")
		r.expect("cosign's", ask(r.pushSigned().Tagged, notaryAttestor(authority)), "no signatures found")

		attestor := notaryAttestor(authority)
		attestor.Annotations = map[string]string{"team": "a"}
		r.expect("its annotation", ask(image.Tagged, attestor), "")
		attestor.Annotations = map[string]string{"team": "b"}
		r.expect("another annotation", ask(image.Tagged, attestor), "unable to find specified metadata")

		attestor = notaryAttestor(authority)
		attestor.Notary.TimestampCertificates = certificatePEM(stranger.certificate)
		r.expect("no timestamp", ask(image.Tagged, attestor), "no timestamp countersignature")
	}
	image := r.push()
	r.notarize(image.In(r.registry, "signatures"), authority, leafTemplate(), jws)
	attestor := notaryAttestor(authority)
	attestor.Repository = r.registry.Host + "/signatures"
	r.expect("in its repository", ask(image.Pinned, attestor), "")
	r.expect("no certificates", ask(image.Pinned, &policy.Attestor{Notary: &policy.NotaryAttestor{}}), "not valid PEM")

	for size, refusal := range map[int]string{256 << 10: "", 256<<10 + 1: "over the limit of 262144 bytes"} {
		image = r.push()
		layer := r.notarize(image.In(r.registry, "signatures"), authority, leafTemplate(), jws)
		image.Refer(notaryType, imagetest.Layer{MediaType: jws, Data: padded(layer.Data, size)})
		r.expect(fmt.Sprint(size), ask(image.Pinned, notaryAttestor(authority)), refusal)
	}
}

func TestNotaryAttestations(t *testing.T) {
	r, authority := newRig(t), newAuthority("root", nil)
	image, other := r.push(), r.push()
	refer := func(artifactType, content string) imagetest.Image {
		return image.Refer(artifactType, imagetest.Layer{MediaType: "application/json", Data: []byte(content)})
	}
	refer(scanType, `"unsigned"`)
	r.expect("unsigned", askStatements(image.Pinned, notaryAttestor(authority)), "no signatures found for the referrer")
	signed := refer(scanType, `"signed"`)
	r.notarize(signed, authority, leafTemplate(), jws)
	r.notarize(refer(scanType, `"foreign"`), newAuthority("root", nil), leafTemplate(), jws)
	r.notarize(refer("application/other", `"other"`), authority, leafTemplate(), jws)
	query := askStatements(image.Pinned, notaryAttestor(authority))
	query.NoCache = true
	if got := fmt.Sprintf("%s", r.expect("signed", query, "").Statements); got != `["signed"]` {
		t.Errorf("the statements are %s", got)
	}
	r.answer("/referrers/"+other.Digest, http.StatusOK, fmt.Sprintf(`{"manifests":[{"digest":%q}]}`, signed.Digest))
	r.expect("listed for another image", askStatements(other.Pinned, notaryAttestor(authority)), "no attestations of the type")
}

func TestNotaryRevocation(t *testing.T) {
	r, authority := newRig(t), newAuthority("root", nil)
	var requests journal
	server := r.serve(func(w http.ResponseWriter, _ *http.Request) {
		requests.add("CRL")
		must(w.Write(must(x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
			Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour),
			RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(13), RevocationTime: time.Now().Add(-time.Minute)}},
		}, authority.certificate, authority.Private))))
	})
	withSerial := func(serial int64) policy.ImageQuery {
		image, template := r.push(), leafTemplate()
		template.SerialNumber, template.CRLDistributionPoints = big.NewInt(serial), []string{server.URL}
		r.notarize(image, authority, template, jws)
		return ask(image.Pinned, notaryAttestor(authority))
	}
	r.expectError("a private server", withSerial(7), "127.0.0.1 is not a public address")
	if requests.count("CRL") > 0 {
		t.Error("the server was reached")
	}
	r.restart(Config{}, "--lookup-allow-registries="+strings.TrimPrefix(server.URL, "http://"))
	r.expect("valid", withSerial(7), "")
	r.expect("revoked", withSerial(13), "is revoked")
}
