package issuer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// kyvernoRoot is where Kyverno's manual has users put a CA that comes without its key.
const kyvernoRoot = "rootCA.crt"

func (p *pass) suppliedAuthority(s *secret) (*authority, error) {
	a, err := parseAuthority(s.Data[pki.CertFile], s.Data[pki.KeyFile], s.certificates(pki.CAFile), p.now)
	if err != nil {
		p.awaitValidity(s)
		return nil, fmt.Errorf("this supplied CA cannot issue the certificates that are not supplied: %w", err)
	}
	p.wakeAfter(a.expiry)
	p.problem(s.Name, p.checkExpiry(a.chain, a.expiry))
	return a, nil
}

// checkSupplied returns what is wrong with a leaf that is not ours to mend. Peers is what the identities that are
// issued here trust, and is empty if there is none.
func (p *pass) checkSupplied(h *storedLeaf, caSecret *secret, peers bundle.Bundle) error {
	p.awaitValidity(h.secret)
	own, err := parsePair(h.secret.Data[pki.CertFile], h.secret.Data[pki.KeyFile])
	if err != nil {
		return err
	}
	for _, key := range []string{pki.CertFile, pki.CAFile} {
		if h.secret.damaged(key) {
			return fmt.Errorf("%s has a PEM block that is cut off or damaged, so no service will load it", key)
		}
	}
	var hosts []string
	if h.serves() {
		hosts = h.Hosts[:1]
	}
	if err := h.checkNames(own.chain[0], hosts); err != nil {
		return err
	}
	roots := h.roots
	switch {
	case len(roots) > 0:
	case h.Service != "":
		return errors.New("ca.crt holds no PEM certificate")
	case caSecret.supplied(p.now):
		roots = slices.Concat(caSecret.certificates(pki.CAFile), caSecret.certificates(pki.CertFile), caSecret.certificates(kyvernoRoot))
	default:
		roots = own.chain[len(own.chain)-1:] // Admission is given the real one by --webhook-ca-file.
	}
	expiry, err := h.verify(own.chain, roots, p.now)
	if err != nil {
		return err
	}
	p.wakeAfter(expiry)
	if h.Service != "" && len(peers) > 0 {
		if _, err := h.verify(own.chain, peers, p.now); err != nil {
			return fmt.Errorf("the other services do not trust it: supply every identity, or their common CA as the Secret %s", caSecret.Name)
		}
	}
	return p.checkExpiry(own.chain, expiry)
}

// checkExpiry gives the owner of a short-lived certificate five sixths of its life. cert-manager renews after four.
func (p *pass) checkExpiry(chain bundle.Bundle, expiry time.Time) error {
	if p.reached(expiry.Add(-min(p.config.RenewBefore, expiry.Sub(chain[0].NotBefore)/6))) {
		return fmt.Errorf("it expires at %s, and is not Plimsoll's to renew", expiry.Format(time.RFC3339))
	}
	return nil
}

// awaitValidity asks for a pass whenever time alone can change the verdict on a Secret.
func (p *pass) awaitValidity(s *secret) {
	for _, certificate := range s.certificates(pki.CertFile) {
		p.wakeAt(certificate.NotBefore)
		p.wakeAfter(certificate.NotAfter)
	}
}
