package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const (
	ageMagic     = "age-encryption.org/"
	ageArmor     = armor.Header
	agePrivate   = "AGE-SECRET-KEY-"
	agePublic    = "age1"
	scryptStanza = "scrypt"
	// Each identity is tried on each of a message's recipients.
	maxIdentities = 32
)

func ageIdentities(text []byte) ([]age.Identity, error) {
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	switch {
	case len(identities) > maxIdentities:
		return nil, fmt.Errorf("there are more than %d age keys", maxIdentities)
	case err == nil:
		return identities, nil
	case bytes.Contains(text, []byte(agePrivate)):
		return nil, errors.New("an age key is damaged, or a line beside it is neither a key nor a # comment")
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte(agePublic)):
		return nil, errPublic
	}
	return nil, errors.New("it is neither an OpenPGP nor an age private key")
}

// unlockAge reads a file of identities that `age --passphrase` has encrypted.
func unlockAge(data, passphrase []byte, maxMemory int64) ([]age.Identity, error) {
	scrypt, err := age.NewScryptIdentity(string(passphrase))
	if err != nil { // It is empty.
		return nil, ErrNoPassphrase
	}
	// scrypt takes 1 KiB times two to the power of its work factor.
	identity := &boundedScrypt{scrypt: scrypt, maxFactor: bits.Len64(uint64(maxMemory>>10)) - 1}
	text, err := decryptAge(data, MaxKeyBytes, identity)
	switch {
	case identity.err != nil:
		return nil, identity.err
	case errors.Is(err, errSymmetric):
		return nil, ErrPassphrase
	case err != nil:
		return nil, errors.New("it is a damaged age key, or an age message")
	}
	return ageIdentities(trimLines(text))
}

// boundedScrypt refuses a costly work factor with ErrCostly. age has a limit too, but no error type for it.
type boundedScrypt struct {
	scrypt    *age.ScryptIdentity
	maxFactor int
	err       error
}

func (b *boundedScrypt) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, stanza := range stanzas {
		if stanza.Type != scryptStanza || len(stanza.Args) != 2 {
			continue
		}
		if factor, _ := strconv.Atoi(stanza.Args[1]); factor > b.maxFactor {
			b.err = fmt.Errorf("%w: scrypt would take %d MiB", ErrCostly, int64(1)<<min(factor, 62)>>10)
			return nil, b.err
		}
	}
	return b.scrypt.Unwrap(stanzas)
}

func decryptAge(message []byte, limit int, identities ...age.Identity) ([]byte, error) {
	var source io.Reader = bytes.NewReader(message)
	if !bytes.HasPrefix(message, []byte(ageMagic)) {
		source = armor.NewReader(bytes.NewReader(message))
	}
	body, err := age.Decrypt(source, identities...)
	if mismatch, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		if slices.Contains(mismatch.StanzaTypes, scryptStanza) {
			return nil, errSymmetric
		}
		return nil, errOtherKey
	}
	if err != nil {
		return nil, errDamaged
	}
	return readPlaintext(body, limit)
}
