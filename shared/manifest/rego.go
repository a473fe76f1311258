package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

// A ConfigMap with this label holds a Rego module under each key. Read presents a file with this extension as one.
const (
	RegoLabel      = "openpolicyagent.org/policy"
	RegoLabelValue = "rego"
	RegoExtension  = ".rego"
)

func wrapRego(file string, data []byte) ([]Document, error) {
	text := textfile.Decode(data)
	if !utf8.Valid(text) {
		return nil, &Error{File: file, Err: errors.New("the file is not valid UTF-8")}
	}
	digest := sha256.Sum256([]byte(file))
	d := Document{File: file, Line: 1, APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: fmt.Sprintf("rego-%x", digest[:8])}
	var err error
	d.JSON, err = json.Marshal(map[string]any{
		"apiVersion": d.APIVersion, "kind": d.Kind, "data": map[string]string{"module": string(text)},
		"metadata": map[string]any{"namespace": d.Namespace, "name": d.Name, "labels": map[string]string{RegoLabel: RegoLabelValue}},
	})
	if err != nil {
		return nil, &Error{File: file, Err: err}
	}
	return []Document{d}, nil
}
