package sigstore

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
)

// The annotations of a layer in the tag layout.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	chainAnnotation       = "dev.sigstore.cosign/chain"
	receiptAnnotation     = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"
)

const (
	maxEnvelopeSignatures = 8
	maxTimestamps         = 8
)

// signed is a signature or an attestation from any layout. None of it is verified.
type signed struct {
	payload []byte
	// isStatement says that the payload came in a DSSE envelope.
	isStatement bool
	// envelope is the layer of an attestation in the tag layout, which older log entries and timestamps are about.
	envelope   []byte
	signatures [][]byte
	// certificates, if any, start with the signer's.
	certificates []*x509.Certificate
	entries      []*protorekor.TransparencyLogEntry
	timestamps   [][]byte
}

// message returns the bytes that the signatures are over.
func (s *signed) message() []byte {
	if s.isStatement {
		return dsse.PAE(bundle.IntotoMediaType, s.payload)
	}
	return s.payload
}

func parseSignatureLayer(annotations map[string]string, payload []byte) (*signed, error) {
	signature, err := base64.StdEncoding.DecodeString(annotations[signatureAnnotation])
	if err != nil || len(signature) == 0 {
		return nil, errors.New("a layer has no signature in base64")
	}
	s := &signed{payload: payload, signatures: [][]byte{signature}}
	s.addAnnotations(annotations)
	return s, nil
}

func parseAttestationLayer(annotations map[string]string, data []byte) (*signed, error) {
	envelope, err := registry.Decode[struct {
		PayloadType string `json:"payloadType"`
		Payload     []byte `json:"payload"`
		Signatures  []struct {
			Sig []byte `json:"sig"`
		} `json:"signatures"`
	}](data)
	if err != nil {
		return nil, fmt.Errorf("a layer is no DSSE envelope: %w", err)
	}
	s := &signed{payload: envelope.Payload, isStatement: true, envelope: data}
	for _, signature := range envelope.Signatures {
		s.signatures = append(s.signatures, signature.Sig)
	}
	s.addAnnotations(annotations)
	return s, s.checkEnvelope(envelope.PayloadType)
}

func (s *signed) checkEnvelope(payloadType string) error {
	if payloadType != bundle.IntotoMediaType {
		return errors.New("an envelope holds no in-toto statement")
	}
	if len(s.signatures) > maxEnvelopeSignatures || len(s.timestamps) > maxTimestamps {
		return fmt.Errorf("an envelope is over the limit of %d signatures or %d timestamps", maxEnvelopeSignatures, maxTimestamps)
	}
	return nil
}

// addAnnotations leaves out what is malformed. The check that needs it, if there is one, then fails.
func (s *signed) addAnnotations(annotations map[string]string) {
	if s.certificates, _ = evidence.Certificates(annotations[certificateAnnotation]); s.certificates != nil {
		chain, _ := evidence.Certificates(annotations[chainAnnotation])
		s.certificates = append(s.certificates, chain...)
	}
	var receipt struct {
		SignedEntryTimestamp []byte
		Payload              loggedEntry
	}
	if json.Unmarshal([]byte(annotations[receiptAnnotation]), &receipt) == nil {
		s.entries = append(s.entries, receipt.Payload.with(receipt.SignedEntryTimestamp))
	}
	var timestamp struct{ SignedRFC3161Timestamp []byte }
	if json.Unmarshal([]byte(annotations[timestampAnnotation]), &timestamp) == nil {
		s.timestamps = append(s.timestamps, timestamp.SignedRFC3161Timestamp)
	}
}

func parseBundle(_ map[string]string, data []byte) (*signed, error) {
	var parsed bundle.Bundle
	err := registry.CheckValues(data)
	if err == nil {
		err = parsed.UnmarshalJSON(data)
	}
	if err != nil {
		return nil, fmt.Errorf("a bundle is malformed: %w", err)
	}
	envelope, material := parsed.GetDsseEnvelope(), parsed.GetVerificationMaterial()
	s := &signed{payload: envelope.GetPayload(), isStatement: true, entries: material.GetTlogEntries()}
	for _, signature := range envelope.GetSignatures() {
		s.signatures = append(s.signatures, signature.GetSig())
	}
	for _, timestamp := range material.GetTimestampVerificationData().GetRfc3161Timestamps() {
		s.timestamps = append(s.timestamps, timestamp.GetSignedTimestamp())
	}
	chain := material.GetX509CertificateChain().GetCertificates()
	if material.GetCertificate() != nil {
		chain = append(chain, material.GetCertificate())
	}
	for _, held := range chain {
		certificate, err := x509.ParseCertificate(held.GetRawBytes())
		if err != nil {
			return nil, fmt.Errorf("a bundle's certificate is malformed: %w", err)
		}
		s.certificates = append(s.certificates, certificate)
	}
	return s, s.checkEnvelope(envelope.GetPayloadType())
}
