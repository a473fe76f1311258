package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxLooseningBytes is what an edit that only loosens a policy may add in a namespace that is full.
const maxLooseningBytes = 1 << 10

var errEnough = errors.New("the quota is passed already")

// usage is what a namespace holds of one kind, apart from the document that is being written.
type usage struct {
	count, bytes int
	// unknown is why the namespace is not loaded, if it is not.
	unknown error
}

// checkQuota refuses a write that adds to a namespace past its quota. One that adds nothing always passes, so that
// a namespace that is over it can be repaired.
func (h *Handler) checkQuota(ctx context.Context, c call, compiled *engine.Policy) error {
	info := compiled.Info()
	kind, _ := c.snapshot.Compiler.Find(info.Kind.GroupKind())
	quota := h.config.Quotas.Of(kind)
	if quota == (catalog.Quota{}) {
		return nil
	}
	size, isNew := compiled.Size(streamedBytes(c.request.Object)), c.request.Operation != policy.Update
	if !isNew && !c.grows(size) {
		return nil
	}
	used, err := h.usageOf(ctx, c, kind, info)
	if err != nil {
		return fmt.Errorf("%w: cannot count the namespace's %s: %w", authorcheck.ErrUnchecked, kind.Resource, err)
	}
	advice := "Delete some, or have an administrator raise " + quota.Flags
	switch {
	case used.unknown != nil:
		return used.unknown
	case isNew && used.count >= quota.Count:
		return fmt.Errorf("namespace %s has its quota of %d %s. %s", info.Namespace, quota.Count, kind.Resource, advice)
	case used.bytes+size > quota.Bytes:
		return fmt.Errorf("with this one of %d bytes, the %s of namespace %s would pass their quota of %d bytes. %s", size, kind.Resource, info.Namespace, quota.Bytes, advice)
	}
	return nil
}

// grows reports whether an update, which makes a document of the given size, needs room.
func (c call) grows(size int) bool {
	document, _ := json.Marshal(c.request.OldObject) // It came from JSON.
	old, _ := c.snapshot.Compiler.CompileStored(document)
	growth := size - old.Size(streamedBytes(c.request.OldObject))
	return growth > maxLooseningBytes || growth > 0 && !engine.OnlyLoosens(c.request.OldObject, c.request.Object)
}

// streamedBytes is about the size of the part of a policy that the services hold.
func streamedBytes(object map[string]any) int {
	metadata := map[string]any{}
	for _, key := range []string{"name", "namespace", "uid"} {
		metadata[key] = jsonvalue.Get(object, "metadata", key)
	}
	annotations := maps.Clone(jsonvalue.Object(object, "metadata", "annotations"))
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	metadata["annotations"] = annotations
	// It came from JSON.
	encoded, _ := json.Marshal(map[string]any{"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
	return len(encoded)
}

func (h *Handler) usageOf(ctx context.Context, c call, kind engine.Kind, written *policy.Info) (used usage, err error) {
	if kind.Role == engine.RoleCleanup && h.config.Objects != nil {
		return h.listUsage(ctx, kube.Ref{Resource: c.request.Resource, Namespace: written.Namespace}, written.Name, h.config.Quotas.Of(kind))
	}
	for _, entries := range [][]*catalog.Entry{c.snapshot.Entries, c.snapshot.Ignored} {
		for _, entry := range entries {
			switch {
			case entry.Object.Namespace != written.Namespace || entry.Kind.GroupKind() != kind.GroupKind():
			case catalog.IsOverCeiling(entry.Problem):
				return usage{unknown: entry.Problem}, nil
			case entry.Object.Name != written.Name:
				used.count, used.bytes = used.count+1, used.bytes+entry.Size
			}
		}
	}
	return used, nil
}

// listUsage asks the API server, for the kinds that admission does not follow.
func (h *Handler) listUsage(ctx context.Context, ref kube.Ref, except string, quota catalog.Quota) (used usage, err error) {
	err = h.config.Objects.Scan(ctx, ref, metav1.ListOptions{}, false, func(item []byte) error {
		var object map[string]any
		if err := json.Unmarshal(item, &object); err != nil || jsonvalue.String(object, "metadata", "name") == except {
			return err
		}
		used.count, used.bytes = used.count+1, used.bytes+streamedBytes(object)
		if used.bytes > quota.Bytes {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return used, nil
	}
	return used, err
}
