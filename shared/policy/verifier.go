package policy

import "errors"

// Images wraps one of these when it cannot ask the image verifier.
var (
	ErrNoImageVerifier   = errors.New("no image verifier is configured")
	ErrImageVerifierDown = errors.New("the image verifier cannot be reached")
)

// ErrRegistryDown is wrapped for an error that should pass by itself: a registry, log or key service is slow, overloaded or down.
var ErrRegistryDown = errors.New("the registry is down")

// AsRegistryDown returns an error with the same text that also wraps ErrRegistryDown.
func AsRegistryDown(err error) error { return registryDownError{err} }

type registryDownError struct{ error }

func (e registryDownError) Unwrap() []error { return []error{e.error, ErrRegistryDown} }
