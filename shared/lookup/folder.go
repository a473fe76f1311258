package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/sensitive"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const namespaceNameLabel = "kubernetes.io/metadata.name"

// folderReader reads the store's folder through subscriptions that end at their first snapshot.
// It also serves a new policy until that policy's own subscription has synced.
type folderReader struct {
	store *storeclient.Client
	kinds *kinds
	limit int64
	slots *semaphore.Weighted
}

func newFolderReader(store *storeclient.Client, kinds *kinds, limit int64) *folderReader {
	return &folderReader{store: store, kinds: kinds, limit: limit, slots: semaphore.NewWeighted(concurrentLists / 2)}
}

func (f *folderReader) Read(ctx context.Context, query policy.Query) (map[string]any, error) {
	found, revision, err := f.snapshot(ctx, query)
	if err != nil {
		return nil, err
	}
	if len(found) > 0 && sensitive.Is(query.Resource.GroupResource()) {
		return nil, errors.New("the store serves no secret content, and there is no cluster to read it from")
	}
	items := []any{}
	var grown growth
	for _, item := range found {
		// A name without a namespace is of a cluster-scoped object, not of one in any namespace.
		if query.Name != "" && item.Namespace != query.Namespace {
			continue
		}
		object, err := decodeAnswer(ctx, item.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item.Key, err)
		}
		labelNamespace(query.Resource, object)
		if query.Name != "" {
			return object, nil
		}
		items = append(items, object)
		if err := grown.add(ctx, object, f.limit); err != nil {
			return nil, err
		}
	}
	if query.Name != "" {
		return notInFolder(query)
	}
	resource, _ := f.kinds.describe(query.Resource)
	return newList(query.Resource, resource.Kind, strconv.FormatUint(revision, 10), items), nil
}

func (f *folderReader) each(ctx context.Context, query policy.Query, visit func([]byte) error) error {
	items, _, err := f.snapshot(ctx, query)
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := visit(item.Value); err != nil {
			return fmt.Errorf("%s: %w", item.Key, err)
		}
	}
	return nil
}

func (f *folderReader) snapshot(ctx context.Context, query policy.Query) (items []storeclient.Item[[]byte], revision uint64, err error) {
	subscription := demandFor(query, "a single lookup").subscription()
	subscription.ByteBudget = uint64(max(f.limit, 1))
	err = withSlot(ctx, f.slots, func(ctx context.Context) error {
		ctx, giveUp := context.WithCancel(ctx)
		defer giveUp()
		view := storeclient.Subscribe(ctx, f.store, subscription, storeclient.Handler[[]byte]{
			Decode: storeclient.JSON,
			Notify: func(update storeclient.Update[[]byte]) {
				if update.Status.State != storeclient.Syncing && !update.Status.Synced {
					err = fmt.Errorf("the store's folder cannot be read (%s): %s", update.Status.State, update.Status.Message)
					giveUp()
				}
			},
		})
		waitErr := view.WaitSynced(ctx)
		view.Close()
		if waitErr != nil {
			return cmp.Or(err, waitErr)
		}
		var status storeclient.Status
		items, status = view.List()
		revision = status.Revision
		return nil
	})
	return items, revision, err
}

// notInFolder answers a get of something that the folder does not hold. A Namespace is taken to exist, since folders
// seldom define them.
func notInFolder(query policy.Query) (map[string]any, error) {
	if query.Namespace == "default" && strings.Contains(query.Resource.Group, ".") {
		return nil, fmt.Errorf("%w: the store's folder has no %s (there, a custom resource's namespace has no default)", policy.ErrNotFound, describe(query))
	}
	if !isNamespaces(query.Resource) || query.Namespace != "" {
		return nil, fmt.Errorf("%w: the store's folder has no %s", policy.ErrNotFound, describe(query))
	}
	object := map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": query.Name}}
	labelNamespace(query.Resource, object)
	return object, nil
}

// labelNamespace adds to a freshly decoded Namespace the label that an API server would.
func labelNamespace(resource schema.GroupVersionResource, object map[string]any) {
	metadata := jsonvalue.Object(object, "metadata")
	if !isNamespaces(resource) || metadata == nil {
		return
	}
	if jsonvalue.Object(metadata, "labels") == nil {
		metadata["labels"] = map[string]any{}
	}
	jsonvalue.Object(metadata, "labels")[namespaceNameLabel] = metadata["name"]
}

func isNamespaces(resource schema.GroupVersionResource) bool {
	return resource.Group == "" && resource.Resource == "namespaces"
}
