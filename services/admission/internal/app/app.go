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
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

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

// compiler has Kubernetes' own policies only to report those that it finds in a folder.
func compiler() *engine.Compiler {
	return engine.NewCompiler(engine.Kyverno(), engine.KyvernoCEL(), engine.Plimsoll(), engine.Kubernetes())
}

// admission is the parts of a running service.
type admission struct {
	*options
	rt         *service.Runtime
	exceptions settings.Namespaces
	store      *storeclient.Client
	sources    *lookup.Sources
	policies   *snapshot.Holder
	modules    *regopolicy.Follower
	guard      *callerauth.Guard
	places     *connlimit.Limiter
	apiPlaces  *connlimit.Limiter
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
	if a.cluster != nil {
		var stopEvents func()
		a.events, stopEvents = rt.Events(ctx, a.cluster, 0)
		defer stopEvents()
	}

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
	var err error
	if !a.standalone {
		if a.cluster, err = a.rt.Cluster(); err != nil {
			return err
		}
	}
	if a.guard, err = a.newGuard(); err != nil {
		return err
	}
	if a.modules, err = a.regoFollower(); err != nil {
		return err
	}
	a.store, err = a.rt.Store(a.storeAddrs)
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
	a.policies = catalog.NewHolder[snapshot.Snapshot](catalog.New(ctx, catalog.Config{
		Store: a.store, Service: "admission", Compiler: compiler(), ExtraSource: a.modules, Exceptions: a.exceptions,
		Settings: a.inForce.Settings(a.rt.Namespace), Folder: a.standalone, Cleanup: a.cleanupChecks() != nil, Log: a.rt.Log,
	}))
	builder := snapshot.Builder{Lookups: a.sources, Rego: a.modules}
	if registers {
		builder.Exemptions = a.exemptions(a.rt.Namespace)
		a.verifyCallers(ctx, background)
	}
	a.rt.Metrics.MustRegister(snapshot.Collector(a.policies.Current, a.policies.Age))
	background.Go(func() { a.policies.Run(ctx, builder.Build) })
	background.Go(func() {
		if err := a.sources.Run(ctx); err != nil && ctx.Err() == nil {
			a.rt.Log.Error("cluster data is no longer cached", "error", err)
		}
	})
}

// serve answers reviews until ctx has ended and campaign has returned.
func (a *admission) serve(ctx context.Context, campaign func(context.Context) error) error {
	answer, err := a.listen(ctx, a.policies.Current)
	if err != nil {
		return err
	}
	stopAPI, err := a.startAPI(ctx)
	if err != nil {
		return err
	}
	defer stopAPI()
	a.rt.ReadyWhen(service.Check{Name: "policies", Func: a.policies.Ready})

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
