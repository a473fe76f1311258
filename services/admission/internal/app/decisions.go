package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/spf13/pflag"

	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/replicas"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	defaultDecisionBytes = 3 << 20
	minDecisionBytes     = 64 << 10
)

// decisionOptions are for recording decisions, and for sharing them between replicas.
type decisionOptions struct {
	bytes       int
	replicaAddr string
	replicas    []string
}

func (o *decisionOptions) register(flags *pflag.FlagSet) {
	flags.IntVar(&o.bytes, "decision-bytes", defaultDecisionBytes, "`bytes` of memory for the recent decisions that the gRPC API shows; 0 records none")
	flags.StringVar(&o.replicaAddr, "replica-addr", "", "`address` at which the other replicas ask for this one's decisions")
	flags.StringSliceVar(&o.replicas, "replicas", nil, "`host:port` of the other replicas' --replica-addr; a host may have an address for each")
}

func (o *decisionOptions) check() error {
	if o.bytes != 0 && o.bytes < minDecisionBytes {
		return fmt.Errorf("--decision-bytes must be 0, or at least %d", minDecisionBytes)
	}
	return nil
}

// recordDecisions keeps none without the gRPC API, since nobody could ask for them.
func (a *admission) recordDecisions() {
	if a.api.addr != "" && a.recording.bytes > 0 {
		a.decisions = decision.NewLog(a.recording.bytes)
		a.rt.Metrics.MustRegister(a.decisions.Collector())
	}
}

func (a *admission) env() policy.Env {
	if a.decisions == nil {
		return a.sources.Env()
	}
	return decision.Watch(a.sources.Env())
}

// otherReplicas returns nil if this one is alone.
func (a *admission) otherReplicas() (*replicas.Set, error) {
	if len(a.recording.replicas) == 0 {
		return nil, nil
	}
	identity, err := a.rt.Identity()
	if err != nil {
		return nil, err
	}
	set, err := replicas.NewSet(a.recording.replicas, identity.ClientConfig("admission"))
	if err != nil {
		return nil, fmt.Errorf("--replicas: %w", err)
	}
	return set, nil
}

// answerReplicas serves until ctx ends.
func (a *admission) answerReplicas(ctx context.Context, serving *sync.WaitGroup, service replicav1.ReplicaServiceServer) error {
	if a.recording.replicaAddr == "" {
		return nil
	}
	identity, err := a.rt.Identity()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.recording.replicaAddr)
	if err != nil {
		return fmt.Errorf("--replica-addr: %w", err)
	}
	serving.Go(func() {
		if err := replicas.Serve(ctx, listener, identity.ServerConfig(), service); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			a.rt.Log.Error("the other replicas can no longer ask for decisions", "error", err)
		}
	})
	return nil
}
