package harness

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Age runs the pinned age or age-keygen, and returns its standard output.
func (e *Env) Age(t T, program string, stdin []byte, args ...string) []byte {
	t.Helper()
	return pipe(t, stdin, e.Tool(t, program), args...)
}

// GPG is the real gpg, with a key ring of its own.
type GPG struct{ home string }

// NewGPG makes an empty key ring. Its agent stops when the test ends.
func NewGPG(t T) GPG {
	t.Helper()
	for _, program := range []string{"gpg", "gpgconf", "gpg-agent"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%s is not on PATH: these tests need GnuPG 2.2 or later (`apt-get install gnupg`, `brew install gnupg`)", program)
		}
	}
	// A test's own folder can be too long a path for the agent's socket.
	home, err := os.MkdirTemp("", "gpg")
	Check(t, err)
	t.Cleanup(func() {
		pipe(t, nil, "gpgconf", "--homedir", home, "--kill", "gpg-agent")
		_ = os.RemoveAll(home) // The agent may still be removing its sockets.
	})
	return GPG{home}
}

// Run returns gpg's standard output.
func (g GPG) Run(t T, stdin []byte, args ...string) []byte {
	t.Helper()
	flags := []string{"--homedir", g.home, "--batch", "--quiet", "--disable-dirmngr", "--auto-key-locate=local", "--pinentry-mode=loopback", "--trust-model=always"}
	return pipe(t, stdin, "gpg", slices.Concat(flags, args)...)
}

// Generate makes a key with a subkey for encryption, for the address name@example.test.
func (g GPG) Generate(t T, name, algorithm, subkeyAlgorithm, passphrase string) (address string) {
	t.Helper()
	address = name + "@example.test"
	g.Run(t, nil, "--passphrase", passphrase, "--quick-generate-key", address, algorithm, "sign", "never")
	_, rest, _ := strings.Cut(string(g.Run(t, nil, "--with-colons", "--list-keys", "<"+address+">")), "\nfpr:::::::::")
	fingerprint, _, _ := strings.Cut(rest, ":")
	g.Run(t, nil, "--passphrase", passphrase, "--quick-add-key", fingerprint, subkeyAlgorithm, "encr", "never")
	return address
}

func pipe(t T, stdin []byte, path string, args ...string) []byte {
	t.Helper()
	cmd := command("", path, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	out, err := output(cmd)
	Check(t, err)
	return []byte(out)
}
