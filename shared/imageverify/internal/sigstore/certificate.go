package sigstore

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
)

// checkCertificate needs it to chain at each time that vouches for the signature. Without one it must be valid now, and the
// answer expires with it.
func (a *Attestor) checkCertificate(ctx context.Context, v *verified, certificate *x509.Certificate, times []time.Time) (until time.Time, err error) {
	if now := time.Now(); len(times) == 0 && now.Before(certificate.NotAfter) {
		times, until = []time.Time{now}, certificate.NotAfter
	}
	if len(times) == 0 {
		stamped, err := a.timeFromTrustedRoot(ctx, v)
		if err != nil {
			return until, fmt.Errorf("the certificate expired at %s, and no log entry or timestamp shows that it signed before: %w",
				certificate.NotAfter.Format(time.RFC3339), err)
		}
		times = []time.Time{stamped}
	}
	// Go does not understand Fulcio's otherName, and so refuses it as an unknown critical extension.
	leaf := *certificate
	leaf.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(leaf.UnhandledCriticalExtensions), cryptoutils.SANOID.Equal)
	var chains [][]*x509.Certificate
	for _, at := range times {
		if chains, err = a.chain(ctx, &leaf, v.certificates, at); err != nil {
			return until, err
		}
	}
	return until, a.checkSCT(ctx, chains)
}

func (a *Attestor) timeFromTrustedRoot(ctx context.Context, v *verified) (time.Time, error) {
	if len(v.timestamps) == 0 {
		return time.Time{}, errNoTimestamp
	}
	material, err := a.trustedRoot(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return v.checkTimestamps(material.TimestampingAuthorities())
}

func (a *Attestor) chain(ctx context.Context, leaf *x509.Certificate, offered []*x509.Certificate, at time.Time) (chains [][]*x509.Certificate, err error) {
	if a.anchors != nil {
		chains, err = leaf.Verify(x509.VerifyOptions{
			Roots: a.anchors, Intermediates: poolOf(offered), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		})
		if err != nil {
			return nil, fmt.Errorf("the certificate is not trusted: %w", err)
		}
		return chains, nil
	}
	material, err := a.trustedRoot(ctx)
	if err != nil {
		return nil, err
	}
	if chains, err = verify.VerifyLeafCertificate(at, leaf, material); err != nil {
		return nil, fmt.Errorf("the certificate is not trusted: no authority of the trusted root vouches for it at %s", at.UTC().Format(time.RFC3339))
	}
	return chains, nil
}

func (a *Attestor) checkSCT(ctx context.Context, chains [][]*x509.Certificate) (err error) {
	if a.config.Trust.IgnoreSCT {
		return nil
	}
	if _, found := extensionOf(chains[0][0], "1.3.6.1.4.1.11129.2.4.2"); !found {
		return errors.New("the certificate has no SCT, which is required unless the policy ignores SCTs")
	}
	var material root.TrustedMaterial = &logs{ct: a.ctLogs}
	if a.ctLogs == nil {
		if material, err = a.trustedRoot(ctx); err != nil {
			return err
		}
	}
	if err := verify.VerifySignedCertificateTimestamp(chains, 1, material); err != nil {
		return fmt.Errorf("the certificate has no SCT of a trusted log: %w", err)
	}
	return nil
}

var errNoTimestamp = errors.New("the signature has no RFC 3161 timestamp")

// checkTimestamps returns the time of one that an authority made.
func (v *verified) checkTimestamps(authorities []root.TimestampingAuthority) (time.Time, error) {
	if len(v.timestamps) == 0 {
		return time.Time{}, errNoTimestamp
	}
	stampedBytes := [][]byte{v.signature}
	if v.envelope != nil {
		stampedBytes = [][]byte{v.envelope, v.signature}
	}
	cause := errors.New("there is no authority")
	for _, timestamp := range v.timestamps {
		for _, authority := range authorities {
			for _, stamped := range stampedBytes {
				result, err := authority.Verify(timestamp, stamped)
				if err == nil {
					return result.Time, nil
				}
				cause = err
			}
		}
	}
	return time.Time{}, fmt.Errorf("the signature's timestamp is not trusted: %w", cause)
}

// timestampersOf reads a chain in any order. It may leave out the authority's own certificate, if timestamps carry that.
func timestampersOf(text string) (authorities []root.TimestampingAuthority, err error) {
	if text == "" {
		return nil, nil
	}
	certificates, err := evidence.Certificates(text)
	if err != nil {
		return nil, err
	}
	var roots, intermediates, leaves []*x509.Certificate
	for _, certificate := range certificates {
		switch {
		case bytes.Equal(certificate.RawSubject, certificate.RawIssuer) && certificate.IsCA:
			roots = append(roots, certificate)
		case certificate.IsCA:
			intermediates = append(intermediates, certificate)
		default:
			leaves = append(leaves, certificate)
		}
	}
	if len(roots) == 0 {
		return nil, errors.New("it has no root certificate")
	}
	if len(leaves) == 0 {
		leaves = []*x509.Certificate{nil}
	}
	for _, top := range roots {
		for _, leaf := range leaves {
			authorities = append(authorities, &root.SigstoreTimestampingAuthority{Root: top, Intermediates: intermediates, Leaf: leaf})
		}
	}
	return authorities, nil
}
