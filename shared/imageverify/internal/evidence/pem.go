package evidence

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

// blocks reads PEM as people paste it: indented, with a byte-order mark, or with text around it. A damaged block is an error.
func blocks(text string) (found []*pem.Block, err error) {
	var data []byte
	for line := range bytes.Lines(textfile.DecodeJoined([]byte(text))) {
		data = append(append(data, bytes.TrimSpace(line)...), '\n')
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		found = append(found, block)
	}
	if len(found) == 0 || len(found) != bytes.Count(data, []byte("-----BEGIN")) {
		return nil, errors.New("it is not valid PEM")
	}
	return found, nil
}

// Certificates reads at least one.
func Certificates(text string) (certificates []*x509.Certificate, err error) {
	found, err := blocks(text)
	for _, block := range found {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("it holds a %.40s, and not a CERTIFICATE", block.Type)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	return certificates, err
}

// PublicKeys reads at least one.
func PublicKeys(text string) (keys []crypto.PublicKey, err error) {
	found, err := blocks(text)
	for _, block := range found {
		var key crypto.PublicKey
		switch block.Type {
		case "PUBLIC KEY":
			key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		default:
			err = fmt.Errorf("it holds a %.40s, and not a PUBLIC KEY", block.Type)
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, err
}
