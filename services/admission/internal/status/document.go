package status

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookconfig"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

// stored is the part of an object that this package reads.
type stored struct {
	Metadata struct {
		UID             string `json:"uid"`
		ResourceVersion string `json:"resourceVersion"`
		Generation      int64  `json:"generation"`
	} `json:"metadata"`
	Status document `json:"status"`
}

func storedFields() [][]string {
	return [][]string{
		{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
		{"status", "conditions"}, {"status", "ready"}, {"status", "rulecount"}, {"status", "validatingadmissionpolicy"},
		{"status", "autogen", "rules", "name"}, {"status", "autogen", "rules", "match", "any", "resources", "kinds"},
		{"status", "autogen", "rules", "match", "all", "resources", "kinds"}, {"status", "autogen", "rules", "match", "resources", "kinds"},
		{"status", "autogen", "configs", "defaults", "targets", "resource"}, {"status", "autogen", "configs", "cronjobs", "targets", "resource"},
		{"status", "conditionStatus"}, {"status", "generated"},
	}
}

// document is the status of any kind, as a merge patch: what is nil is left alone.
type document struct {
	policystatus.Conditions

	// Ready is an old field, which a null clears.
	Ready     *bool      `json:"ready"`
	RuleCount *ruleCount `json:"rulecount,omitempty"`
	Autogen   outline    `json:"autogen,omitempty"`
	Native    *native    `json:"validatingadmissionpolicy,omitempty"`

	Generated *bool `json:"generated,omitempty"`
}

type ruleCount struct {
	Validate     int `json:"validate"`
	Mutate       int `json:"mutate"`
	Generate     int `json:"generate"`
	VerifyImages int `json:"verifyimages"`
}

type native struct {
	Generated bool   `json:"generated"`
	Message   string `json:"message"`
}

// facts is what an entry's status is made from.
type facts struct {
	entry   *catalog.Entry
	outcome webhookconfig.Outcome
	cached  []lookup.CachedData
	// holdSizes keeps the stored sizes of cached data, which change all the time.
	holdSizes bool
}

const notRegistered = "Admission has neither --webhook-url nor --webhook-service, so the policy judges only the reviews that others send."

func unregistered(conditionType string) metav1.Condition {
	return fails(conditionType, "NotRegistered", notRegistered)
}

// next returns the status that should follow d. It keeps the conditions of others.
func (d document) next(f facts) document {
	conditions := d.List(f.entry.Kind.Traits)
	readyType := typeReady
	if f.entry.Kind.Traits.NestedStatus {
		readyType = typeWebhook
	}
	ready := readiness(f.entry, f.outcome, meta.FindStatusCondition(conditions, readyType))
	wanted := []metav1.Condition{ready}
	plan := f.outcome.Snapshot.Plan
	inForce := f.entry.Kind.Role == engine.RolePolicy && f.entry.Runs() && ready.Status == metav1.ConditionTrue
	if inForce && plan == nil && f.entry.Kind.Traits.NestedStatus {
		wanted[0] = unregistered(typeWebhook)
	}
	if f.entry.Kind.Traits.NestedStatus {
		wanted = append(wanted, permissions(f.cached))
	}
	switch {
	case !inForce:
		meta.RemoveStatusCondition(&conditions, typeIntercepted)
	case plan == nil:
		wanted = append(wanted, unregistered(typeIntercepted))
	default:
		wanted = append(wanted, interception(plan.Gaps[f.entry.Policy.Info()]))
	}
	cached := caching(f.cached)
	if was := meta.FindStatusCondition(conditions, typeCached); f.holdSizes && was != nil &&
		was.Reason == reasonCached && cached.Reason == reasonCached && was.ObservedGeneration == f.entry.Generation {
		cached.Message = was.Message
	}
	for _, condition := range append(wanted, cached) {
		condition.ObservedGeneration = f.entry.Generation
		meta.SetStatusCondition(&conditions, condition)
	}
	return documentOf(f.entry, ready, conditions)
}

func documentOf(entry *catalog.Entry, ready metav1.Condition, conditions []metav1.Condition) document {
	shaped := policystatus.NewConditions(entry.Kind.Traits, conditions).WithReadiness(true, "")
	if ready.Status != metav1.ConditionTrue {
		shaped = shaped.WithReadiness(false, ready.Message)
	}
	switch {
	case entry.Kind.Traits.NestedStatus:
		return document{Conditions: shaped, Generated: new(false), Autogen: outlineOf(entry)}
	case entry.Kind.Role != engine.RolePolicy:
		return document{Conditions: shaped}
	}
	d := document{Conditions: shaped, RuleCount: &ruleCount{}, Autogen: outlineOf(entry), Native: &native{}}
	if entry.Problem != nil {
		return d
	}
	for _, rule := range entry.Policy.Info().Rules {
		switch {
		case rule.Autogen:
		case rule.Type == policy.Validate:
			d.RuleCount.Validate++
		case rule.Type == policy.Generate:
			d.RuleCount.Generate++
		case rule.Type == policy.Mutate || rule.Type == policy.MutateExisting:
			d.RuleCount.Mutate++
		}
	}
	return d
}
