// Package bundle treats PEM certificates as ordered sets. No function modifies its arguments.
package bundle

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"
)

const blockType = "CERTIFICATE"

// Bundle is a list of certificates.
type Bundle []*x509.Certificate

// Parse returns the certificates that the API server would find in data. Keys, text and damaged blocks are left out.
func Parse(data []byte) Bundle {
	var b Bundle
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != blockType || len(block.Headers) > 0 {
			continue
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			b = append(b, certificate)
		}
	}
	return b
}

// PEM encodes the certificates as bare blocks.
func (b Bundle) PEM() []byte {
	var data []byte
	for _, certificate := range b {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: certificate.Raw})...)
	}
	return data
}

// Merge joins bundles in order, without duplicates and without what has expired at now.
func Merge(now time.Time, bundles ...Bundle) Bundle {
	var merged Bundle
	seen := map[string]bool{}
	for _, certificate := range slices.Concat(bundles...) {
		if !now.After(certificate.NotAfter) && !seen[string(certificate.Raw)] {
			seen[string(certificate.Raw)] = true
			merged = append(merged, certificate)
		}
	}
	return merged
}

// Without returns the certificates that other lacks.
func (b Bundle) Without(other Bundle) Bundle {
	return slices.DeleteFunc(slices.Clone(b), func(c *x509.Certificate) bool { return slices.ContainsFunc(other, c.Equal) })
}

// Holds reports whether b has every certificate of other.
func (b Bundle) Holds(other Bundle) bool { return len(other.Without(b)) == 0 }

// Equal reports whether both have the same certificates in the same order.
func (b Bundle) Equal(other Bundle) bool {
	return slices.EqualFunc(b, other, (*x509.Certificate).Equal)
}

// Expiry returns when the first certificate expires, or the zero time if there is none.
func (b Bundle) Expiry() (first time.Time) {
	for _, certificate := range b {
		if first.IsZero() || certificate.NotAfter.Before(first) {
			first = certificate.NotAfter
		}
	}
	return first
}

// Pool is never nil, which would stand for the system's roots.
func (b Bundle) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range b {
		pool.AddCert(certificate)
	}
	return pool
}

// Verify checks b, a leaf and its intermediates, against roots for one usage. It returns when the longest-lived
// path expires.
func (b Bundle) Verify(roots Bundle, usage x509.ExtKeyUsage, now time.Time) (expiry time.Time, err error) {
	paths, err := b[0].Verify(x509.VerifyOptions{
		Roots: roots.Pool(), Intermediates: b[1:].Pool(), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now,
	})
	for _, path := range paths {
		if end := Bundle(path).Expiry(); end.After(expiry) {
			expiry = end
		}
	}
	return expiry, err
}
