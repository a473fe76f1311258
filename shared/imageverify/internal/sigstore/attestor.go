// Package sigstore finds cosign's signatures and attestations in each of their layouts, and checks them against one attestor.
//
// Every layout is first turned into one form, signed, so that all get the same checks. These are the steps of sigstore-go's
// verifier, called one by one: it cannot take the tag layout's older log entries or a certificate without an identity, and it
// needs the trusted root before anything else. Here the root is asked for only once a signature has got far enough to need it.
package sigstore

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Config is an attestor with what it refers to.
type Config struct {
	*policy.Attestor
	// KeyPEM is the key of a KeyAttestor, wherever it came from.
	KeyPEM      string
	TrustedRoot func(context.Context) (root.TrustedMaterial, error)
	// Client returns the client for the host of the attestor's Rekor.
	Client func(host string) *http.Client
}

// Attestor is safe for concurrent use.
type Attestor struct {
	config Config
	hashes []crypto.Hash

	// key is nil if the signer is whoever a signature's own certificate names.
	key crypto.PublicKey
	// certificate is the policy's own, if it must chain.
	certificate *x509.Certificate
	identities  *identities

	// Each of these replaces a part of the trusted root.
	anchors           *x509.CertPool
	rekorLogs, ctLogs map[string]*root.TransparencyLog
	timestampers      []root.TimestampingAuthority
}

// New fails if the attestor is malformed, or would accept anyone.
func New(config Config) (a *Attestor, err error) {
	a = &Attestor{config: config}
	if a.hashes, err = hashesOf(config.Attestor); err != nil {
		return nil, err
	}
	switch {
	case config.Key != nil:
		err = a.setKey(config.KeyPEM)
	case config.Certificate != nil:
		err = a.setCertificate(config.Certificate)
	default:
		err = a.setKeyless(config.Keyless)
	}
	if err != nil {
		return nil, err
	}
	trust := &config.Trust
	if a.rekorLogs, err = logsOf(trust.RekorKey, trust.RekorURL); err != nil {
		return nil, fmt.Errorf("the Rekor key: %w", err)
	}
	if a.ctLogs, err = logsOf(trust.CTLogKey, ""); err != nil {
		return nil, fmt.Errorf("the CT log key: %w", err)
	}
	if a.timestampers, err = timestampersOf(trust.TimestampChain); err != nil {
		return nil, fmt.Errorf("the timestamp chain: %w", err)
	}
	if trust.TrustedRoot != "" {
		if _, err := config.TrustedRoot(context.Background()); err != nil {
			return nil, fmt.Errorf("the trusted root: %w", err)
		}
	}
	return a, nil
}

// hashesOf allows each SHA-2 for a key service or a certificate, whose keys settle the hash themselves, unless the policy
// names one other than the default.
func hashesOf(attestor *policy.Attestor) ([]crypto.Hash, error) {
	switch attestor.Algorithm {
	case "", "sha256":
		ownKey := attestor.Key != nil && attestor.Key.KMS == "" || attestor.Certificate != nil && attestor.Certificate.Certificate != ""
		if ownKey {
			return []crypto.Hash{crypto.SHA256}, nil
		}
		return []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512}, nil
	case "sha224":
		return []crypto.Hash{crypto.SHA224}, nil
	case "sha384":
		return []crypto.Hash{crypto.SHA384}, nil
	case "sha512":
		return []crypto.Hash{crypto.SHA512}, nil
	}
	return nil, fmt.Errorf("the algorithm %.20q is none of sha224, sha256, sha384 and sha512", attestor.Algorithm)
}

func (a *Attestor) setKey(text string) error {
	keys, err := evidence.PublicKeys(text)
	if err != nil {
		return fmt.Errorf("the key: %w", err)
	}
	if len(keys) > 1 {
		return fmt.Errorf("the key: it holds %d keys, and not one", len(keys))
	}
	a.key = keys[0]
	return nil
}

func (a *Attestor) setCertificate(attestor *policy.CertificateAttestor) error {
	if attestor.Certificate == "" && attestor.Chain == "" {
		return errors.New("it has neither a certificate nor a chain")
	}
	if err := a.setAnchors(attestor.Chain); err != nil {
		return fmt.Errorf("the certificate chain: %w", err)
	}
	if attestor.Certificate == "" {
		return nil
	}
	certificates, err := evidence.Certificates(attestor.Certificate)
	if err != nil {
		return fmt.Errorf("the certificate: %w", err)
	}
	a.key = certificates[0].PublicKey
	if a.anchors != nil {
		a.certificate = certificates[0]
	}
	return nil
}

func (a *Attestor) setKeyless(attestor *policy.KeylessAttestor) (err error) {
	if a.identities, err = compileIdentities(attestor); err != nil {
		return err
	}
	if err := a.setAnchors(attestor.Roots); err != nil {
		return fmt.Errorf("the roots: %w", err)
	}
	return nil
}

func (a *Attestor) setAnchors(text string) error {
	if text == "" {
		return nil
	}
	certificates, err := evidence.Certificates(text)
	a.anchors = poolOf(certificates)
	return err
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// undecidedError is a failure to find out. Any other error of a check refuses the signature.
type undecidedError struct{ error }

func (e undecidedError) Unwrap() error { return e.error }

func (a *Attestor) trustedRoot(ctx context.Context) (root.TrustedMaterial, error) {
	material, err := a.config.TrustedRoot(ctx)
	if err != nil {
		return nil, undecidedError{err}
	}
	return material, nil
}
