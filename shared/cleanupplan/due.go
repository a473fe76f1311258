package cleanupplan

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Due returns when a policy runs next: at the first match after its creation, the last edit of its spec, and its last
// run, which may be nil. seen stands in for an edit whose time is not on record. A time in the past stands for every run
// that was missed. It is zero if the schedule has run out.
func Due(info *policy.Info, metadata *metav1.ObjectMeta, lastRun *metav1.Time, seen time.Time) time.Time {
	since := later(metadata.CreationTimestamp.Time, lastEdit(metadata, seen))
	if lastRun != nil {
		since = later(since, lastRun.Time)
	}
	return info.Deletion.Schedule.Next(since.Local())
}

// lastEdit reads managedFields, where the API server notes when each client last changed the fields that it owns.
// Unlike a note in the status, that also covers an edit made while the service was down.
func lastEdit(metadata *metav1.ObjectMeta, seen time.Time) (edited time.Time) {
	if metadata.Generation <= 1 {
		return edited
	}
	for _, entry := range metadata.ManagedFields {
		var owned map[string]json.RawMessage
		if entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned); err == nil && owned["f:spec"] != nil {
			edited = later(edited, entry.Time.Time)
		}
	}
	if edited.IsZero() {
		return seen
	}
	return edited
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
