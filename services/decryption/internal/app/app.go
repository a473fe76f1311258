// Package app wires decryption together. The service has no listener but that for health and metrics.
package app

import (
	"context"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/controller"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/keyring"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/reconcile"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/scope"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/leader"
	"github.com/plimsoll-io/plimsoll/shared/service"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Spec describes the service.
func Spec() service.Spec {
	o := &options{}
	return service.Spec{
		Name:      "decryption",
		Summary:   "Decrypts EncryptedResources and keeps the objects in them applied.",
		Flags:     o.register,
		Run:       o.run,
		GCPercent: 25,
	}
}

func (o *options) run(ctx context.Context, rt *service.Runtime) error {
	if err := o.check(); err != nil {
		return err
	}
	signers, err := o.signers()
	if err != nil {
		return err
	}
	cluster, store, err := o.connect(rt)
	if err != nil {
		return err
	}
	defer store.Close()

	events, stopEvents := rt.Events(ctx, cluster, 0)
	defer stopEvents()
	elector := rt.Elector(cluster, leader.Options{})

	keys := keyring.New(keyring.Config{Client: cluster, Signers: signers, MaxMemory: o.maxDerivationBytes, Metrics: rt.Metrics})
	parents := controller.New(ctx, controller.Config{
		Store: store, Workers: o.workers, Resync: o.resync, Metrics: rt.Metrics,
		Reconciler: &reconcile.Reconciler{Settings: o.settings, Client: cluster, Keys: keys, Record: events.Record, Log: rt.Log},
	})
	rt.ReadyWhen(service.Check{Name: "encryptedresources", Func: parents.Ready})
	if err := parents.WaitReady(ctx); err != nil {
		return err
	}
	return elector.Run(ctx, func(term context.Context) error {
		parents.Lead(term)
		return nil
	})
}

func (o *options) connect(rt *service.Runtime) (*kube.Client, *storeclient.Client, error) {
	config, err := rt.RESTConfig()
	if err != nil {
		return nil, nil, err
	}
	scope.Enable(config)
	cluster, err := kube.New(config)
	if err != nil {
		return nil, nil, err
	}
	store, err := rt.Store(o.storeAddrs)
	return cluster, store, err
}
