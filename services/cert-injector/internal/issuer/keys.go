package issuer

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const (
	rsaBits = 2048
	// backdate allows for nodes whose clocks lag.
	backdate = time.Hour
	// mark is the organizational unit of every certificate that is issued here.
	mark = "plimsoll-cert-injector"
)

// Algorithm is a kind of key. It is a flag value.
type Algorithm string

// The algorithms.
const (
	ECDSA   Algorithm = "ECDSA"
	RSA     Algorithm = "RSA"
	Ed25519 Algorithm = "Ed25519"
)

// MarshalText returns the name.
func (a Algorithm) MarshalText() ([]byte, error) { return []byte(a), nil }

// UnmarshalText accepts a name in any case.
func (a *Algorithm) UnmarshalText(text []byte) error {
	for _, known := range []Algorithm{ECDSA, RSA, Ed25519} {
		if strings.EqualFold(string(text), string(known)) {
			*a = known
			return nil
		}
	}
	return errors.New("it must be ECDSA, RSA or Ed25519")
}

func (a Algorithm) generate() (crypto.Signer, error) {
	switch a {
	case RSA:
		return rsa.GenerateKey(rand.Reader, rsaBits)
	case Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	default:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
}

// pair is a certificate, its intermediates and its key.
type pair struct {
	chain bundle.Bundle
	key   crypto.Signer
}

func parsePair(cert, key []byte) (*pair, error) {
	chain := bundle.Parse(textfile.DecodeJoined(cert))
	if len(chain) == 0 {
		return nil, errors.New("tls.crt holds no PEM certificate")
	}
	parsed, err := tls.X509KeyPair(chain.PEM(), textfile.DecodeJoined(key))
	if err != nil {
		return nil, fmt.Errorf("tls.key is unusable: %w", err)
	}
	signer, ok := parsed.PrivateKey.(crypto.Signer)
	if !ok {
		return nil, errors.New("tls.key cannot sign")
	}
	return &pair{chain, signer}, nil
}

// sign makes a key and its certificate, which is self-signed if there is no parent. It returns both as PEM.
func sign(template *x509.Certificate, parent *pair, algorithm Algorithm) (cert, key []byte, err error) {
	private, err := algorithm.generate()
	if err != nil {
		return nil, nil, err
	}
	template.Subject.OrganizationalUnit = []string{mark}
	if parent == nil {
		parent = &pair{bundle.Bundle{template}, private}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent.chain[0], private.Public(), parent.key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
