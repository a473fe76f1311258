package policy

import "errors"

// Images wraps one of these when it cannot ask the image verifier.
var (
	ErrNoImageVerifier   = errors.New("no image verifier is configured")
	ErrImageVerifierDown = errors.New("the image verifier cannot be reached")
)
