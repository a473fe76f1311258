package input

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/decodeerror"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// Header is the start of each of the CLI's own documents.
type Header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   Object `json:"metadata"`
}

// Object is a JSON object whose whole numbers are int64, as the engine wants them.
type Object map[string]any

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(data []byte) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(data, (*map[string]any)(o))
}

// String returns the text at a path of keys, or "" if there is none.
func (o Object) String(keys ...string) string {
	return jsonvalue.String(map[string]any(o), keys...)
}

// Value is any JSON value, with whole numbers as int64.
type Value struct{ JSON any }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(data, &v.JSON)
}

// Text is a string that may be written without quotes even if it looks like a number or a boolean.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch jsontext.Value(data).Kind() {
	case '0', 't', 'f':
		*t = Text(data)
		return nil
	default:
		return json.Unmarshal(data, (*string)(t))
	}
}

// Decode fills into from a document. As in Kyverno's CLI, field names match in any letter case,
// an unknown one is an error, and any kind will do if the fields are right.
func Decode[T any](document manifest.Document, into *T, kind string) error {
	if document.Kind == "" || document.APIVersion == "" {
		return Errorf(document, "", "the document needs apiVersion: cli.kyverno.io/v1alpha1 and kind: %s", kind)
	}
	err := json.Unmarshal(document.JSON, into, json.MatchCaseInsensitiveNames(true), json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	if !strings.HasPrefix(kind, document.Kind) {
		return Errorf(document, "kind", "expected %s, got %.64q", kind, document.Kind)
	}
	if problem := decodeerror.Field(nil, err); problem != nil {
		return Errorf(document, problem.Field, "%s", problem.Detail)
	}
	return Errorf(document, "", "%w", err)
}
