package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"strings"
	"testing"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
)

// decrypting gives a parent the spec that prepare returns, whose plaintext must have the Secret "last".
func decrypting(prepare func(t *testing.T, r decryptionRig, n int) razee.Spec) func(*testing.T, int) error {
	return func(t *testing.T, n int) (refusal error) {
		c, r := capped(t), decryptionRig{Cluster: env.Cluster(t)}
		r.service = c.hold(t, "decryption", c.LaunchDecryption(t, r.Cluster, c.store(t, r.Cluster), nil))
		bystander := r.tenant(t)
		r = r.tenant(t)
		r.put(t, "tried", prepare(t, r, n))
		r.service.Await(t, "an outcome", func() error {
			var parent razee.Resource
			harness.Check(t, r.Client.Get(t.Context(), r.ref(razee.Plural, "tried"), &parent))
			ready := meta.FindStatusCondition(parent.Status.Conditions, "Ready")
			if ready == nil {
				return errors.New("there is no Ready condition")
			}
			if ready.Reason != "Applied" {
				refusal = errors.New(ready.Message)
			}
			return nil
		})
		if refusal == nil {
			r.expect(t, "last", "right")
		} else {
			r.expect(t, "last", decryptionAbsent)
		}
		bystander.holds(t, "other", "Applied", limitLastSecret())
		return refusal
	}
}

func limitLastSecret() string { return decryptionYAML("last", "right") }

func limitsOfDecryption() []limit {
	withKey := func(key func(r decryptionRig, n int) string) func(*testing.T, int) error {
		return decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec {
			r.putSecret(t, "key", map[string]string{"key": key(r, n)})
			return decryptionSpec(r.seal(t, limitLastSecret()))
		})
	}
	// Only OpenPGP compresses, and so fits the largest plaintext into etcd.
	withGPG := func(t *testing.T, r decryptionRig, keys int, text string) razee.Spec {
		gpg := harness.NewGPG(t)
		address := gpg.Generate(t, "cluster", "ed25519", "cv25519", "")
		r.putSecret(t, "key", map[string]string{"key": strings.Repeat(string(gpg.Run(t, nil, "--export-secret-keys", address)), (keys+1)/2)})
		return decryptionSpec(gpg.Run(t, []byte(text), "--encrypt", "--recipient", address))
	}
	return []limit{
		{
			name: "plaintext", value: 4 << 20, slack: 1, refusal: "over the limit of 4194304 bytes",
			try: decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec {
				const secrets = 5
				return withGPG(t, r, 1, numbered(secrets, decryptionYAML("s%d", strings.Repeat("x", n/secrets)), "")+limitLastSecret())
			}),
		},
		{
			name: "documents", value: 2000, refusal: "more than 2000 documents",
			try: decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec {
				return decryptionSpec(r.seal(t, numbered(n-1, decryptionYAML("s%d", "x"), ""), limitLastSecret()))
			}),
		},
		{
			name: "values in a plaintext", value: 250_000, slack: 1, refusal: "more than 250000 of the characters",
			try: decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec {
				// The API server drops the unknown field.
				dense := "{apiVersion: v1, kind: Secret, metadata: {name: dense}, extra: [" + strings.Repeat("{a},", n/2) + "]}\n"
				return decryptionSpec(r.seal(t, dense, limitLastSecret()))
			}),
		},
		{
			name: "file of keys", value: 256 << 10, refusal: "over the limit of 256 KiB",
			try: withKey(func(r decryptionRig, n int) string { return filled(n, r.identity.String()+"\n…#", "# A comment.\n") }),
		},
		{
			name: "age keys", value: 32, refusal: "more than 32 age keys",
			try: withKey(func(r decryptionRig, n int) string { return strings.Repeat(r.identity.String()+"\n", n) }),
		},
		{
			name: "OpenPGP keys", value: 16, refusal: "more than 16 private OpenPGP keys",
			try: decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec { return withGPG(t, r, n, limitLastSecret()) }),
		},
		{
			name: "key derivation", value: 64 << 20, refusal: "see --max-key-derivation-bytes",
			try: decrypting(func(t *testing.T, r decryptionRig, n int) razee.Spec {
				passphrase, err := age.NewScryptRecipient("open")
				harness.Check(t, err)
				passphrase.SetWorkFactor(bits.Len(uint(n-1) >> 10)) // scrypt takes 1 KiB times two to this power.
				var locked bytes.Buffer
				body, err := age.Encrypt(&locked, passphrase)
				harness.Check(t, err)
				_, err = io.WriteString(body, fmt.Sprintln(r.identity))
				harness.Check(t, errors.Join(err, body.Close()))
				r.putSecret(t, "key", map[string]string{"key": locked.String(), "passphrase": "open"})
				spec := decryptionSpec(r.seal(t, limitLastSecret()))
				spec.Auth.PassphraseRef = decryptionReference("", "key", "passphrase")
				return spec
			}),
		},
	}
}
