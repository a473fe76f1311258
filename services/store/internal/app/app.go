// Package app wires the store together from its flags.
package app

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/services/store/internal/cluster"
	"github.com/plimsoll-io/plimsoll/services/store/internal/folder"
	"github.com/plimsoll-io/plimsoll/services/store/internal/server"
	"github.com/plimsoll-io/plimsoll/shared/service"
)

type options struct {
	addr              string
	policies          string
	sharedCredentials bool
	streamingLists    bool
	limits            server.Limits
}

// source is kept current by Poll.
type source interface {
	server.Source
	Poll(ctx context.Context)
}

// Spec describes the store as a service.
func Spec() service.Spec {
	o := &options{limits: server.DefaultLimits()}
	return service.Spec{
		Name: "store", Summary: "Watches the API server, or a folder, and streams what the other services ask for.",
		Flags: o.register, Run: o.run, GCPercent: 20,
	}
}

func (o *options) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "addr", ":7443", "address to serve gRPC on")
	flags.StringVar(&o.policies, "policies", "", "serve the objects in this folder instead of a cluster")
	flags.BoolVar(&o.sharedCredentials, "shared-credentials", false,
		"check the store's own access instead of each service's ServiceAccount, for when all use one kubeconfig")
	flags.BoolVar(&o.streamingLists, "streaming-lists", true, "try a streaming list before a paged one")
	flags.Int64Var(&o.limits.SubscriptionBytes, "max-subscription-bytes", o.limits.SubscriptionBytes,
		"the default and largest byte budget of a subscription")
	flags.Int64Var(&o.limits.Feed.TotalBytes, "max-total-bytes", 0,
		"the budget of all subscriptions together (default one and a half times --max-subscription-bytes)")
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	switch each, total := o.limits.SubscriptionBytes, &o.limits.Feed.TotalBytes; {
	case each <= 0:
		return errors.New("--max-subscription-bytes must be more than 0")
	case *total < 0:
		return errors.New("--max-total-bytes must not be negative")
	case *total == 0:
		*total = each + min(each/2, math.MaxInt64-each)
	}
	identity, err := rt.Identity()
	if err != nil {
		return err
	}
	source, access, err := o.open(rt)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.addr)
	if err != nil {
		return fmt.Errorf("--addr: %w", err)
	}
	store := server.New(server.Config{
		Source: source, Access: access, TLS: identity.ServerConfig(),
		Log: rt.Log, Metrics: rt.Metrics, Tracing: rt.Tracing, Limits: o.limits,
	})

	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	defer polling.Wait()
	defer cancel()
	polling.Go(func() { source.Poll(ctx) })
	// A store that loses its source stays ready: it still has the last snapshots, and says how old they are.
	rt.ReadyWhen(service.Check{Name: "source", Func: func() error {
		if source.Heard().IsZero() {
			return errors.New("the API server has not answered yet")
		}
		return nil
	}})
	rt.Log.Info("serving", "addr", listener.Addr().String())
	return store.Serve(ctx, listener)
}

func (o *options) open(rt *service.Runtime) (source, server.Access, error) {
	if o.policies == "" {
		return o.openCluster(rt)
	}
	if rt.Kubeconfig != "" {
		return nil, nil, errors.New("--policies and --kubeconfig exclude each other: the store serves a folder or a cluster")
	}
	source, err := folder.Open(o.policies, folder.DefaultTiming(), rt.Log, rt.Metrics)
	if err != nil {
		return nil, nil, fmt.Errorf("--policies: %w", err)
	}
	return source, nil, nil
}

func (o *options) openCluster(rt *service.Runtime) (source, server.Access, error) {
	config, err := rt.RESTConfig()
	if err != nil {
		return nil, nil, err
	}
	config.Wrap(narrowWindow)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &headerSharer{next: next} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, nil, err
	}
	location, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, nil, err
	}
	source := cluster.New(cluster.Config{
		Client: client, Server: location, Log: rt.Log, Metrics: rt.Metrics,
		PagedOnly: !o.streamingLists, Timing: cluster.DefaultTiming(),
	})
	if o.sharedCredentials {
		return source, source.OwnAccess(), nil
	}
	return source, source.ServiceAccountAccess(rt.Namespace), nil
}
