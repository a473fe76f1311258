package envelope

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/ProtonMail/go-crypto/openpgp/s2k"
	"golang.org/x/text/encoding/unicode"
)

const (
	secret = "the plaintext"
	memory = 1 << 20
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(t *testing.T, name string, err error, want string) {
	t.Helper()
	got := ""
	if err != nil {
		got = err.Error()
	}
	if got != want {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

// written collects what goes through the writer that open returns.
func written(data []byte, open func(io.Writer) (io.WriteCloser, error)) []byte {
	var out bytes.Buffer
	w := must(open(&out))
	must(w.Write(data))
	check(w.Close())
	return out.Bytes()
}

func armored(kind string, data []byte) []byte {
	return append(written(data, func(w io.Writer) (io.WriteCloser, error) { return armor.Encode(w, "PGP "+kind, nil) }), '\n')
}

type pair struct{ public, private []byte }

func newPGP(passphrase string, config packet.Config) pair {
	config.Algorithm = packet.PubKeyAlgoEdDSA
	if config.V6Keys {
		config.Algorithm = packet.PubKeyAlgoEd25519
	}
	config.DefaultCompressionAlgo = packet.CompressionZLIB
	if config.S2KConfig == nil {
		config.S2KConfig = &s2k.Config{S2KMode: s2k.IteratedSaltedS2K, S2KCount: 1 << 16}
	}
	entity := must(openpgp.NewEntity("test", "", "", &config))
	if passphrase != "" {
		check(entity.EncryptPrivateKeys([]byte(passphrase), &config))
	}
	var public, private bytes.Buffer
	check(entity.Serialize(&public))
	check(entity.SerializePrivateWithoutSigning(&private, &config))
	return pair{public.Bytes(), private.Bytes()}
}

func newAge() pair {
	identity := must(age.GenerateX25519Identity())
	return pair{[]byte(identity.Recipient().String()), []byte("# created today\n" + identity.String() + "\n")}
}

func (p pair) seal(text string, signer ...pair) []byte {
	var recipients Recipients
	check(recipients.Add(p.public))
	for _, s := range signer {
		check(recipients.SignWith(s.private, nil, memory))
	}
	return must(recipients.Encrypt([]byte(text)))
}

func (p pair) key() *Key { return must(Unlock(p.private, nil, memory)) }

func TestTextAsPeopleSaveIt(t *testing.T) {
	pgp, modern := newPGP("", packet.Config{}), newAge()
	for _, c := range [][2][]byte{
		{armored("PRIVATE KEY BLOCK", pgp.private), armored("MESSAGE", pgp.seal(secret))},
		{modern.private, written(modern.seal(secret), func(w io.Writer) (io.WriteCloser, error) { return agearmor.NewWriter(w), nil })},
	} {
		for name, save := range map[string]func(string) string{
			"as it is": func(s string) string { return s },
			"CRLF":     strings.NewReplacer("\n", "\r\n").Replace,
			"indented": func(s string) string { return "\n  " + strings.ReplaceAll(s, "\n", " \n  ") },
			"pasted":   strings.NewReplacer("\n", "\r", " ", "\u00a0").Replace,
			"BOM":      func(s string) string { return "\ufeff" + s },
			"UTF-16": func(s string) string {
				return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
			},
		} {
			key := must(Unlock([]byte(save(string(c[0]))), []byte("ignored"), memory))
			if got, err := key.Decrypt([]byte(save(string(c[1]))), len(secret)); string(got) != secret {
				t.Errorf("%s, %.10s: got %q, %v", name, c[0], got, err)
			}
		}
	}
}

func TestEveryKeyOfAJoinedRingIsTried(t *testing.T) {
	first, locked, last := newPGP("", packet.Config{}), newPGP("other", packet.Config{}), newPGP("", packet.Config{})
	var ring pair
	for _, p := range []pair{first, locked, last} {
		ring.private = append(ring.private, armored("PRIVATE KEY BLOCK", p.private)...)
	}
	for p, want := range map[*pair]string{&first: "", &last: "", &locked: errOtherKey.Error()} {
		_, err := ring.key().Decrypt(p.seal(secret), 100)
		expect(t, "ring", err, want)
	}
}

func TestUnlock(t *testing.T) {
	argon2 := func(v6 bool, kib uint32, passes uint8) []byte {
		return newPGP("pw", packet.Config{V6Keys: v6, AEADConfig: &packet.AEADConfig{}, S2KConfig: &s2k.Config{
			S2KMode: s2k.Argon2S2K, Argon2Config: &s2k.Argon2Config{Memory: kib, NumberOfPasses: passes, DegreeOfParallelism: 1},
		}}).private
	}
	scrypt := func(factor int) []byte {
		recipient := must(age.NewScryptRecipient("pw"))
		recipient.SetWorkFactor(factor)
		return written(newAge().private, func(w io.Writer) (io.WriteCloser, error) { return age.Encrypt(w, recipient) })
	}
	var huge bytes.Buffer
	check((&packet.OpaquePacket{Tag: secretKeyTag, Contents: make([]byte, 5000)}).Serialize(&huge))
	locked, costly := newPGP("pw", packet.Config{}), ErrCostly.Error()
	for name, c := range map[string]struct {
		key              []byte
		passphrase, want string
	}{
		"locked":           {locked.private, "pw", ""},
		"no passphrase":    {locked.private, "", "the key is locked, and no passphrase is given"},
		"wrong":            {locked.private, "pw\n", "the passphrase is wrong; it has a line break or space at one end, which counts as part of it"},
		"public":           {locked.public, "", "this is a public key, not a private one"},
		"public age":       {newAge().public, "", "this is a public key, not a private one"},
		"truncated":        {locked.private[:100], "pw", errDamagedKey.Error()},
		"a message":        {locked.seal(secret), "", "the OpenPGP data holds no key"},
		"empty":            {nil, "", "it is neither an OpenPGP nor an age private key"},
		"damaged age":      {newAge().private[:60], "", "an age key is damaged, or a line beside it is neither a key nor a # comment"},
		"large":            {make([]byte, MaxKeyBytes+1), "", "the key is over the limit of 256 KiB"},
		"many bits":        {huge.Bytes(), "", "an OpenPGP key has more than 8192 bits"},
		"many keys":        {bytes.Repeat(locked.private, 9), "pw", "there are more than 16 private OpenPGP keys and subkeys"},
		"Argon2":           {argon2(true, 1024, 4), "pw", ""},
		"Argon2 memory":    {argon2(true, 2048, 1), "pw", costly + ": Argon2 would take 2 MiB and 1 passes"},
		"Argon2 v4 passes": {argon2(false, 1024, 5), "pw", costly + ": Argon2 would take 1 MiB and 5 passes"},
		"scrypt":           {scrypt(10), "pw", ""},
		"scrypt wrong":     {scrypt(10), "no", "the passphrase is wrong"},
		"scrypt memory":    {scrypt(11), "pw", costly + ": scrypt would take 2 MiB"},
	} {
		_, err := Unlock(c.key, []byte(c.passphrase), memory)
		expect(t, name, err, c.want)
	}
}

type discardClose struct{ io.Writer }

func (discardClose) Close() error { return nil }

func TestRefusedMessages(t *testing.T) {
	pgp, modern := newPGP("", packet.Config{}), newAge()
	literal := written([]byte(secret), func(w io.Writer) (io.WriteCloser, error) {
		return packet.SerializeLiteral(discardClose{w}, true, "", 0)
	})
	symmetric := written([]byte(secret), func(w io.Writer) (io.WriteCloser, error) {
		return openpgp.SymmetricallyEncrypt(w, []byte("pw"), nil, nil)
	})
	var crowded bytes.Buffer
	session := must(packet.NewOpaqueReader(bytes.NewReader(pgp.seal(secret))).Next())
	for range maxRecipients {
		check(session.Serialize(&crowded))
	}
	bomb := pgp.seal(strings.Repeat("a", 1<<20))
	if len(bomb) > 20<<10 {
		t.Fatalf("the message is not compressed: %d bytes", len(bomb))
	}
	for name, c := range map[string]struct {
		key     pair
		message []byte
		want    string
	}{
		"not encrypted": {pgp, literal, "the message is not encrypted"},
		"symmetric":     {pgp, symmetric, errSymmetric.Error()},
		"other key":     {pgp, newPGP("", packet.Config{}).seal(secret), errOtherKey.Error()},
		"other age key": {modern, newAge().seal(secret), errOtherKey.Error()},
		"age":           {pgp, modern.seal(secret), "it is an age message, but the key is an OpenPGP key"},
		"OpenPGP":       {modern, pgp.seal(secret), "it is an OpenPGP message, but the key is an age key"},
		"recipients":    {pgp, append(crowded.Bytes(), pgp.seal(secret)...), "the message has more than 64 recipients"},
		"joined":        {pgp, bytes.Repeat(armored("MESSAGE", pgp.seal(secret)), 2), errJoined.Error()},
		"joined binary": {pgp, bytes.Repeat(pgp.seal(secret), 2), errJoined.Error()},
		"bomb":          {pgp, bomb, ErrTooLarge.Error()},
		"one byte over": {modern, modern.seal(secret + "!"), ErrTooLarge.Error()},
	} {
		_, err := c.key.key().Decrypt(c.message, len(secret))
		expect(t, name, err, c.want)
	}
}

func TestDamageNeverGivesAnotherPlaintext(t *testing.T) {
	for _, p := range []pair{newPGP("", packet.Config{}), newAge()} {
		key, message := p.key(), p.seal(secret)
		for i := range message {
			if got, err := key.Decrypt(message[:i], 100); err == nil || got != nil {
				t.Errorf("cut to %d of %d bytes: got %q, %v", i, len(message), got, err)
			}
			flipped := bytes.Clone(message)
			flipped[i] ^= 1
			if got, err := key.Decrypt(flipped, 100); err == nil && string(got) != secret {
				t.Errorf("byte %d flipped: got %q", i, got)
			}
		}
	}
}

func TestSigners(t *testing.T) {
	cluster, ann, bob, modern := newPGP("", packet.Config{}), newPGP("", packet.Config{}), newPGP("", packet.Config{}), newAge()
	trust := func(public ...[]byte) *Signers { return must(ParseSigners(bytes.Join(public, nil))) }
	revoked := must(readKeyRing(ann.private))[0]
	check(revoked.RevokeKey(packet.KeyCompromised, "", &packet.Config{Time: func() time.Time { return time.Now().Add(-time.Second) }}))
	var revocation bytes.Buffer
	check(revoked.Serialize(&revocation))

	const required, untrusted = "a trusted signature is required, and ", "the message is signed by a key that is not trusted"
	for name, c := range map[string]struct {
		message []byte
		sets    []*Signers
		want    string
	}{
		"not required":     {cluster.seal(secret, ann), nil, ""},
		"trusted":          {cluster.seal(secret, ann), []*Signers{trust(bob.public, ann.public), trust(ann.public)}, ""},
		"unsigned":         {cluster.seal(secret), []*Signers{trust(ann.public)}, required + "the message is not signed"},
		"untrusted":        {cluster.seal(secret, bob), []*Signers{trust(ann.public)}, required + untrusted},
		"by the recipient": {cluster.seal(secret, cluster), []*Signers{trust(ann.public)}, required + untrusted},
		"in one set":       {cluster.seal(secret, bob), []*Signers{trust(ann.public), trust(bob.public)}, required + untrusted},
		"revoked":          {cluster.seal(secret, ann), []*Signers{trust(revocation.Bytes()), trust(ann.public)}, required + "the signer's key is revoked"},
	} {
		got, err := cluster.key().Decrypt(c.message, 100, c.sets...)
		expect(t, name, err, c.want)
		if (string(got) == secret) != (c.want == "") {
			t.Errorf("%s: got %q", name, got)
		}
	}
	_, err := modern.key().Decrypt(modern.seal(secret), 100, trust(ann.public))
	expect(t, "age", err, required+"an age message cannot carry one")
	_, err = ParseSigners(ann.private)
	expect(t, "private", err, "this is a private key, not a public one")
}
