package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generate"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/services/background/internal/pending"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

// generateOptions are for the rules that generate, or mutate existing objects.
type generateOptions struct {
	addr      string
	excluded  []string
	overwrite bool
	resync    time.Duration
}

func (o *generateOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "addr", ":7444", "`address` at which admission forwards results, and the requests that rules need")
	flags.StringSliceVar(&o.excluded, "generate-exclude-namespaces", []string{"kube-system"}, "`namespaces` that, like --namespace, hold no triggers")
	flags.BoolVar(&o.overwrite, "generate-overwrite", false, "let a synchronized rule overwrite an object that was not generated, as in Kyverno")
	flags.DurationVar(&o.resync, "generate-resync", time.Hour, "how often synchronized rules, and mutations of all existing objects, look at every trigger again")
}

func (o *generateOptions) check() error {
	if o.resync < time.Second {
		return errors.New("--generate-resync must be at least 1s")
	}
	return settings.CheckNamespaces("--generate-exclude-namespaces", o.excluded)
}

// listen serves the inbox on every replica, so that one that does not lead can say so.
func (b *background) listen(ctx context.Context, running *sync.WaitGroup) error {
	identity, err := b.rt.Identity()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", b.generation.addr)
	if err != nil {
		return fmt.Errorf("--addr: %w", err)
	}
	b.pending = pending.New(pending.Config{Off: !b.scans.enabled, Leading: b.elector.Leading, Metrics: b.rt.Metrics})
	b.inbox = inbox.New(inbox.Config{
		Reports: b.pending, Cluster: b.cluster, Namespace: b.rt.Namespace, Leading: b.elector.Leading, Log: b.rt.Log, Metrics: b.rt.Metrics,
	})
	running.Go(func() {
		if err := b.inbox.Serve(ctx, listener, identity.ServerConfig()); err != nil && ctx.Err() == nil {
			b.rt.Log.Error("requests from admission are no longer received", "error", err)
		}
	})
	return nil
}

func (b *background) generateController() *generate.Controller {
	return generate.New(generate.Config{
		Cluster: b.cluster, Subscribe: catalog.SubscriberFor[*objectwatch.ObjectVersion](b.store, "generate"), Policies: b.policies,
		Inbox: b.inbox, Record: b.events.Record, Report: b.pending.Add, ReportsLag: b.pending.IsCrowded,
		CheckCalls: b.sources.CheckCalls, Leading: b.elector.Leading,
		Log: b.rt.Log, Metrics: b.rt.Metrics, Namespace: b.rt.Namespace, Shadow: b.rt.Shadow,
		Excluded: append(slices.Clone(b.generation.excluded), b.rt.Namespace), Overwrite: b.generation.overwrite, Resync: b.generation.resync,
	})
}
