package app

import (
	"context"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/pathsecret"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookconfig"
)

// verifyCallers learns the secrets in the registered paths. They are not needed if every caller must show a certificate.
func (a *admission) verifyCallers(ctx context.Context, running *sync.WaitGroup) {
	if a.clientCAFile != "" {
		return
	}
	a.callers = pathsecret.NewVerifier(func(ctx context.Context) ([]string, error) { return webhookconfig.Paths(ctx, a.cluster) }, a.rt.Log)
	webhookconfig.Follow(ctx, a.store, a.callers.Changed)
	running.Go(func() { a.callers.Run(ctx) })
}
