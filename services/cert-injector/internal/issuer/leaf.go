package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"net"
	"net/url"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// When a Secret last gained a CA, and a certificate. Rotation waits for each to reach the Pods.
const (
	trustedAnnotation = "plimsoll.io/ca-added-at"
	issuedAnnotation  = "plimsoll.io/issued-at"
)

// Leaf is a certificate to keep in a Secret.
type Leaf struct {
	Secret string
	// Service is whose gRPC identity it is. It is empty for the webhooks' certificate, which the store does not accept.
	Service string
	// Hosts are DNS names and IP addresses. There is at least one.
	Hosts []string
}

// Identity describes a service's gRPC identity.
func Identity(service, secret string) Leaf {
	return Leaf{Secret: secret, Service: service, Hosts: []string{"plimsoll-" + service}}
}

func (l Leaf) uri() *url.URL {
	return &url.URL{Scheme: "spiffe", Host: "plimsoll", Path: "/" + l.Service}
}

func (l Leaf) template(now, expiry time.Time) *x509.Certificate {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("%.64s", l.Hosts[0])},
		NotBefore:             now.Add(-backdate),
		NotAfter:              expiry,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if l.Service != "" {
		template.URIs = []*url.URL{l.uri()}
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, host := range l.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// checkNames lets a certificate have further hosts, so that replicas with old and new flags do not fight over it.
func (l Leaf) checkNames(certificate *x509.Certificate, hosts []string) error {
	if l.Service != "" && (len(certificate.URIs) != 1 || certificate.URIs[0].String() != l.uri().String()) {
		return fmt.Errorf("the certificate needs exactly one URI name, %s", l.uri())
	}
	for _, host := range hosts {
		if certificate.VerifyHostname(host) != nil {
			return fmt.Errorf("the certificate is not valid for %s", host)
		}
	}
	return nil
}

// verify checks a chain for the use that it is put to, and returns when it expires.
func (l Leaf) verify(chain, roots bundle.Bundle, now time.Time) (time.Time, error) {
	usage := x509.ExtKeyUsageClientAuth
	if l.serves() {
		usage = x509.ExtKeyUsageServerAuth
	}
	expiry, err := chain.Verify(roots, usage, now)
	return expiry, invalid(err)
}

func (l Leaf) serves() bool {
	return l.Service == "" || l.Service == "store" || l.Service == "image-verifier"
}

// storedLeaf is a Leaf with its Secret, as that was read.
type storedLeaf struct {
	Leaf

	secret *secret
	roots  bundle.Bundle // its ca.crt
	chain  bundle.Bundle // nil unless it has a key and verifies
}

// examine sets chain, if the certificate has its key and verifies against roots.
func (h *storedLeaf) examine(roots bundle.Bundle, now time.Time) {
	if p, err := parsePair(h.secret.Data[pki.CertFile], h.secret.Data[pki.KeyFile]); err == nil {
		if _, err := h.verify(p.chain, roots, now); err == nil {
			h.chain = p.chain
		}
	}
}

// store gives a leaf's Secret these roots and, if there is a signer, a new certificate.
func (p *pass) store(ctx context.Context, h *storedLeaf, roots bundle.Bundle, signer *authority) error {
	draft, change := h.secret.draft(), "repaired a file"
	// Text is compared, not certificates: a service refuses a file with a damaged block among sound ones.
	draft.Data[pki.CAFile], draft.Data[pki.CertFile] = roots.PEM(), h.chain.PEM()
	switch {
	case signer == nil && maps.EqualFunc(draft.Data, h.secret.Data, bytes.Equal):
		return nil
	case !h.roots.Holds(roots):
		draft.stamp(trustedAnnotation)
		change = "published a CA"
	case !roots.Holds(h.roots):
		change = "dropped a CA"
	}
	if signer != nil {
		var err error
		draft.Data[pki.CertFile], draft.Data[pki.KeyFile], err = p.issue(h.Leaf, signer)
		if err != nil {
			return fmt.Errorf("cannot issue a certificate for the Secret %s: %w", h.Secret, err)
		}
		draft.stamp(issuedAnnotation)
		change = "issued a certificate"
	}
	return p.write(ctx, h.secret, draft, change)
}

func (p *pass) issue(l Leaf, signer *authority) (cert, key []byte, err error) {
	expiry := earlier(p.now.Add(p.config.LeafLifetime), signer.expiry)
	cert, key, err = sign(l.template(p.now, expiry), signer.pair, p.config.Algorithm)
	if err != nil {
		return nil, nil, err
	}
	cert = append(cert, signer.intermediates().PEM()...)
	// A supplied CA may have constraints that rule out these names or usages.
	_, err = l.verify(bundle.Parse(cert), signer.anchors, p.now)
	return cert, key, err
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
