// Package crypt is `plimsoll encrypt` and `plimsoll decrypt`. Both work on files alone, and print nothing unless
// everything has succeeded.
package crypt

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/encryption/envelope"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// maxDerivationBytes is the most that RFC 9580 recommends for Argon2, and more than age uses.
const maxDerivationBytes = 2 << 30

// readKey reads just past the limit on keys, which package envelope then refuses.
func readKey(flag, path string) ([]byte, error) {
	if strings.Contains(path, "AGE-SECRET-KEY-") || strings.Contains(path, "-----BEGIN ") {
		return nil, fmt.Errorf("--%s takes the name of a file, not the key itself", flag)
	}
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, envelope.MaxKeyBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("--%s %w", flag, input.PathError(err))
	}
	return data, nil
}

// readPassphrase takes the first line, as gpg does.
func readPassphrase(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readKey("passphrase-file", path)
	if err != nil {
		return nil, err
	}
	line, _, _ := bytes.Cut(textfile.Decode(data), []byte("\n"))
	return bytes.TrimSuffix(line, []byte("\r")), nil
}
