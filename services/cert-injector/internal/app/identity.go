package app

import (
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/issuer"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const storeName = "store"

// ownIdentity is this service's certificate, straight from its Secret. A Pod that mounted it could not start
// before it exists.
type ownIdentity struct{ current atomic.Pointer[tls.Config] }

// observe keeps the last identity that parses. The issuer reports one that does not.
func (o *ownIdentity) observe(leaf issuer.Leaf, cert, key, ca []byte) {
	if leaf.Service != name {
		return
	}
	if identity, err := pki.ParseIdentity(textfile.DecodeJoined(cert), textfile.DecodeJoined(key), textfile.DecodeJoined(ca)); err == nil {
		o.current.Store(identity.ClientConfig(storeName))
	}
}

// clientConfig hands each handshake to the identity of the moment.
func (o *ownIdentity) clientConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ServerName: "plimsoll-" + storeName,
		// The server is verified first, so there is an identity by now.
		GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return o.current.Load().GetClientCertificate(request)
		},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does the check.
		VerifyConnection: func(state tls.ConnectionState) error {
			current := o.current.Load()
			if current == nil {
				return errors.New("cert-injector has no identity yet")
			}
			return current.VerifyConnection(state)
		},
	}
}
