package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/grpcapi"
	"github.com/plimsoll-io/plimsoll/shared/apiaccess"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// apiOptions are for callers other than the API server.
type apiOptions struct {
	addr, clientCAFile string
	publishCA          bool
}

func (o *apiOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "api-addr", "", "`address` for the gRPC API; without it there is none")
	flags.StringVar(&o.clientCAFile, "api-client-ca-file", "", "`file` with CAs, beside the cluster's, whose client certificates name users")
	flags.BoolVar(&o.publishCA, "api-publish-ca", false, "keep --webhook-ca-file in the ConfigMap "+apiaccess.ConfigMap+", so that the CLI needs only a kubeconfig")
}

func (a *admission) newGuard() (*callerauth.Guard, error) {
	config := callerauth.Config{Log: a.rt.Log}
	if a.cluster != nil {
		config.Cluster = a.cluster
	}
	if a.api.clientCAFile != "" {
		roots, err := pki.LoadBundle(a.api.clientCAFile, a.rt.Log)
		if err != nil {
			return nil, fmt.Errorf("--api-client-ca-file: %w", err)
		}
		config.Roots = roots.Pool
	}
	return callerauth.New(config), nil
}

// startAPI serves with the webhooks' certificate until stop is called.
func (a *admission) startAPI(ctx context.Context) (stop func(), err error) {
	if a.api.addr == "" {
		return func() {}, nil
	}
	others, err := a.otherReplicas()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.api.addr)
	if err != nil {
		return nil, fmt.Errorf("--api-addr: %w", err)
	}
	server := grpcapi.New(grpcapi.Config{
		Policies: a.policies, Guard: a.guard, Authorizer: &a.authorizer, Usage: a.store.Usage, Readers: a.sources.Readers, Folder: a.standalone,
		VerifierAddr: a.images.Addr, ProbeVerifier: a.verifier.Probe,
		Decisions: a.decisions, Replicas: others, Exceptions: a.exceptions, Namespace: a.rt.Namespace,
		// The guard verifies client certificates, at each call.
		TLS:         &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: a.secure.GetCertificate, ClientAuth: tls.RequestClientCert},
		Connections: a.apiPlaces, Log: a.rt.Log, Metrics: a.rt.Metrics, Tracing: a.rt.Tracing,
	})
	a.rt.Log.Info("serving the gRPC API", "addr", listener.Addr().String())
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	stop = func() {
		cancel()
		serving.Wait()
		_ = others.Close() // The process is ending.
	}
	serving.Go(func() {
		// The webhooks matter more, so they go on.
		if err := server.Serve(ctx, listener, a.tunnel); err != nil {
			a.rt.Log.Error("the gRPC API has stopped", "error", err)
		}
	})
	if err := a.answerReplicas(ctx, &serving, server.Replica()); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}
