package policystatus

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// minSifted is how many removals make a list of all policies of a kind cheaper than reading each.
const minSifted = 200

// sift drops the pending removals that one list shows to be needless, if k is one of many. A new leader asks for one
// on every policy, and hardly any has the condition.
func (w *Writer) sift(ctx context.Context, k key) {
	ref, removals := w.removalsLike(k)
	if len(removals) < minSifted {
		return
	}
	// Whatever a failed list leaves is read one by one.
	_ = w.cluster.Scan(ctx, ref, metav1.ListOptions{}, false, func(item []byte) error {
		var stored struct {
			Metadata struct {
				UID string `json:"uid"`
			} `json:"metadata"`
			Status Conditions `json:"status"`
		}
		if err := json.Unmarshal(item, &stored); err != nil {
			return err
		}
		listed := key{stored.Metadata.UID, k.conditionType}
		removal := removals[listed]
		if removal == nil || meta.FindStatusCondition(stored.Status.List(removal.entry.Kind.Traits), k.conditionType) != nil {
			return nil
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.pending[listed] == removal {
			delete(w.pending, listed)
		}
		return nil
	})
}

// removalsLike returns the removals of the same condition from the same resource that have not been sifted yet.
func (w *Writer) removalsLike(k key) (collection kube.Ref, removals map[key]*pending) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := w.pending[k]
	if first == nil || first.condition != nil || first.sifted {
		return collection, nil
	}
	collection.Resource, removals = first.entry.Ref().Resource, map[key]*pending{}
	for other, next := range w.pending {
		if next.condition == nil && !next.sifted && other.conditionType == k.conditionType && next.entry.Ref().Resource == collection.Resource {
			next.sifted, removals[other] = true, next
		}
	}
	return collection, removals
}
