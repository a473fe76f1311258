// Package snapshot hands the policies in force, and the cluster data that they read, to the background controllers.
package snapshot

import (
	"context"
	"fmt"
	"net/http"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Snapshot is the policies of one moment. It is immutable, and an entry is the same pointer for as long as its
// document is unchanged.
type Snapshot struct {
	catalog.State
	Env policy.Env
}

// Holder keeps the current Snapshot. It is loaded before any controller starts.
type Holder = catalog.Holder[Snapshot]

// Lookups supplies the cluster data that policies read.
type Lookups interface {
	Want(policies []*policy.Info)
	Env() policy.Env
}

// New also subscribes to the cluster data that controllers read. readerOf returns what they read of a document's, or nil.
func New(state catalog.State, lookups Lookups, readerOf func(*policy.Info) *policy.Info) *Snapshot {
	var readers []*policy.Info
	for _, entry := range state.Entries {
		if entry.Problem != nil || entry.Policy == nil {
			continue
		}
		if reader := readerOf(entry.Policy.Info()); reader != nil {
			readers = append(readers, reader)
		}
	}
	lookups.Want(readers)
	env := lookups.Env().Intercept(readOnly)
	env.DefaultRegistry, env.KeepImageNames = state.Settings.DefaultRegistry, state.Settings.KeepImageNames
	return &Snapshot{State: state, Env: env}
}

// readOnly keeps a lookup from writing with the rights that the service has for generating, which no check on the
// policy's author covers.
func readOnly(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	if lookup.Source == policy.FromAPI && lookup.Method != http.MethodGet && !policy.IsReviewPath(lookup.Target) {
		return policy.Answer{}, fmt.Errorf("the background service posts only access and token reviews for a policy, not %.200s", lookup.Target)
	}
	return next(ctx, lookup)
}
