package imagewire

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	kjson "sigs.k8s.io/json"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const maxMessageBytes = 8 << 10

// EncodeAnswer returns a message that shares the answer's statements.
func EncodeAnswer(a policy.ImageAnswer) (*imagev1.Answer, error) {
	m := &imagev1.Answer{
		Digest: a.Digest, Verified: a.Verified, Reason: message(a.Reason),
		Statements: each(a.Statements, func(s json.RawMessage) []byte { return s }),
	}
	if a.Metadata == nil {
		return m, nil
	}
	var err error
	if m.Metadata, err = json.Marshal(a.Metadata); err != nil {
		return nil, fmt.Errorf("encoding its metadata: %w", err)
	}
	return m, nil
}

// DecodeAnswer undoes EncodeAnswer. Whole numbers in the metadata become int64, as in every object that policies see.
func DecodeAnswer(m *imagev1.Answer) (policy.ImageAnswer, error) {
	a := policy.ImageAnswer{
		Digest: m.GetDigest(), Verified: m.GetVerified(), Reason: m.GetReason(),
		Statements: each(m.GetStatements(), func(s []byte) json.RawMessage { return s }),
	}
	if len(m.GetMetadata()) > 0 {
		if err := kjson.UnmarshalCaseSensitivePreserveInts(m.GetMetadata(), &a.Metadata); err != nil {
			return policy.ImageAnswer{}, fmt.Errorf("decoding its metadata: %w", err)
		}
	}
	return a, nil
}

// EncodeFailure keeps an error's text, and whether it wraps policy.ErrNotFound or policy.ErrRegistryDown.
func EncodeFailure(err error) *imagev1.Failure {
	return &imagev1.Failure{Message: message(err.Error()), NotFound: errors.Is(err, policy.ErrNotFound), Outage: errors.Is(err, policy.ErrRegistryDown)}
}

// DecodeFailure undoes EncodeFailure.
func DecodeFailure(m *imagev1.Failure) error {
	return failureError{message: m.GetMessage(), notFound: m.GetNotFound(), outage: m.GetOutage()}
}

type failureError struct {
	message          string
	notFound, outage bool
}

func (f failureError) Error() string { return f.message }

func (f failureError) Is(target error) bool {
	return f.notFound && target == policy.ErrNotFound || f.outage && target == policy.ErrRegistryDown
}

// message makes text that may quote a registry fit to send. Protobuf refuses a string that is not UTF-8.
func message(text string) string {
	return truncate.Bytes(strings.ToValidUTF8(text, "?"), maxMessageBytes)
}
