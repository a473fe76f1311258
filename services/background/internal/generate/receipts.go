package generate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// The ledger is saved after a write, so a crash makes a rule run again. That does no harm if its patch then changes
// nothing. Any other patch, such as one that appends, leaves a receipt on its target in the same write.

const (
	receiptAnnotation = "plimsoll.io/mutated"
	maxReceipts       = 256
	receiptFormat     = "%s %x %d %d"
)

// receipt says that a rule has changed a target for one trigger or request.
type receipt struct {
	// key is a digest of the rule, the target, and the trigger or request.
	key string
	// fingerprint and second say which version of the trigger it was, and generation which of the policy.
	fingerprint        uint64
	second, generation int64
}

func (r receipt) String() string {
	return fmt.Sprintf(receiptFormat, r.key, r.fingerprint, r.second, r.generation)
}

// receiptsOf returns the oldest first, and leaves out what it cannot read.
func receiptsOf(target *unstructured.Unstructured) (receipts []receipt) {
	for text := range strings.SplitSeq(target.GetAnnotations()[receiptAnnotation], ",") {
		var r receipt
		if _, err := fmt.Sscanf(text, receiptFormat, &r.key, &r.fingerprint, &r.second, &r.generation); err == nil {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// addReceipt replaces the one with the same key, or else drops the oldest if there are too many.
func addReceipt(target *unstructured.Unstructured, earlier []receipt, latest receipt) {
	var texts []string
	for _, r := range earlier {
		if r.key != latest.key {
			texts = append(texts, r.String())
		}
	}
	texts = append(texts, latest.String())
	annotations := target.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[receiptAnnotation] = strings.Join(texts[max(0, len(texts)-maxReceipts):], ",")
	target.SetAnnotations(annotations)
}

func (m *mutation) receiptFor(target *unstructured.Unstructured) receipt {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", m.rule.key, m.rule.entry.Object.UID, target.GetUID(), m.job.uid, m.job.trigger.request))
	r := receipt{key: fmt.Sprintf("%.6x", key), generation: m.rule.entry.Generation}
	if m.job.request == nil {
		r.fingerprint, r.second = objectwatch.VersionOf(m.trigger).Fingerprint, lastWritten(m.trigger, !m.rule.Effect.SeesOwnWrites)
	}
	return r
}

// isRepeat reports whether a patch that is not idempotent has been applied for the job's cause before.
func (m *mutation) isRepeat(target *unstructured.Unstructured, subresource string, receipts []receipt, now receipt) bool {
	why := m.job.cause
	if m.rule.Effect.OnItself && m.rule.entry.Runs() {
		// Admission has applied the patch to what was created or updated under this version of the policy.
		if why&(existing|resynced) == 0 || markOf(objectwatch.VersionOf(target)).After(m.rule.record.Edited) {
			return true
		}
	}
	at := slices.IndexFunc(receipts, func(r receipt) bool { return r.key == now.key })
	if at < 0 {
		// A resync is for targets that the rule has missed, so it passes over any whose receipt may be missing.
		return why == resynced && (!m.rule.record.Receipts || subresource != "" || len(receipts) >= maxReceipts)
	}
	was := receipts[at]
	switch {
	case m.job.request != nil || why == resynced:
		return true
	case why&existing != 0 && was.generation != now.generation, now.second > was.second:
		return false
	}
	// A trigger that is also a target has been changed by the very write that left the receipt.
	return was.fingerprint == now.fingerprint || !m.job.observed && wasLastWrittenByUs(m.trigger)
}

// wasLastWrittenByUs goes by managedFields, whose times are in whole seconds.
func wasLastWrittenByUs(object *unstructured.Unstructured) bool {
	others := lastWritten(object, true)
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return generated.IsOurs(entry) && entry.Time != nil && entry.Time.Unix() >= others
	})
}

// isIdempotent reports whether the rule would leave a target alone once it has been changed. again runs it on a target.
func (m *mutation) isIdempotent(ctx context.Context, request *policy.Request, change *policy.Change, again func(map[string]any) *policy.Change) bool {
	if again(change.After) != nil {
		return false
	}
	if m.steady == nil {
		// The clock and the rule's context are read once for all targets, so it takes a new run to see them change.
		w := m.newEvaluation()
		env := w.env()
		env.Existing, env.Now = onlyTarget{w, change}, muchLater
		m.steady = new(true)
		m.effect(ctx, request, env, func(result policy.Result) {
			if changeOf(result) != nil {
				*m.steady = false
			}
		})
	}
	return *m.steady
}

// muchLater differs from now in every unit of time.
func muchLater() time.Time {
	return time.Now().AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
}

// onlyTarget is a cluster whose one existing object is a target as it will be after a change.
type onlyTarget struct {
	policy.Existing

	change *policy.Change
}

func (o onlyTarget) Each(_ context.Context, query policy.Query, subresource string, visit func(map[string]any) error) error {
	target := unstructured.Unstructured{Object: o.change.After}
	if query.Resource != o.change.Resource || subresource != o.change.Subresource ||
		query.Name != "" && query.Name != target.GetName() || query.Namespace != "" && query.Namespace != target.GetNamespace() {
		return nil
	}
	return visit(o.change.After)
}
