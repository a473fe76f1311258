package sigstore

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// maxRSABits bounds the work for a certificate that anyone can have made. It grows with the square of the size, and cannot be interrupted.
const maxRSABits = 16384

// verified is a signature that a key is known to have made.
type verified struct {
	*signed
	signature []byte
	hash      crypto.Hash
	key       crypto.PublicKey
	// certificate is the key's, if there is one.
	certificate *x509.Certificate
}

// checkSigner returns when its answer expires, if it does.
func (a *Attestor) checkSigner(ctx context.Context, found *signed) (until time.Time, err error) {
	if slices.ContainsFunc(found.certificates, hasHugeKey) {
		return until, fmt.Errorf("a certificate's RSA key is over the limit of %d bits", maxRSABits)
	}
	v := &verified{signed: found, key: a.key}
	if len(found.certificates) > 0 && (a.key == nil || sameKey(a.key, found.certificates[0].PublicKey)) {
		v.certificate, v.key = found.certificates[0], found.certificates[0].PublicKey
	}
	if v.key == nil {
		return until, errors.New("a signature has no certificate")
	}
	if a.identities != nil {
		if err := a.identities.check(v.certificate); err != nil {
			return until, err
		}
	}
	if !v.findSignature(a.hashes) {
		return until, errors.New("invalid signature")
	}
	times, err := a.checkLog(ctx, v)
	if err != nil {
		return until, err
	}
	if a.timestampers != nil {
		stamped, err := v.checkTimestamps(a.timestampers)
		if err != nil {
			return until, err
		}
		times = append(times, stamped)
	}
	switch {
	case a.certificate != nil:
		return a.checkCertificate(ctx, v, a.certificate, times)
	case a.key == nil:
		return a.checkCertificate(ctx, v, v.certificate, times)
	}
	return until, nil
}

func hasHugeKey(certificate *x509.Certificate) bool {
	key, isRSA := certificate.PublicKey.(*rsa.PublicKey)
	return isRSA && key.N.BitLen() > maxRSABits
}

func sameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// findSignature looks for one that the key made, in any of the schemes that such a key has.
func (v *verified) findSignature(hashes []crypto.Hash) bool {
	message := v.message()
	schemes := [][]signature.LoadOption{nil}
	switch v.key.(type) {
	case *rsa.PublicKey:
		schemes = append(schemes, []signature.LoadOption{options.WithRSAPSS(&rsa.PSSOptions{})})
	case ed25519.PublicKey:
		schemes, hashes = append(schemes, []signature.LoadOption{options.WithED25519ph()}), []crypto.Hash{crypto.SHA512}
	}
	for _, scheme := range schemes {
		verifier, err := signature.LoadVerifierWithOpts(v.key, scheme...)
		if err != nil {
			return false
		}
		for _, hash := range hashes {
			for _, candidate := range v.signatures {
				if verifier.VerifySignature(bytes.NewReader(candidate), bytes.NewReader(message), options.WithCryptoSignerOpts(hash)) == nil {
					v.signature, v.hash = candidate, hash
					return true
				}
			}
		}
	}
	return false
}
