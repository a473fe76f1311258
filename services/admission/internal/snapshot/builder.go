package snapshot

import (
	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Holder keeps the current Snapshot.
type Holder = catalog.Holder[Snapshot]

// Lookups supplies the cluster data that policies read.
type Lookups interface {
	Want(policies []*policy.Info)
	Env() policy.Env
}

// Builder makes the snapshots of a Holder.
type Builder struct {
	Lookups Lookups
	// Rego is the catalog's ExtraSource.
	Rego       *regopolicy.Follower
	Exemptions *webhookplan.Exemptions
}

// Build also subscribes to the cluster data that the snapshot's policies read.
func (b Builder) Build(state catalog.State, previous *Snapshot) *Snapshot {
	next := New(Input{State: state, Env: b.Lookups.Env(), Rego: b.Rego.Policies(), Exemptions: b.Exemptions}, previous)
	b.Lookups.Want(next.Readers())
	return next
}
