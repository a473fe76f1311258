package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const (
	// The outgoing CA stays in the Secret until the leaves have switched, to repair one that is deleted meanwhile.
	previousCert = "previous.crt"
	previousKey  = "previous.key"
	// rotateAnnotation, set to "true" on the CA's Secret, replaces the CA ahead of time.
	rotateAnnotation = "plimsoll.io/rotate"
)

// authority is a CA that can sign now.
type authority struct {
	*pair

	anchors bundle.Bundle // what peers must trust
	expiry  time.Time     // of its path to them
}

// parseAuthority anchors a CA in roots if it chains to them, and else in the end of its own chain.
func parseAuthority(cert, key []byte, roots bundle.Bundle, now time.Time) (*authority, error) {
	p, err := parsePair(cert, key)
	if err != nil {
		return nil, err
	}
	if own := p.chain[0]; !own.IsCA || own.KeyUsage != 0 && own.KeyUsage&x509.KeyUsageCertSign == 0 {
		return nil, errors.New("the first certificate in tls.crt is not a CA")
	}
	a := &authority{pair: p, anchors: bundle.Merge(now, roots)}
	a.expiry, err = p.chain.Verify(a.anchors, x509.ExtKeyUsageAny, now)
	if err != nil {
		a.anchors = p.chain[len(p.chain)-1:]
		a.expiry, err = p.chain.Verify(a.anchors, x509.ExtKeyUsageAny, now)
	}
	if err != nil {
		return nil, invalid(err)
	}
	return a, nil
}

// intermediates is what a leaf presents after itself.
func (a *authority) intermediates() bundle.Bundle {
	return slices.DeleteFunc(slices.Clone(a.chain), func(c *x509.Certificate) bool {
		return bytes.Equal(c.RawIssuer, c.RawSubject) && c.CheckSignatureFrom(c) == nil
	})
}

// issued reports whether a chain is as this CA would issue it.
func (a *authority) issued(chain bundle.Bundle) bool {
	return bytes.Equal(chain[0].RawIssuer, a.chain[0].RawSubject) && chain[0].CheckSignatureFrom(a.chain[0]) == nil &&
		chain[1:].Equal(a.intermediates()) && !chain[0].NotAfter.After(a.expiry)
}

// ownAuthority returns the CA of a Secret that is ours, and first replaces one that is missing, broken or due.
func (p *pass) ownAuthority(ctx context.Context, s *secret) (current, previous *authority, err error) {
	current, _ = parseAuthority(s.Data[pki.CertFile], s.Data[pki.KeyFile], nil, p.now)
	previous, _ = parseAuthority(s.Data[previousCert], s.Data[previousKey], nil, p.now)
	if current != nil {
		due := current.expiry.Add(-p.config.RenewBefore)
		// A rotation that is under way ends before the next begins.
		if previous != nil || p.now.Before(due) && s.Annotations[rotateAnnotation] != "true" {
			p.wakeAt(due)
			return current, previous, nil
		}
	}

	draft := s.draft()
	delete(draft.Annotations, rotateAnnotation)
	if current != nil {
		previous = current
		draft.Data[previousCert], draft.Data[previousKey] = s.Data[pki.CertFile], s.Data[pki.KeyFile]
	} else if previous == nil {
		delete(draft.Data, previousCert)
		delete(draft.Data, previousKey)
	}
	draft.Data[pki.CertFile], draft.Data[pki.KeyFile], err = sign(p.authorityTemplate(), nil, p.config.Algorithm)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a CA: %w", err)
	}
	if err := p.write(ctx, s, draft, "made a CA"); err != nil {
		return nil, nil, err
	}
	current, err = parseAuthority(s.Data[pki.CertFile], s.Data[pki.KeyFile], nil, p.now)
	return current, previous, err
}

func (p *pass) authorityTemplate() *x509.Certificate {
	return &x509.Certificate{
		// The time tells two CAs apart, for people and for verifiers that go by name.
		Subject:               pkix.Name{CommonName: "Plimsoll CA " + p.now.UTC().Format(time.RFC3339Nano)},
		NotBefore:             p.now.Add(-backdate),
		NotAfter:              p.now.Add(p.config.CALifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
}

// retire destroys the key of the outgoing CA.
func (p *pass) retire(ctx context.Context, s *secret) error {
	if s.supplied(p.now) || len(s.Data[previousCert])+len(s.Data[previousKey]) == 0 {
		return nil
	}
	draft := s.draft()
	delete(draft.Data, previousCert)
	delete(draft.Data, previousKey)
	return p.write(ctx, s, draft, "destroyed the key of the previous CA")
}

// invalid leaves the current time out of a verification error, so that a lasting problem has one message.
func invalid(err error) error {
	if cause, ok := errors.AsType[x509.CertificateInvalidError](err); ok && cause.Reason == x509.Expired {
		return fmt.Errorf("the certificate %q is valid only from %s to %s", cause.Cert.Subject.CommonName,
			cause.Cert.NotBefore.Format(time.RFC3339), cause.Cert.NotAfter.Format(time.RFC3339))
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("tls.crt does not chain to a valid certificate of its CA")
	}
	return err
}
