package sigstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
)

// examine checks who signed a payload, and then what it says. Only a trusted signer's payload is decoded in full.
func (s *search) examine(ctx context.Context, found *signed) (finding evidence.Finding, err error) {
	checkClaims := s.checkPayload
	if found.isStatement {
		checkClaims = s.checkStatement
		var statement struct {
			PredicateType string `json:"predicateType"`
		}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(found.payload, &statement); err != nil {
			return finding, fmt.Errorf("a statement is malformed: %w", err)
		}
		switch {
		case s.predicate == "" || statement.PredicateType == s.predicate:
		case s.all:
			return finding, nil
		default:
			return finding, errors.New("a bundle is an attestation, and not a signature")
		}
	}
	if finding.Until, err = s.checkSigner(ctx, found); err != nil {
		return finding, err
	}
	if err := checkClaims(found.payload); err != nil {
		return finding, err
	}
	finding.Accepted = true
	if s.all {
		finding.Statements = []json.RawMessage{found.payload}
	}
	return finding, nil
}

func (s *search) checkPayload(data []byte) error {
	// Early versions of cosign capitalised the names, so case is ignored here.
	var payload struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			}
		}
		Optional map[string]any
	}
	if err := json.Unmarshal(data, &payload); err != nil {
		return fmt.Errorf("the signed payload is malformed: %w", err)
	}
	if payload.Critical.Image.Digest != s.image.String() {
		return fmt.Errorf("the signature is for another image, %.80q", payload.Critical.Image.Digest)
	}
	return s.checkAnnotations(payload.Optional)
}

func (s *search) checkStatement(data []byte) error {
	var statement struct {
		Subject []struct {
			Digest      map[string]string `json:"digest"`
			Annotations map[string]any    `json:"annotations"`
		} `json:"subject"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &statement); err != nil {
		return fmt.Errorf("the signed statement is malformed: %w", err)
	}
	err := errors.New("the statement is about another image")
	for _, subject := range statement.Subject {
		if err != nil && subject.Digest[s.image.Algorithm().String()] == s.image.Encoded() {
			err = s.checkAnnotations(subject.Annotations)
		}
	}
	return err
}

func (s *search) checkAnnotations(signed map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(s.config.Annotations)) {
		want := s.config.Annotations[name]
		value, found := signed[name]
		if !found {
			return fmt.Errorf("annotations mismatch: the signature has no %s", name)
		}
		if value != want {
			return fmt.Errorf("annotations mismatch: expected %s for key %s, received %v", want, name, value)
		}
	}
	return nil
}
