package app

import (
	"context"
	"fmt"
	"sync"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/forward"
)

// forwardRequests starts the queue to the background service, if there is one.
func (a *admission) forwardRequests(ctx context.Context, running *sync.WaitGroup) error {
	if a.backgroundAddr == "" {
		return nil
	}
	identity, err := a.rt.Identity()
	if err != nil {
		return err
	}
	conn, err := forward.Dial(a.backgroundAddr, identity.ClientConfig("background"))
	if err != nil {
		return fmt.Errorf("--background-addr: %w", err)
	}
	if a.clientCAFile+a.webhookURL+a.webhookService == "" {
		a.rt.Log.Warn("without --client-ca-file or registered webhooks, whoever can reach the webhooks can make up a request that stores nothing, such as exec, for the rules that need one")
	}
	config := forward.Config{Background: backgroundv1.NewBackgroundServiceClient(conn), Namespace: a.rt.Namespace, Log: a.rt.Log, Metrics: a.rt.Metrics}
	if a.cluster != nil {
		config.Cluster = a.cluster
	}
	a.forwarder = forward.New(config)
	running.Go(func() {
		defer conn.Close()
		a.forwarder.Run(ctx)
	})
	return nil
}
