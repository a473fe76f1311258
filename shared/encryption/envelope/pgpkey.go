package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/ProtonMail/go-crypto/openpgp/s2k"
)

const (
	pgpArmor = "-----BEGIN PGP "

	// Packet tags, from RFC 9580.
	sessionKeyTag    = 1
	secretKeyTag     = 5
	publicKeyTag     = 6
	secretSubkeyTag  = 7
	publicSubkeyTag  = 14
	protectedDataTag = 18
	aeadDataTag      = 20

	maxKeyBits = 8192
	// maxKeyPacketBytes fits a private key of maxKeyBits. Merely reading a far larger one takes minutes.
	maxKeyPacketBytes = 4 << 10
	// maxSecretKeys bounds key derivation, since OpenPGP's own hashes at most 62 MiB for each.
	maxSecretKeys = 16
	// Argon2 may go over its memory limit this many times.
	maxArgon2Passes = 4
)

var (
	errDamagedKey = errors.New("the OpenPGP key is truncated, corrupt or of an unsupported kind")
	errKeyBits    = fmt.Errorf("an OpenPGP key has more than %d bits", maxKeyBits)
)

func isPackets(data []byte) bool { return len(data) > 0 && data[0]&0x80 != 0 }

// dearmor returns the packets of every armored block, so that joined files work.
func dearmor(data []byte) ([]byte, error) {
	if isPackets(data) {
		return data, nil
	}
	var packets bytes.Buffer
	for _, text := range bytes.Split(data, []byte(pgpArmor))[1:] {
		block, err := armor.Decode(bytes.NewReader(append([]byte(pgpArmor), text...)))
		if err != nil {
			return nil, err
		}
		if _, err := packets.ReadFrom(block.Body); err != nil {
			return nil, err
		}
	}
	return packets.Bytes(), nil
}

// scan visits packets without interpreting them, and reports whether they are all complete.
func scan(packets []byte, visit func(*packet.OpaquePacket)) bool {
	source := bytes.NewReader(packets)
	for reader := packet.NewOpaqueReader(source); source.Len() > 0; {
		p, err := reader.Next()
		if err != nil && (p == nil || !errors.Is(err, io.EOF)) {
			return false
		}
		visit(p)
	}
	return true
}

func readKeyRing(data []byte) (openpgp.EntityList, error) {
	packets, err := dearmor(data)
	var secrets, largest int
	complete := err == nil && scan(packets, func(p *packet.OpaquePacket) {
		switch p.Tag {
		case secretKeyTag, secretSubkeyTag:
			secrets++
			fallthrough
		case publicKeyTag, publicSubkeyTag:
			largest = max(largest, len(p.Contents))
		}
	})
	switch {
	case !complete:
		return nil, errDamagedKey
	case largest == 0:
		return nil, errors.New("the OpenPGP data holds no key")
	case largest > maxKeyPacketBytes:
		return nil, errKeyBits
	case secrets > maxSecretKeys:
		return nil, fmt.Errorf("there are more than %d private OpenPGP keys and subkeys", maxSecretKeys)
	}
	ring, err := openpgp.ReadKeyRing(bytes.NewReader(packets))
	if err != nil || len(ring) == 0 {
		return nil, errDamagedKey
	}
	return ring, nil
}

// A purpose picks keys by their self-signature, so that no others are unlocked.
type purpose func(*packet.Signature) bool

func decrypts(s *packet.Signature) bool { return s.FlagEncryptCommunications || s.FlagEncryptStorage }
func signs(s *packet.Signature) bool    { return s.FlagSign }

func privateKeys(ring openpgp.EntityList, wanted purpose) (keys []*packet.PrivateKey, err error) {
	err = errPublic
	add := func(key *packet.PrivateKey, signature *packet.Signature) {
		if key == nil {
			return
		}
		err = errors.New("the OpenPGP key has no private key or subkey for this purpose")
		if !key.Dummy() && (signature == nil || !signature.FlagsValid || wanted(signature)) {
			keys = append(keys, key)
		}
	}
	for _, entity := range ring {
		signature, _ := entity.PrimarySelfSignature()
		add(entity.PrivateKey, signature)
		for _, subkey := range entity.Subkeys {
			add(subkey.PrivateKey, subkey.Sig)
		}
	}
	if len(keys) == 0 {
		return nil, err
	}
	return keys, nil
}

// unlockPGP succeeds if any key opens: the others in a ring may have passphrases of their own.
func unlockPGP(data, passphrase []byte, maxMemory int64, wanted purpose) (openpgp.EntityList, error) {
	ring, err := readKeyRing(data)
	if err != nil {
		return nil, err
	}
	keys, err := privateKeys(ring, wanted)
	opened := false
	for _, key := range keys {
		err = unlockPacket(key, passphrase, maxMemory)
		if errors.Is(err, errKeyBits) {
			return nil, err
		}
		opened = opened || err == nil
	}
	if !opened {
		return nil, err
	}
	return ring, nil
}

func unlockPacket(key *packet.PrivateKey, passphrase []byte, maxMemory int64) error {
	switch bits, _ := key.BitLength(); {
	case bits > maxKeyBits && key.PubKeyAlgo <= packet.PubKeyAlgoDSA: // The rest have fixed sizes.
		return errKeyBits
	case !key.Encrypted:
		return nil
	case len(passphrase) == 0:
		return ErrNoPassphrase
	}
	memory, passes, err := argon2Cost(key)
	switch {
	case err != nil:
		return err
	case memory > maxMemory || memory*passes > maxMemory*maxArgon2Passes:
		return fmt.Errorf("%w: Argon2 would take %d MiB and %d passes", ErrCostly, memory>>20, passes)
	case key.Decrypt(passphrase) != nil:
		return ErrPassphrase
	}
	return nil
}

// argon2Cost reads the cost from the packet, by sections 3.7.1.4 and 5.5.3 of RFC 9580, since the library does not
// export it. It returns zeros for a key that does not use Argon2.
func argon2Cost(key *packet.PrivateKey) (memory, passes int64, err error) {
	var encoded bytes.Buffer
	var bodies [][]byte
	if key.PublicKey.Serialize(&encoded) != nil || key.Serialize(&encoded) != nil {
		return 0, 0, errDamagedKey
	}
	scan(encoded.Bytes(), func(p *packet.OpaquePacket) { bodies = append(bodies, p.Contents) })
	if len(bodies) != 2 || len(bodies[1]) <= len(bodies[0]) {
		return 0, 0, errDamagedKey
	}
	secret := bodies[1][len(bodies[0]):]
	if secret[0] != byte(packet.S2KAEAD) {
		return 0, 0, nil
	}
	start := 3 // after the usage, the cipher and the AEAD mode
	if key.Version == 6 {
		start += 2 // and two lengths
	}
	const passesAt, memoryAt = 1 + s2k.Argon2SaltSize, 3 + s2k.Argon2SaltSize
	if len(secret) <= start+memoryAt {
		return 0, 0, errDamagedKey
	}
	if specifier := secret[start:]; specifier[0] == byte(s2k.Argon2S2K) {
		return 1 << 10 << specifier[memoryAt], int64(specifier[passesAt]), nil
	}
	return 0, 0, nil
}
