package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Recipients is the public keys, all of one format, that a message is for. The zero value has none.
type Recipients struct {
	pgp    openpgp.EntityList
	age    []age.Recipient
	signer *openpgp.Entity
}

// Add reads OpenPGP public keys, or age recipients one to a line.
func (r *Recipients) Add(data []byte) error {
	if len(data) > MaxKeyBytes {
		return errKeySize
	}
	var err error
	if kind, data := identify(data); kind == pgpFormat {
		err = r.addPGP(data)
	} else {
		err = r.addAge(data)
	}
	switch {
	case err != nil:
		return err
	case len(r.pgp) > 0 && len(r.age) > 0:
		return errors.New("one message cannot be for both OpenPGP and age keys")
	case len(r.pgp) > maxRecipients:
		return fmt.Errorf("there are more than %d recipients", maxRecipients)
	}
	return nil
}

func (r *Recipients) addPGP(data []byte) error {
	ring, err := readKeyRing(data)
	for _, entity := range ring {
		if _, ok := entity.EncryptionKey(time.Now()); !ok {
			return fmt.Errorf("the key %s has expired, is revoked or cannot encrypt", entity.PrimaryKey.KeyIdString())
		}
	}
	r.pgp = append(r.pgp, ring...)
	return err
}

func (r *Recipients) addAge(text []byte) error {
	recipients, err := age.ParseRecipients(bytes.NewReader(text))
	switch {
	case bytes.Contains(text, []byte(agePrivate)):
		return fmt.Errorf("%w; `age-keygen -y` prints its public key", errPrivate)
	case err != nil && bytes.Contains(text, []byte(agePublic)):
		return errors.New("an age public key is damaged, or a line beside it is neither a key nor a # comment")
	case err != nil:
		return errors.New("it is neither an OpenPGP nor an age public key")
	}
	r.age = append(r.age, recipients...)
	return nil
}

// SignWith has messages signed by an OpenPGP private key. Its arguments are those of [Unlock].
func (r *Recipients) SignWith(data, passphrase []byte, maxMemory int64) error {
	kind, data := identify(data)
	if kind != pgpFormat || len(r.age) > 0 {
		return errors.New("only OpenPGP keys and messages have signatures")
	}
	ring, err := unlockPGP(data, passphrase, maxMemory, signs)
	if err != nil {
		return err
	}
	if _, ok := ring[0].SigningKey(time.Now()); !ok || len(ring) > 1 {
		return errors.New("expected one key that can sign, and has not expired or been revoked")
	}
	r.signer = ring[0]
	return nil
}

// Encrypt returns a binary message.
func (r *Recipients) Encrypt(plaintext []byte) ([]byte, error) {
	var message bytes.Buffer
	var body io.WriteCloser
	var err error
	if len(r.age) > 0 {
		body, err = age.Encrypt(&message, r.age...)
	} else {
		config := &packet.Config{DefaultCipher: packet.CipherAES256, DefaultCompressionAlgo: packet.CompressionZLIB}
		body, err = openpgp.Encrypt(&message, r.pgp, r.signer, &openpgp.FileHints{IsBinary: true}, config)
	}
	if err != nil {
		return nil, errors.New("the keys cannot be used together: they share no algorithm, or only some are post-quantum")
	}
	if _, err := body.Write(plaintext); err != nil || body.Close() != nil {
		return nil, errors.New("the message cannot be encrypted or signed with these keys")
	}
	return message.Bytes(), nil
}
