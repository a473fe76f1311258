// Package kyverno holds the kinds of the kyverno.io group, as the engine reads them and as our
// CRDs describe them. Every served version of a kind has the same fields.
//
// +groupName=kyverno.io
// +versionName=v1
// +kubebuilder:validation:Optional
package kyverno

import "github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"

// JSON is any JSON value.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type JSON struct {
	value any `json:"-"`
}

// UnmarshalJSON keeps whole numbers whole.
func (j *JSON) UnmarshalJSON(data []byte) (err error) {
	j.value, err = jsonops.Decode(data)
	return err
}

// Value returns the decoded value, which is nil if the field was absent.
func (j JSON) Value() any { return j.value }

// IsSet reports whether the field was given and not null.
func (j JSON) IsSet() bool { return j.value != nil }
