package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"time"
)

const certificateBlock = "CERTIFICATE"

// KeyPair is a certificate and its key, kept current with their files.
type KeyPair struct{ files *reloader[tls.Certificate] }

// LoadKeyPair reads a PEM certificate chain and key, which must be usable now.
func LoadKeyPair(certFile, keyFile string, log *slog.Logger) (*KeyPair, error) {
	files, err := newReloader(log, parseKeyPair, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &KeyPair{files}, nil
}

func parseKeyPair(contents [][]byte) (*tls.Certificate, error) {
	// The standard library accepts a chain that is cut off after the leaf.
	chain, err := parseCertificates(contents[0])
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, err
	}
	pair.Leaf = chain[0]
	return &pair, nil
}

// GetCertificate fits [tls.Config.GetCertificate].
func (p *KeyPair) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return p.files.get(), nil
}

// NotAfter returns when the current certificate expires.
func (p *KeyPair) NotAfter() time.Time { return p.files.get().Leaf.NotAfter }

// Bundle is a set of trusted certificates, kept current with its file.
type Bundle struct{ file *reloader[bundle] }

type bundle struct {
	pool *x509.CertPool
	pem  []byte
}

// LoadBundle reads a PEM file that holds at least one certificate.
func LoadBundle(file string, log *slog.Logger) (*Bundle, error) {
	r, err := newReloader(log, parseBundle, file)
	if err != nil {
		return nil, err
	}
	return &Bundle{r}, nil
}

func parseBundle(contents [][]byte) (*bundle, error) {
	certificates, err := parseCertificates(contents[0])
	if err != nil {
		return nil, err
	}
	b := &bundle{pool: x509.NewCertPool()}
	for _, certificate := range certificates {
		b.pool.AddCert(certificate)
		b.pem = append(b.pem, encodeCertificate(certificate.Raw)...)
	}
	return b, nil
}

// Pool returns the current certificates. The caller must not modify it.
func (b *Bundle) Pool() *x509.CertPool { return b.file.get().pool }

// PEM returns the current certificates and nothing else, so it is safe to publish even if the file holds a key.
// The caller must not modify it.
func (b *Bundle) PEM() []byte { return b.file.get().pem }

func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	blocks := bytes.Count(data, []byte("-----BEGIN"))
	var certificates []*x509.Certificate
	for range blocks {
		var block *pem.Block
		block, data = pem.Decode(data)
		if block == nil {
			return nil, errors.New("a PEM block is cut off or damaged")
		}
		if block.Type != certificateBlock {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("no PEM certificate found")
	}
	return certificates, nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der})
}
