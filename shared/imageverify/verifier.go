// Package imageverify reads images from their registries, and verifies their signatures and attestations.
package imageverify

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Secrets reads Secrets. The Verifier remembers each for a few seconds.
type Secrets interface {
	// Secret wraps policy.ErrNotFound if there is none.
	Secret(ctx context.Context, namespace, name string) (data map[string][]byte, err error)
}

// Config is what a Verifier needs.
type Config struct {
	Flags Flags
	// Secrets may be nil.
	Secrets Secrets
	// Namespace is Plimsoll's own.
	Namespace string
	// Local is for the CLI. It adds the user's own Docker config and credential helpers, and allows every address.
	Local bool
	Log   *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Verifier implements policy.Images.
type Verifier struct{}

// New returns a Verifier. It makes no request.
func New(Config) (*Verifier, error) { return &Verifier{}, nil }

// Run refreshes the trusted roots until ctx ends.
func (*Verifier) Run(ctx context.Context) { <-ctx.Done() }

// Inspect implements policy.Images.
func (*Verifier) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{}, fmt.Errorf("image %q: this build reads no registry", query.Reference)
}
