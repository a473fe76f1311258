package snapshot

import (
	"context"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// Lookups supplies the cluster data that policies read.
type Lookups interface {
	Want(policies []*policy.Info)
	Env() policy.Env
}

// Config is what a Keeper needs.
type Config struct {
	catalog.Config
	Lookups    Lookups
	Rego       *regopolicy.Follower
	Exemptions *webhookplan.Exemptions
}

// Keeper holds the current Snapshot.
type Keeper struct {
	*catalog.Catalog
	config  Config
	swapped wakeup.Signal
	current atomic.Pointer[Snapshot]
}

// NewKeeper subscribes to the store until ctx ends.
func NewKeeper(ctx context.Context, config Config) *Keeper {
	config.Authorization, config.ExtraSource = true, config.Rego
	return &Keeper{Catalog: catalog.New(ctx, config.Config), config: config, swapped: wakeup.New()}
}

// Current returns nil until everything has been known once, and never again after that.
func (k *Keeper) Current() *Snapshot { return k.current.Load() }

// Swapped is raised for each new snapshot. It has one listener.
func (k *Keeper) Swapped() wakeup.Signal { return k.swapped }

// Run builds snapshots until ctx ends.
func (k *Keeper) Run(ctx context.Context) { k.Follow(ctx, k.rebuild) }

func (k *Keeper) rebuild(state catalog.State) {
	input := Input{Entries: state.Entries, Settings: state.Settings, APIs: state.APIs, Env: k.config.Lookups.Env(), Exemptions: k.config.Exemptions}
	input.Rego = k.config.Rego.Policies()
	next := New(input, k.Current())
	k.config.Lookups.Want(next.Readers())
	k.current.Store(next)
	k.swapped.Raise()
}
