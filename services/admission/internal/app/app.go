// Package app wires admission together.
//
// Every replica follows the store and answers reviews. The leader also registers webhooks and
// writes status. At shutdown the leader's work ends first, then the server drains, and only then
// do the sources that reviews read from stop.
package app

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/forward"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/pathsecret"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const component = "plimsoll-admission"

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:    "admission",
		Summary: "Validates and mutates Kubernetes requests by the policies that the store streams.",
		Flags:   o.register,
		Run:     o.run,
	}
}

// admission is the parts of a running service.
type admission struct {
	*options
	rt         *service.Runtime
	exceptions settings.Namespaces
	store      *storeclient.Client
	sources    *lookup.Sources
	keeper     *snapshot.Keeper
	modules    *regopolicy.Follower
	guard      *callerauth.Guard
	places     *connlimit.Gate
	apiPlaces  *connlimit.Gate
	secure     *tls.Config // nil if nothing is served over TLS
	// forwarder is nil without a background service.
	forwarder *forward.Queue
	// callers is nil if there is no way, or no need, to tell the API server from others by its path.
	callers *pathsecret.Verifier
	// These are nil when standalone.
	cluster *kube.Client
	events  *kube.Recorder
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.check(); err != nil {
		return err
	}
	a := &admission{options: o, rt: rt, exceptions: o.inForce.Exceptions(rt.Log)}
	a.places, a.apiPlaces = newGate(rt.Metrics), connlimit.New(connlimit.CPUBusy, func() {})
	a.authorizer.Namespace = rt.Namespace
	if len(o.storeAddrs) == 0 {
		return a.relay(ctx)
	}
	registration, err := a.registration()
	if err != nil {
		return err
	}
	if err := a.connect(); err != nil {
		return err
	}
	defer a.store.Close()

	var background sync.WaitGroup
	defer background.Wait()
	sources, stopSources := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSources()
	if err := a.forwardRequests(sources, &background); err != nil {
		return err
	}
	a.follow(sources, &background, registration.Address != nil)

	return a.serve(ctx, func(ctx context.Context) error { return a.campaign(ctx, registration) })
}

func (a *admission) connect() error {
	identity, err := a.rt.Identity()
	if err != nil {
		return err
	}
	if !a.standalone {
		if a.cluster, err = a.rt.Cluster(); err != nil {
			return err
		}
		a.events = kube.NewRecorder(a.cluster, kube.RecorderOptions{Component: component, Log: a.rt.Log, Metrics: a.rt.Metrics})
	}
	if a.guard, err = a.newGuard(); err != nil {
		return err
	}
	if a.modules, err = a.regoFollower(); err != nil {
		return err
	}
	a.store, err = storeclient.New(storeclient.Config{Addresses: a.storeAddrs, TLS: identity.ClientConfig("store"), Logger: a.rt.Log})
	if err != nil {
		return err
	}
	a.sources, err = lookup.New(lookup.Config{Flags: a.lookups, Store: a.store, Cluster: a.cluster, Shadow: a.rt.Shadow, Log: a.rt.Log, Metrics: a.rt.Metrics})
	if err != nil {
		return errors.Join(err, a.store.Close())
	}
	return nil
}

// follow starts what reviews depend on.
func (a *admission) follow(ctx context.Context, background *sync.WaitGroup, registers bool) {
	config := snapshot.Config{Lookups: a.sources, Rego: a.modules, Config: catalog.Config{
		Store: a.store, Service: "admission", Exceptions: a.exceptions, Folder: a.standalone, Cleanup: a.cleanupChecks() != nil, Log: a.rt.Log,
		Settings: a.inForce.Settings(a.rt.Namespace),
	}}
	if registers {
		config.Exemptions = a.exemptions(a.rt.Namespace)
		a.verifyCallers(ctx, background)
	}
	a.keeper = snapshot.NewKeeper(ctx, config)
	a.rt.Metrics.MustRegister(a.keeper.Collector())
	background.Go(func() { a.keeper.Run(ctx) })
	background.Go(func() {
		if err := a.sources.Run(ctx); err != nil && ctx.Err() == nil {
			a.rt.Log.Error("cluster data is no longer cached", "error", err)
		}
	})
	if a.events != nil {
		background.Go(func() { a.events.Run(ctx) })
	}
}

// serve answers reviews until ctx has ended and campaign has returned.
func (a *admission) serve(ctx context.Context, campaign func(context.Context) error) error {
	answer, err := a.listen(ctx, a.keeper.Current)
	if err != nil {
		return err
	}
	stopAPI, err := a.startAPI(ctx)
	if err != nil {
		return err
	}
	defer stopAPI()
	a.rt.ReadyWhen(service.Check{Name: "policies", Func: a.keeper.Ready})

	ctx, stopCampaign := context.WithCancel(ctx)
	defer stopCampaign()
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	served := make(chan error, 1)
	go func() {
		defer stopCampaign()
		served <- answer(serving)
	}()
	err = campaign(ctx)
	stopServing()
	return errors.Join(err, <-served)
}
