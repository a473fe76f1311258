package service

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/leader"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// component is the name under which the service writes Events and holds its Lease.
func (rt *Runtime) component() string { return "plimsoll-" + rt.name }

// Store returns a client for the stores at some addresses, which the caller closes.
func (rt *Runtime) Store(addresses []string) (*storeclient.Client, error) {
	identity, err := rt.Identity()
	if err != nil {
		return nil, err
	}
	return storeclient.New(storeclient.Config{Addresses: addresses, TLS: identity.ClientConfig("store"), Logger: rt.Log})
}

// Events starts a recorder. stop writes the Events that are left, so call it when all other work has ended.
// A queueLength of zero is the default.
func (rt *Runtime) Events(ctx context.Context, cluster *kube.Client, queueLength int) (_ *kube.Recorder, stop func()) {
	events := kube.NewRecorder(cluster, kube.RecorderOptions{Component: rt.component(), Log: rt.Log, Metrics: rt.Metrics, QueueLength: queueLength})
	recording, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { events.Run(recording) })
	return events, func() {
		cancel()
		running.Wait()
	}
}

// Elector returns the elector of the service's Lease, and exports whether it leads. It fills in the options that name the Lease.
// Run it only once the service has its data: a replica that has none could only keep the Lease from one that has.
func (rt *Runtime) Elector(cluster *kube.Client, options leader.Options) *leader.Elector {
	options.Namespace, options.Name, options.Identity, options.Log = rt.Namespace, rt.component(), rt.Instance(), rt.Log
	elector := leader.New(cluster, options)
	rt.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "plimsoll_" + rt.name + "_leader", Help: "1 on the replica that leads."}, func() float64 {
		if elector.Leading() {
			return 1
		}
		return 0
	}))
	return elector
}
