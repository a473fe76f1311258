package preview

import (
	"context"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live"
)

// FromCluster returns the world of a cluster.
func FromCluster(cluster *live.Cluster) (w *World, err error) {
	w = &World{Objects: cluster.Client, Discovery: discovery.NewIndex(cluster.Discovery)}
	w.Env, err = lookup.Direct(cluster.Client, lookup.Flags{})
	w.Env.Kinds = w.Discovery
	return w, err
}

// Stored compiles the cluster's documents of one role.
func (w *World) Stored(ctx context.Context, role engine.Role) ([]input.Policy, error) {
	var documents []manifest.Document
	for _, listing := range cleanupplan.Deletable(w.Discovery) {
		for _, kind := range engine.Builtin().Kinds() {
			if kind.Role != role || kind.Group != listing.Resource.Group || kind.Kind != listing.Kind {
				continue
			}
			if err := listing.Each(ctx, w.Objects, false, func(c *cleanupplan.Candidate) error {
				document, err := c.MarshalJSON()
				// An exception spares what it names, whichever engine it is left to.
				if c.GetDeletionTimestamp() == nil && (role == engine.RoleException || !policy.IsIgnored(c.GetLabels())) {
					documents = append(documents, manifest.Document{
						File: c.String(), APIVersion: c.GetAPIVersion(), Kind: c.GetKind(), Namespace: c.GetNamespace(), Name: c.GetName(), JSON: document,
					})
				}
				return err
			}); err != nil {
				return nil, fmt.Errorf("listing %s: %w", listing, err)
			}
		}
	}
	policies, _ := input.Compile(documents)
	return policies, nil
}
