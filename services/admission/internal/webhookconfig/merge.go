package webhookconfig

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
)

// writtenAnnotation lists digests of the labels and annotations that are ours.
// It tells what we no longer want from what someone else has added, across restarts.
const writtenAnnotation = "plimsoll.io/written"

// ownedKeys is the digests that were ours at the last write, and those that are now.
type ownedKeys struct{ before, now sets.Set[string] }

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:5])
}

// merge returns desired with the labels and annotations that others have added to live. Nothing
// that they add to a webhook is kept, since it could turn a policy off.
func merge(live, desired *configuration) *configuration {
	owned := ownedKeys{before: sets.New(strings.Fields(live.Annotations[writtenAnnotation])...), now: sets.New[string]()}
	merged := &configuration{TypeMeta: desired.TypeMeta, ObjectMeta: *live.ObjectMeta.DeepCopy(), Webhooks: desired.Webhooks}
	merged.Name = desired.Name
	if desired.OwnerReferences != nil {
		merged.OwnerReferences = desired.OwnerReferences
	}
	merged.Labels = owned.merge("label", live.Labels, desired.Labels)
	merged.Annotations = owned.merge("annotation", live.Annotations, desired.Annotations)
	merged.Annotations[writtenAnnotation] = strings.Join(sets.List(owned.now), " ")
	return merged
}

func (owned ownedKeys) merge(place string, live, desired map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, live)
	maps.DeleteFunc(merged, func(key, _ string) bool { return owned.before.Has(digest(place, key)) })
	for key, value := range desired {
		merged[key] = value
		owned.now.Insert(digest(place, key))
	}
	return merged
}

// acceptedConditions returns the match conditions in live that came from the settings.
func acceptedConditions(live *configuration) []registration.MatchCondition {
	for _, hook := range live.Webhooks {
		conditions := slices.DeleteFunc(slices.Clone(hook.MatchConditions), func(c registration.MatchCondition) bool {
			return strings.HasPrefix(c.Name, webhookplan.ConditionPrefix)
		})
		if len(conditions) > 0 {
			return conditions
		}
	}
	return nil
}
