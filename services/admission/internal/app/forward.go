package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/forward"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/reportqueue"
)

// forwardRequests starts the queues to the background service, if there is one.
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
	return a.sendReports(ctx, running, identity.ClientConfig("background"))
}

// sendReports has a connection of its own, so that the calls that reviews wait for never queue behind it.
func (a *admission) sendReports(ctx context.Context, running *sync.WaitGroup, config *tls.Config) error {
	if !a.admissionReports {
		return nil
	}
	conn, err := forward.Dial(a.backgroundAddr, config)
	if err != nil {
		return fmt.Errorf("--background-addr: %w", err)
	}
	queue := reportqueue.New(backgroundv1.NewReportServiceClient(conn), a.rt.Log, a.rt.Metrics)
	a.reports = queue
	running.Go(func() {
		defer conn.Close()
		queue.Run(ctx)
	})
	return nil
}
