// Package notary checks Notary signatures against a trust store, at the level strict and for any identity.
package notary

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	_ "github.com/notaryproject/notation-core-go/signature/cose" // an envelope format
	_ "github.com/notaryproject/notation-core-go/signature/jws"  // the other one
	"github.com/notaryproject/notation-go"
	"github.com/notaryproject/notation-go/verifier"
	"github.com/notaryproject/notation-go/verifier/trustpolicy"
	"github.com/notaryproject/notation-go/verifier/truststore"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	signatureType = "application/vnd.cncf.notary.signature"
	// maxEnvelopeBytes is far below the limit of a layer, because an envelope is decoded whole before anything is verified.
	maxEnvelopeBytes = 256 << 10
)

// Attestor is safe for concurrent use.
type Attestor struct {
	store       store
	annotations map[string]string
	client      *http.Client
}

// store is a trust store in memory.
type store map[truststore.Type][]*x509.Certificate

func (s store) GetCertificates(_ context.Context, kind truststore.Type, _ string) ([]*x509.Certificate, error) {
	return s[kind], nil
}

// New fails if the attestor is malformed. The client is for the revocation servers that a trusted certificate names.
func New(attestor *policy.Attestor, client *http.Client) (a *Attestor, err error) {
	a = &Attestor{store: store{}, annotations: attestor.Annotations, client: client}
	if a.store[truststore.TypeCA], err = evidence.Certificates(attestor.Notary.Certificates); err != nil {
		return nil, fmt.Errorf("the certificates: %w", err)
	}
	if text := attestor.Notary.TimestampCertificates; text != "" {
		if a.store[truststore.TypeTSA], err = evidence.Certificates(text); err != nil {
			return nil, fmt.Errorf("the timestamp certificates: %w", err)
		}
	}
	return a, nil
}

// Examine looks for the attestor's signature of an image or, given an artifact type, for such referrers that it signed.
func (a *Attestor) Examine(ctx context.Context, from *registry.Repository, image ocispec.Descriptor, artifactType string) evidence.Finding {
	if artifactType == "" {
		return a.findSignature(ctx, from, image)
	}
	return evidence.EachReferrer(ctx, from, image.Digest, true, func(ctx context.Context, referrer evidence.Referrer) evidence.Finding {
		if referrer.ArtifactType != artifactType {
			return evidence.Finding{}
		}
		signature := a.findSignature(ctx, from, referrer.Descriptor)
		reason, err := signature.Conclude(fmt.Sprintf("the referrer %.19s", referrer.Descriptor.Digest), "")
		switch {
		case err != nil:
			return evidence.Undecided(err)
		case reason != "" && !signature.IsComplete():
			return evidence.Unread(errors.New(reason))
		case reason != "":
			return evidence.Refused(errors.New(reason))
		case len(referrer.Layers) != 1:
			return evidence.Unread(fmt.Errorf("a signed referrer has %d layers, and not one", len(referrer.Layers)))
		}
		return evidence.EachLayer(ctx, from, referrer.Layers, true, func(_ context.Context, _ ocispec.Descriptor, data []byte) evidence.Finding {
			if !json.Valid(data) {
				return evidence.Unread(errors.New("the layer of a signed referrer is not JSON"))
			}
			return evidence.Finding{Accepted: true, Statements: []json.RawMessage{data}, Until: signature.Until}
		})
	})
}

func (a *Attestor) findSignature(ctx context.Context, from *registry.Repository, subject ocispec.Descriptor) evidence.Finding {
	return evidence.EachReferrer(ctx, from, subject.Digest, false, func(ctx context.Context, referrer evidence.Referrer) evidence.Finding {
		if referrer.ArtifactType != signatureType {
			return evidence.Finding{}
		}
		if slices.ContainsFunc(referrer.Layers, func(layer ocispec.Descriptor) bool { return layer.Size > maxEnvelopeBytes }) {
			return evidence.Unread(fmt.Errorf("a signature is over the limit of %d bytes", maxEnvelopeBytes))
		}
		return evidence.EachLayer(ctx, from, referrer.Layers, false, func(ctx context.Context, layer ocispec.Descriptor, data []byte) evidence.Finding {
			return a.check(ctx, subject, layer.MediaType, data)
		})
	})
}

func (a *Attestor) check(ctx context.Context, subject ocispec.Descriptor, mediaType string, envelope []byte) evidence.Finding {
	stores := []string{"ca:policy"}
	if a.store[truststore.TypeTSA] != nil {
		stores = append(stores, "tsa:policy")
	}
	document := &trustpolicy.Document{Version: "1.0", TrustPolicies: []trustpolicy.TrustPolicy{{
		Name: "policy", RegistryScopes: []string{"*"}, TrustStores: stores, TrustedIdentities: []string{"*"},
		SignatureVerification: trustpolicy.SignatureVerification{VerificationLevel: trustpolicy.LevelStrict.Name},
	}}}
	revocations := &revocations{client: a.client}
	checker, err := verifier.NewWithOptions(document, a.store, nil, revocations.options())
	if err != nil {
		return evidence.Undecided(err)
	}
	// The reference only picks a trust policy, and there is one.
	outcome, err := checker.Verify(ctx, subject, envelope, notation.VerifierVerifyOptions{
		ArtifactReference: "registry.invalid/image@" + subject.Digest.String(), SignatureMediaType: mediaType, UserMetadata: a.annotations,
	})
	switch {
	case err != nil && revocations.unknown != nil:
		return evidence.Undecided(revocations.unknown)
	case err != nil:
		return evidence.Refused(err)
	}
	signer := outcome.EnvelopeContent.SignerInfo
	finding := evidence.Finding{Accepted: true, Until: signer.SignedAttributes.Expiry}
	for _, certificate := range signer.CertificateChain {
		if certificate.NotAfter.After(time.Now()) {
			finding.ExpireBy(certificate.NotAfter)
		}
	}
	return finding
}
