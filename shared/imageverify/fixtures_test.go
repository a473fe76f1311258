package imageverify

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

const (
	subject = "ci@example.com"
	issuer  = "https://issuer.example.com"
)

// instance is a whole Sigstore. The virtual CA makes no SCTs, so there is a CT log of our own.
type instance struct {
	*ca.VirtualSigstore
	ctKey imagetest.Key
	// authorities and timestampers are in the trusted root beside the virtual ones.
	authorities  []root.CertificateAuthority
	timestampers []root.TimestampingAuthority
}

func newInstance() *instance {
	return &instance{VirtualSigstore: must(ca.NewVirtualSigstore()), ctKey: imagetest.NewKey()}
}

func (s *instance) rekorKey() crypto.PublicKey { return s.RekorLogs()[must(s.RekorLogID())].PublicKey }

func logID(key crypto.PublicKey) []byte {
	sum := sha256.Sum256(must(x509.MarshalPKIXPublicKey(key)))
	return sum[:]
}

func (s *instance) trustedRoot() string {
	logs := func(key crypto.PublicKey) map[string]*root.TransparencyLog {
		return map[string]*root.TransparencyLog{hex.EncodeToString(logID(key)): {
			BaseURL: "https://rekor.localhost", ID: logID(key), PublicKey: key, HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
			ValidityPeriodStart: time.Unix(1, 0),
		}}
	}
	trusted := must(root.NewTrustedRoot(root.TrustedRootMediaType01, append(s.FulcioCertificateAuthorities(), s.authorities...),
		logs(s.ctKey.Private.Public()), append(s.TimestampingAuthorities(), s.timestampers...), logs(s.rekorKey())))
	return string(must(trusted.MarshalJSON()))
}

func (s *instance) timestampChain() string {
	authority := s.TimestampingAuthorities()[0].(*root.SigstoreTimestampingAuthority)
	return certificatePEM(authority.Leaf, authority.Intermediates[0], authority.Root)
}

func certificatePEM(certificates ...*x509.Certificate) string {
	return string(must(cryptoutils.MarshalCertificatesToPEM(certificates)))
}

// holder is a key with its certificate.
type holder struct {
	imagetest.Key
	certificate *x509.Certificate
}

func (s *instance) issue() holder {
	certificate, key, err := s.GenerateLeafCert(subject, issuer)
	return holder{imagetest.Key{Private: must(key, err).(*ecdsa.PrivateKey)}, certificate}
}

func leafTemplate() *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(7), Subject: pkix.Name{CommonName: "signer"}, EmailAddresses: []string{subject},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(2 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
	}
}

// newAuthority makes a CA, which is a root if it has no parent.
func newAuthority(name string, parent *holder) holder {
	template, key := leafTemplate(), imagetest.NewKey()
	template.Subject.CommonName, template.EmailAddresses, template.ExtKeyUsage = name, nil, nil
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	if parent == nil {
		parent = &holder{key, template}
	}
	return parent.certify(key, template)
}

func (h holder) certify(key imagetest.Key, template *x509.Certificate) holder {
	return holder{key, must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, h.certificate, key.Private.Public(), h.Private))))}
}

// certifyWithSCT embeds a log's promise, as RFC 6962 lays it out.
func (h holder) certifyWithSCT(template *x509.Certificate, log imagetest.Key) holder {
	sized := func(data []byte) []byte {
		return append(binary.BigEndian.AppendUint16(nil, uint16(len(data))), data...)
	}
	key := imagetest.NewKey()
	unlogged, now := h.certify(key, template).certificate.RawTBSCertificate, binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixMilli()))
	signature := log.Sign(slices.Concat([]byte{0, 0}, now, []byte{0, 1}, logID(h.Private.Public()), []byte{0}, sized(unlogged), sized(nil)))
	sct := slices.Concat([]byte{0}, logID(log.Private.Public()), now, sized(nil), []byte{4, 3}, sized(signature))
	template.ExtraExtensions = append(template.ExtraExtensions,
		pkix.Extension{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11129, 2, 4, 2}, Value: must(asn1.Marshal(sized(sized(sct))))})
	return h.certify(key, template)
}

// form is a layout with a kind of log entry.
type form string

const (
	tagSignature   form = "hashedrekord"
	tagAttestation form = "dsse"
	oldAttestation form = "intoto"
	bundled        form = "bundle"
)

func forms() []form { return []form{tagSignature, tagAttestation, oldAttestation, bundled} }

// signing says how to sign. All but the holder's key is optional.
type signing struct {
	holder
	chain    []*x509.Certificate
	log      *instance
	loggedAt time.Time
	// logAnother has the log's entry be for another signature by the same key, and forgeTime changes its time afterwards.
	logAnother, forgeTime bool
	// keepReceipt takes the receipt in place of the registry.
	keepReceipt func(payload, receipt string)
	stamp       func([]byte) ([]byte, error)
}

func (s signing) signerPEM() string {
	if s.certificate != nil {
		return certificatePEM(s.certificate)
	}
	return s.PEM
}

// content returns a layer, its signature and the body of its log entry.
func (s signing) content(image imagetest.Image, f form) (data, signature []byte, body string) {
	hash := func(data []byte) string {
		return fmt.Sprintf(`{"algorithm":"sha256","value":"%x"}`, sha256.Sum256(data))
	}
	entry := func(kind form, spec string) string {
		return fmt.Sprintf(`{"apiVersion":"0.0.1","kind":%q,"spec":{%s}}`, kind, spec)
	}
	if f == tagSignature {
		data = image.Payload(nil)
		signature = s.Sign(data)
		return data, signature, entry(f, fmt.Sprintf(`"data":{"hash":%s},"signature":{"content":%q,"publicKey":{"content":%q}}`, hash(data), b64(signature), b64(s.signerPEM())))
	}
	statement := image.Statement(scanType, "1", nil)
	data = s.Envelope(statement)
	var envelope struct{ Signatures []struct{ Sig []byte } }
	must(0, json.Unmarshal(data, &envelope))
	signature = envelope.Signatures[0].Sig
	if f == oldAttestation {
		return data, signature, entry(f, fmt.Sprintf(`"content":{"hash":%s,"payloadHash":%s},"publicKey":%q`, hash(data), hash(statement), b64(s.signerPEM())))
	}
	return data, signature, entry(tagAttestation, fmt.Sprintf(`"envelopeHash":%s,"payloadHash":%s,"signatures":[{"signature":%q,"verifier":%q}]`,
		hash(data), hash(statement), b64(signature), b64(s.signerPEM())))
}

func (s signing) logEntry(body string) (tlog.RekorPayload, []byte) {
	payload := tlog.RekorPayload{Body: b64(body), IntegratedTime: time.Now().Unix(), LogID: must(s.log.RekorLogID())}
	if !s.loggedAt.IsZero() {
		payload.IntegratedTime = s.loggedAt.Unix()
	}
	receipt := must(s.log.RekorSignPayload(payload))
	if s.forgeTime {
		payload.IntegratedTime++
	}
	return payload, receipt
}

func (s signing) attach(image imagetest.Image, f form) {
	data, signature, body := s.content(image, f)
	if s.logAnother {
		_, _, body = s.content(image, f)
	}
	if f == bundled {
		image.Refer(imagetest.BundleType, imagetest.Layer{MediaType: imagetest.BundleType, Data: s.bundle(data, signature, body)})
		return
	}
	layer, suffix, stamped := imagetest.Layer{MediaType: imagetest.EnvelopeType, Data: data, Annotations: map[string]string{}}, ".att", data
	if f == tagSignature {
		layer, suffix, stamped = imagetest.SignatureLayer(data, signature), ".sig", signature
	}
	if s.certificate != nil {
		layer.Annotations["dev.sigstore.cosign/certificate"], layer.Annotations["dev.sigstore.cosign/chain"] = s.signerPEM(), certificatePEM(s.chain...)
	}
	if s.log != nil {
		payload, receipt := s.logEntry(body)
		if s.keepReceipt != nil {
			s.keepReceipt(string(must(json.Marshal(payload))), b64(receipt))
		} else {
			layer.Annotations["dev.sigstore.cosign/bundle"] = fmt.Sprintf(`{"SignedEntryTimestamp":%q,"Payload":%s}`, b64(receipt), must(json.Marshal(payload)))
		}
	}
	if s.stamp != nil {
		layer.Annotations["dev.sigstore.cosign/rfc3161timestamp"] = fmt.Sprintf(`{"SignedRFC3161Timestamp":%q}`, b64(must(s.stamp(stamped))))
	}
	image.Append(image.Tag()+suffix, layer)
}

func (s signing) bundle(envelope, signature []byte, body string) []byte {
	material := `"publicKey":{"hint":"key"}`
	if s.certificate != nil {
		material = fmt.Sprintf(`"certificate":{"rawBytes":%q}`, b64(s.certificate.Raw))
	}
	if s.log != nil {
		payload, receipt := s.logEntry(body)
		proof := must(s.log.GetInclusionProof([]byte(body)))
		material += fmt.Sprintf(`,"tlogEntries":[{"logId":{"keyId":%q},"kindVersion":{"kind":"dsse","version":"0.0.1"},"integratedTime":%d,"canonicalizedBody":%q,`+
			`"inclusionPromise":{"signedEntryTimestamp":%q},"inclusionProof":{"rootHash":%q,"treeSize":1,"checkpoint":{"envelope":%q}}}]`,
			b64(logID(s.log.rekorKey())), payload.IntegratedTime, b64(body), b64(receipt), b64(must(hex.DecodeString(*proof.RootHash))), *proof.Checkpoint)
	}
	if s.stamp != nil {
		material += fmt.Sprintf(`,"timestampVerificationData":{"rfc3161Timestamps":[{"signedTimestamp":%q}]}`, b64(must(s.stamp(signature))))
	}
	return fmt.Appendf(nil, `{"mediaType":%q,"verificationMaterial":{%s},"dsseEnvelope":%s}`, imagetest.BundleType, material, envelope)
}
