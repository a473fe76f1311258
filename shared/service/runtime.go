package service

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/service/internal/shadow"
)

// Runtime is what a running service is given. Its methods are safe for concurrent use.
type Runtime struct {
	Namespace  string // the service's own
	Kubeconfig string // empty in a Pod
	Shadow     bool   // writes through RESTConfig and Cluster take no effect
	Log        *slog.Logger
	Metrics    prometheus.Registerer
	Traces     trace.TracerProvider // a no-op unless Tracing
	Tracing    bool                 // lets hot paths skip their instrumentation
	Propagator propagation.TextMapPropagator

	name        string
	shadow      *shadow.Guard // nil unless Shadow
	options     options
	registry    *prometheus.Registry
	ready       checks
	started     atomic.Bool
	stopping    atomic.Bool
	stdinClosed chan struct{} // closed when `plimsoll up` closes standard input
	identity    func() (*pki.Identity, error)
}

func newRuntime(name string, o options, log *slog.Logger) *Runtime {
	registry := newRegistry(name)
	rt := &Runtime{
		Namespace:   o.namespace,
		Kubeconfig:  o.kubeconfig,
		Shadow:      o.shadow,
		Log:         log,
		Metrics:     registry,
		Traces:      noop.NewTracerProvider(),
		Propagator:  propagation.TraceContext{},
		name:        name,
		options:     o,
		registry:    registry,
		stdinClosed: make(chan struct{}),
	}
	if o.shadow {
		rt.Log = log.With("shadow", true)
		rt.shadow = shadow.New(name, o.namespace, rt.Log, registry)
	}
	rt.identity = sync.OnceValues(rt.loadIdentity)
	rt.ready.add(Check{Name: "lifecycle", Func: rt.checkLifecycle})
	return rt
}

// Instance names this process and those that `plimsoll up` starts in its place, which it does only
// once this one is dead. It is empty without `up`.
func (rt *Runtime) Instance() string {
	if !rt.options.supervised {
		return ""
	}
	// No other process on this machine can listen there.
	return rt.options.opsAddr
}

// ReadyWhen adds checks to /readyz, which fails until the first call.
func (rt *Runtime) ReadyWhen(checks ...Check) {
	rt.ready.add(checks...)
	rt.started.Store(true)
}

func (rt *Runtime) checkLifecycle() error {
	switch {
	case rt.stopping.Load():
		return errors.New("shutting down")
	case !rt.started.Load():
		return errors.New("starting")
	}
	return nil
}

// WillRestart reports whether `plimsoll up` is waiting to start this service again, so that an exit is not final.
func (rt *Runtime) WillRestart() bool {
	select {
	case <-rt.stdinClosed:
		return false
	default:
		return rt.options.supervised
	}
}

// RESTConfig returns the configuration for the cluster, with this service's user agent.
func (rt *Runtime) RESTConfig() (*rest.Config, error) {
	config, err := kube.Config(rt.Kubeconfig, rt.name)
	if err != nil || rt.shadow == nil {
		return config, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return rt.shadow.Wrap(next, server.Path) })
	return config, nil
}

// Cluster returns a new client for the cluster.
func (rt *Runtime) Cluster() (*kube.Client, error) {
	config, err := rt.RESTConfig()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

// Identity returns the certificates in --identity-dir, and exports their expiry.
func (rt *Runtime) Identity() (*pki.Identity, error) { return rt.identity() }

func (rt *Runtime) loadIdentity() (*pki.Identity, error) {
	if rt.options.identityDir == "" {
		return nil, errors.New("--identity-dir is required: services talk over mutual TLS (`plimsoll up` makes throwaway certificates)")
	}
	identity, err := pki.LoadIdentity(rt.options.identityDir, rt.Log)
	if err != nil {
		return nil, fmt.Errorf("--identity-dir: %w", err)
	}
	return identity, rt.exportExpiry("identity", identity.NotAfter)
}

// KeyPair loads a further certificate, and exports its expiry under a name such as "webhook".
func (rt *Runtime) KeyPair(name, certFile, keyFile string) (*pki.KeyPair, error) {
	pair, err := pki.LoadKeyPair(certFile, keyFile, rt.Log)
	if err != nil {
		return nil, fmt.Errorf("%s certificate: %w", name, err)
	}
	return pair, rt.exportExpiry(name, pair.NotAfter)
}

func (rt *Runtime) exportExpiry(name string, notAfter func() time.Time) error {
	return rt.Metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name:        "plimsoll_certificate_expiry_timestamp_seconds",
		Help:        "When the certificate in use expires.",
		ConstLabels: prometheus.Labels{"certificate": name},
	}, func() float64 { return float64(notAfter().Unix()) }))
}
