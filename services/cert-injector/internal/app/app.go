// Package app wires cert-injector together.
//
// Every replica issues Plimsoll's own certificates, which takes neither the store nor the Lease. The leader also
// injects. At shutdown both stop, the Lease is released, and the last Events are written.
package app

import (
	"context"
	"crypto/tls"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/inject"
	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/issuer"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	name      = "cert-injector"
	component = "plimsoll-" + name
)

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:      name,
		Summary:   "Injects CA bundles as cert-manager's cainjector does, and issues and rotates Plimsoll's own certificates.",
		Flags:     o.register,
		Run:       o.run,
		GCPercent: 25,
	}
}

// certInjector is the parts of a running service.
type certInjector struct {
	*options

	rt       *service.Runtime
	cluster  *kube.Client
	serverCA func() []byte
	events   *kube.Recorder
	store    *storeclient.Client
	identity ownIdentity
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.complete(rt.Namespace); err != nil {
		return err
	}
	c := &certInjector{options: o, rt: rt}
	if err := c.connect(); err != nil {
		return err
	}
	defer c.store.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		c.events.Run(ctx)
		return nil
	})
	if c.profiling {
		group.Go(func() error { return c.serveProfiles(ctx) })
	}
	var checks []service.Check
	if c.issue {
		certificates, watch := c.newIssuer(), watchSecrets(ctx, c.store, rt.Namespace, c.policy.Secrets())
		checks = append(checks, service.Check{Name: "certificates", Func: certificates.Ready})
		group.Go(func() error {
			certificates.Run(ctx, watch)
			return nil
		})
	}
	if len(c.kinds()) > 0 {
		injector := c.newInjector(ctx)
		checks = append(checks, service.Check{Name: "targets", Func: injector.Ready})
		group.Go(func() error {
			c.campaign(ctx, injector)
			return nil
		})
	}
	rt.ReadyWhen(checks...)
	return group.Wait()
}

func (c *certInjector) connect() error {
	config, err := c.rt.RESTConfig()
	if err != nil {
		return err
	}
	c.serverCA, err = c.apiServerCA(config)
	if err != nil {
		return err
	}
	c.cluster, err = kube.New(config)
	if err != nil {
		return err
	}
	c.events = kube.NewRecorder(c.cluster, kube.RecorderOptions{Component: component, Log: c.rt.Log, Metrics: c.rt.Metrics})
	tlsConfig, err := c.storeTLS()
	if err != nil {
		return err
	}
	c.store, err = storeclient.New(storeclient.Config{Addresses: c.storeAddrs, TLS: tlsConfig, Logger: c.rt.Log})
	return err
}

// apiServerCA follows a file, as a Pod's is replaced when the cluster's CA is.
func (c *certInjector) apiServerCA(config *rest.Config) (func() []byte, error) {
	if len(config.CAData) > 0 || config.CAFile == "" {
		return func() []byte { return config.CAData }, nil
	}
	file, err := pki.LoadBundle(config.CAFile, c.rt.Log)
	if err != nil {
		return nil, fmt.Errorf("the API server's CA: %w", err)
	}
	return file.PEM, nil
}

func (c *certInjector) storeTLS() (*tls.Config, error) {
	if !c.hasIdentityDir() {
		return c.identity.clientConfig(), nil
	}
	identity, err := c.rt.Identity()
	if err != nil {
		return nil, err
	}
	return identity.ClientConfig(storeName), nil
}

func (c *certInjector) newIssuer() *issuer.Issuer {
	return issuer.New(issuer.Config{
		Policy: c.policy, Client: c.cluster, Namespace: c.rt.Namespace,
		Observe: c.identity.observe, Record: c.events.Record, Log: c.rt.Log, Metrics: c.rt.Metrics,
	})
}

func (c *certInjector) newInjector(ctx context.Context) *inject.Injector {
	merge, _ := c.merging() // The feature gates have been checked.
	return inject.New(ctx, inject.Config{
		Client: c.cluster, Store: c.store, Kinds: c.kinds(), Limits: c.limits, Merge: merge,
		APIServerCA: c.serverCA, Record: c.events.Record, Log: c.rt.Log, Metrics: c.rt.Metrics,
	})
}
