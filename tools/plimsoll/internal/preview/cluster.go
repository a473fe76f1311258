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

// FromCluster previews against a live cluster.
func FromCluster(cluster *live.Cluster) (c *Cluster, err error) {
	c = &Cluster{Objects: cluster.Client, Discovery: discovery.NewIndex(cluster.Discovery)}
	c.Env, err = lookup.Direct(cluster.Client, lookup.Flags{})
	c.Env.Kinds = c.Discovery
	return c, err
}

// Stored compiles the cluster's documents of one role.
func (c *Cluster) Stored(ctx context.Context, role engine.Role) ([]input.Policy, error) {
	var documents []manifest.Document
	for _, listing := range cleanupplan.Deletable(c.Discovery) {
		for _, kind := range engine.Builtin().Kinds() {
			if kind.Role != role || kind.Group != listing.Resource.Group || kind.Kind != listing.Kind {
				continue
			}
			if err := listing.Each(ctx, c.Objects, false, func(object *cleanupplan.Candidate) error {
				document, err := object.MarshalJSON()
				// An exception still protects its objects when it is labelled for Plimsoll to ignore.
				if object.GetDeletionTimestamp() == nil && (role == engine.RoleException || !policy.IsIgnored(object.GetLabels())) {
					documents = append(documents, manifest.Document{
						File: object.String(), APIVersion: object.GetAPIVersion(), Kind: object.GetKind(),
						Namespace: object.GetNamespace(), Name: object.GetName(), JSON: document,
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
