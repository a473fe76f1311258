package command_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee/plaintext"
)

const dbSecret = "# a comment\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: \"no\", pin: \"007\"}\n"

func enterWithKeys(t *testing.T, f files) *age.X25519Identity {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	other, otherErr := age.GenerateX25519Identity()
	if err != nil || otherErr != nil {
		t.Fatal(err, otherErr)
	}
	f["public"], f["private"], f["other"], f["db.yaml"] = identity.Recipient().String(), identity.String(), other.String(), dbSecret
	f.enter(t)
	return identity
}

func TestEncryptThenDecrypt(t *testing.T) {
	identity := enterWithKeys(t, files{"map.json": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "web"}}`})
	sealed := run("encrypt db.yaml map.json -k public -n shop --key-ref keys/main:key --passphrase-ref main:passphrase --impersonate ci")
	head, _, _ := strings.Cut(sealed.Stdout, "  resources:\n")
	outcome{sealed.Code, head, sealed.Stderr}.is(t, 0, `
apiVersion: deploy.razee.io/v1alpha2
kind: EncryptedResource
metadata:
  name: db
  namespace: shop
spec:
  auth:
    passphraseRef:
      valueFrom:
        secretKeyRef:
          key: passphrase
          name: main
    privateKeyRef:
      valueFrom:
        secretKeyRef:
          key: key
          name: main
          namespace: keys
  clusterAuth:
    impersonateUser: ci
`, "")
	const text = `apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: shop
stringData:
  password: "no"
  pin: "007"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: c
  namespace: web
`
	runWithInput("decrypt - -k private", stream(sealed.Stdout, dbSecret, sealed.Stdout)).is(t, 0, stream(text, text), "")
	inline := strings.Replace(sealed.Stdout, "  auth:\n", "  auth:\n    privateKey: "+base64.StdEncoding.EncodeToString([]byte(identity.String()))+"\n", 1)
	runWithInput("decrypt -", inline).is(t, 0, text, "")

	runWithInput("decrypt - -k other", sealed.Stdout).is(t, 2, "", "error: <stdin>:22: spec.resources[0]: the message is not encrypted to this key\n")
	runWithInput("decrypt -", sealed.Stdout).is(t, 2, "", "error: <stdin>:7: spec.auth: the key is in the cluster; name a copy of it with --private-key\n")
	run("encrypt db.yaml -k "+identity.Recipient().String()).has(t, 0, "note: without --namespace")
}

func TestEncryptKeepsEveryValue(t *testing.T) {
	enterWithKeys(t, files{})
	values := map[string]string{"on": "no", "007": "1e3"}
	for i, value := range []string{"", "~", "<<", "2024-01-01", " a\nb ", "a\r\n", "\n\n", "a\n---\nb", "\ufeffa", "a\u0085b", "a\u2028b", "a\x7f\x00\u0090", "😀"} {
		values["k"+strconv.Itoa(i)] = value
	}
	data, _ := json.Marshal(values)
	sealed := runWithInput("encrypt - -k public -n shop", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": `+string(data)+"}")
	documents, err := plaintext.Parse([]byte(runWithInput("decrypt - -k private", sealed.Stdout).Stdout))
	if err != nil {
		t.Fatal(sealed.Stderr, err)
	}
	var got struct{ Data map[string]string }
	if err := json.Unmarshal(documents[0].JSON, &got); err != nil || !maps.Equal(got.Data, values) {
		t.Errorf("got %q, %v\nwant %q", got.Data, err, values)
	}
}

func TestEncryptAndDecryptRefuseBadInput(t *testing.T) {
	identity := enterWithKeys(t, files{
		"empty.yaml": "", "pin.yaml": strings.Replace(dbSecret, `"007"`, "007", 1),
		"joined.yaml": dbSecret + dbSecret, "typo.yaml": strings.Replace(dbSecret, "stringData", "stringdata", 1),
		"two.yaml": stream(strings.Replace(dbSecret, "db}", "db, namespace: a}", 1), strings.Replace(dbSecret, "db}", "db, namespace: b}", 1)),
	})
	for line, want := range map[string]string{
		"encrypt db.yaml":                              "name the key to encrypt to with --public-key",
		"encrypt db.yaml -k private":                   "--public-key private: this is a private key, not a public one; `age-keygen -y` prints its public key",
		"encrypt db.yaml -k db.yaml":                   "--public-key db.yaml: it is neither an OpenPGP nor an age public key",
		"encrypt db.yaml -k public --key-ref a":        "--key-ref: expected [NAMESPACE/]SECRET:ENTRY, such as decryption-key:private-key",
		"encrypt db.yaml -k public --sign-key private": "--sign-key private: only OpenPGP keys and messages have signatures",
		"encrypt empty.yaml -k public":                 "no object found in empty.yaml",
		"encrypt pin.yaml -k public":                   "pin.yaml:2: stringData must map names to strings; put numbers and booleans in quotes",
		"encrypt joined.yaml -k public":                "joined.yaml:7: a key is given twice; is a --- missing between two objects?",
		"encrypt typo.yaml -k public":                  "typo.yaml:5: stringdata: a Secret has no such field",
		"encrypt db.yaml db.yaml -k public":            "db.yaml:2: an earlier document is the same object",
		"encrypt two.yaml -k public":                   "the objects are in several namespaces; name that of the EncryptedResource, a trusted one, with --namespace",
		"decrypt db.yaml -k private":                   "no EncryptedResource found in db.yaml",
		"decrypt db.yaml -k public":                    "--private-key public: this is a public key, not a private one",
		"decrypt db.yaml -k " + identity.String():      "--private-key takes the name of a file, not the key itself",
	} {
		run(line).is(t, 2, "", "error: "+want+"\n")
	}
}
