package imagetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
)

// Layout is where cosign puts a signature.
type Layout string

// The layouts. Attestations have no Referrer form.
const (
	Tags     Layout = "tags"
	Referrer Layout = "referrer"
	Bundle   Layout = "bundle"
)

// The names that cosign uses.
const (
	BundleType         = "application/vnd.dev.sigstore.bundle.v0.3+json"
	SignatureType      = "application/vnd.dev.cosign.artifact.sig.v1+json"
	PayloadType        = "application/vnd.dev.cosign.simplesigning.v1+json"
	EnvelopeType       = "application/vnd.dsse.envelope.v1+json"
	SignaturePredicate = "https://sigstore.dev/cosign/sign/v1"
	statementType      = "application/vnd.in-toto+json"
)

// Key is a P-256 key, as cosign makes them.
type Key struct {
	// PEM is the public key.
	PEM     string
	Private *ecdsa.PrivateKey
}

// NewKey makes a key.
func NewKey() Key {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	public := must(x509.MarshalPKIXPublicKey(private.Public()))
	return Key{PEM: string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), Private: private}
}

// Sign signs the SHA-256 of a message.
func (k Key) Sign(message []byte) []byte {
	sum := sha256.Sum256(message)
	return must(ecdsa.SignASN1(rand.Reader, k.Private, sum[:]))
}

// Envelope returns a signed DSSE envelope.
func (k Key) Envelope(statement []byte) []byte {
	signature := k.Sign(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(statementType), statementType, len(statement), statement))
	return fmt.Appendf(nil, `{"payloadType":%q,"payload":%s,"signatures":[{"sig":%s}]}`, statementType, encode(statement), encode(signature))
}

// Payload is what a signature of the tag layout signs.
func (i Image) Payload(annotations map[string]string) []byte {
	return fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":%q},"image":{"docker-manifest-digest":%q},`+
		`"type":"cosign container image signature"},"optional":%s}`, i.Name, i.Digest, encode(annotations))
}

// Statement is an in-toto statement about the image. The predicate is JSON.
func (i Image) Statement(predicateType, predicate string, annotations map[string]string) []byte {
	algorithm, sum, _ := strings.Cut(i.Digest, ":")
	return fmt.Appendf(nil, `{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":%q,"digest":{%q:%q},"annotations":%s}],`+
		`"predicateType":%q,"predicate":%s}`, i.Name, algorithm, sum, encode(annotations), predicateType, predicate)
}

// SignatureLayer is a signature of the tag layout or its referrer form.
func SignatureLayer(payload, signature []byte) Layer {
	return Layer{PayloadType, payload, map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(signature)}}
}

// Sign adds a signature. The annotations may be nil.
func (i Image) Sign(key Key, layout Layout, annotations map[string]string) {
	payload := i.Payload(annotations)
	switch layout {
	case Tags:
		i.Append(i.Tag()+".sig", SignatureLayer(payload, key.Sign(payload)))
	case Referrer:
		i.Refer(SignatureType, SignatureLayer(payload, key.Sign(payload)))
	case Bundle:
		i.referBundle(key, i.Statement(SignaturePredicate, "{}", annotations))
	}
}

// Attest adds an attestation. The predicate is JSON.
func (i Image) Attest(key Key, layout Layout, predicateType, predicate string) {
	statement := i.Statement(predicateType, predicate, nil)
	if layout == Bundle {
		i.referBundle(key, statement)
		return
	}
	i.Append(i.Tag()+".att", Layer{EnvelopeType, key.Envelope(statement), map[string]string{"predicateType": predicateType, "dev.cosignproject.cosign/signature": ""}})
}

func (i Image) referBundle(key Key, statement []byte) {
	bundle := fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{"publicKey":{"hint":"key"}},"dsseEnvelope":%s}`, BundleType, key.Envelope(statement))
	i.Refer(BundleType, Layer{MediaType: BundleType, Data: bundle})
}
