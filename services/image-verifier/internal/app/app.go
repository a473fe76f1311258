// Package app wires the image verifier together.
//
// Replicas are independent: there is no leader, no store and nothing to write. A replica is ready once it listens,
// since no registry or trust root is needed by every policy. At shutdown the server drains before the fetches stop.
package app

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/services/image-verifier/internal/server"
	"github.com/plimsoll-io/plimsoll/shared/imagesecrets"
	"github.com/plimsoll-io/plimsoll/shared/imageverify"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:      "image-verifier",
		Summary:   "Reads images from their registries and verifies their signatures and attestations, for the services that run policies.",
		Flags:     o.register,
		Run:       o.run,
		GCPercent: 40,
	}
}

type options struct {
	addr       string
	standalone bool
	verify     imageverify.Flags
}

func (o *options) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "addr", ":7445", "`address` at which the other services ask")
	flags.BoolVar(&o.standalone, "standalone", false, "run without a cluster, and so without Secrets")
	o.verify.Register(flags)
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	identity, err := rt.Identity()
	if err != nil {
		return err
	}
	config := imageverify.Config{Flags: o.verify, Namespace: rt.Namespace, Log: rt.Log, Metrics: rt.Metrics}
	if !o.standalone {
		cluster, err := rt.Cluster()
		if err != nil {
			return err
		}
		config.Secrets = imagesecrets.Reader{Cluster: cluster, Namespace: rt.Namespace}
	}
	verifier, err := imageverify.New(config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.addr)
	if err != nil {
		return fmt.Errorf("--addr: %w", err)
	}

	var running sync.WaitGroup
	defer running.Wait()
	fetching, stopFetching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFetching()
	running.Go(func() { verifier.Run(fetching) })

	answers := server.New(server.Config{Images: verifier, TLS: identity.ServerConfig(), Log: rt.Log, Metrics: rt.Metrics})
	rt.ReadyWhen()
	return answers.Serve(ctx, listener)
}
