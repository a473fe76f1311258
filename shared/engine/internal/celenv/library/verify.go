package library

import (
	"errors"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Verifier answers the functions of an ImageValidatingPolicy. Attestors and attestations are given by name, which in
// an expression is their field "name".
type Verifier interface {
	// Count returns how many of the attestors signed the image or, unless it is empty, the attestation.
	Count(image, attestation string, attestors []string) (int, error)
	// Payload returns the last statement that Count has verified.
	Payload(image, attestation string) (any, error)
	Metadata(image string) (map[string]any, error)
}

type currentVerifier struct{ Verifier }

func verifierOf(run *eval.Run) *currentVerifier {
	return eval.Once(run, func(*eval.Run) *currentVerifier { return new(currentVerifier) })
}

// UseVerifier serves the run's expressions until done is called.
func UseVerifier(run *eval.Run, v Verifier) (done func()) {
	current := verifierOf(run)
	current.Verifier = v
	return func() { current.Verifier = nil }
}

func verifyFunctions() []overload {
	text, attestors := types.StringType, types.NewListType(types.DynType)
	return []overload{
		{"verifyImageSignatures", takes(text, attestors), types.IntType, verifying(func(v Verifier, image string, args []any) (any, error) {
			return count(v, image, "", args[0])
		})},
		{"verifyAttestationSignatures", takes(text, types.DynType, attestors), types.IntType, verifying(func(v Verifier, image string, args []any) (any, error) {
			name := jsonvalue.String(args[0], "name")
			if name == "" {
				return nil, errors.New("expected one of attestations")
			}
			return count(v, image, name, args[1])
		})},
		{"extractPayload", takes(text, types.DynType), types.DynType, verifying(func(v Verifier, image string, args []any) (any, error) {
			return v.Payload(image, jsonvalue.String(args[0], "name"))
		})},
		{"getImageData", takes(text), types.DynType, verifying(func(v Verifier, image string, _ []any) (any, error) {
			data, err := v.Metadata(image)
			return withConfig(data), err
		})},
	}
}

// verifying gives a function its first argument as text, and the rest as JSON.
func verifying(function func(v Verifier, image string, rest []any) (any, error)) meter.Function {
	return func(run *eval.Run, args []ref.Val) (_ any, err error) {
		v := verifierOf(run).Verifier
		if v == nil {
			return nil, errors.New("images cannot be verified in match conditions")
		}
		rest := make([]any, len(args)-1)
		for i := range rest {
			if rest[i], err = celvalue.JSON(run.Budget, args[i+1]); err != nil {
				return nil, err
			}
		}
		return function(v, str(args[0]), rest)
	}
}

func count(v Verifier, image, attestation string, attestors any) (any, error) {
	var names []string
	for _, attestor := range jsonvalue.List(attestors) {
		names = append(names, jsonvalue.String(attestor, "name"))
	}
	n, err := v.Count(image, attestation, names)
	return int64(n), err
}
