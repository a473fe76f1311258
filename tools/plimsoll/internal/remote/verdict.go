package remote

import (
	"cmp"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

func kindOf(subject *policyv1.Subject) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: subject.GetGroup(), Version: subject.GetVersion(), Kind: subject.GetKind()}
}

// verdictOf puts an answer in the form that every report is written from.
func verdictOf(resource input.Resource, response *policyv1.EvaluateResponse, operation policy.Operation) (*admit.Verdict, error) {
	v := &admit.Verdict{Resource: resource, Request: resource.Review, FromServer: true, Decision: engine.Decision{
		Allowed: response.GetAllowed(), Message: response.GetMessage(), Reason: metav1.StatusReason(response.GetReason()), Warnings: response.GetWarnings(),
	}}
	if v.Request == nil {
		subject := response.GetSubject()
		v.Request = &policy.Request{
			Operation: cmp.Or(operation, policy.Create), Kind: kindOf(subject), Resource: kindOf(subject).GroupVersion().WithResource(subject.GetResource()),
			Namespace: subject.GetNamespace(), Name: subject.GetName(), Object: resource.Object.InNamespace(subject.GetNamespace()),
		}
	}
	v.Object = v.Request.Object
	if response.GetPatchJson() != "" {
		var mutated input.Object
		if err := mutated.UnmarshalJSON([]byte(response.GetObjectJson())); err != nil {
			return nil, fmt.Errorf("the server's mutated object: %w", err)
		}
		v.Object = mutated
	}
	object := v.Request.Object
	for _, wire := range response.GetResults() {
		result := resultOf(wire)
		if wire.GetEffect() == policyv1.Effect_EFFECT_MUTATE {
			result.Detail.Before, object = object, patched(object, wire.GetExplanation().GetPatchJson())
			result.Detail.After = object
		}
		v.Results = append(v.Results, result)
	}
	return v, nil
}

// patched is only used to show a rule's diff. It returns the object unchanged if there is no patch, or if the patch
// does not apply because the server withheld an earlier one.
func patched(object map[string]any, text string) map[string]any {
	patch, err := jsonpatch.DecodePatch([]byte(text))
	if err != nil {
		return object
	}
	encoded, err := json.Marshal(object)
	if err == nil {
		encoded, err = patch.Apply(encoded)
	}
	var after input.Object
	if err == nil {
		err = after.UnmarshalJSON(encoded)
	}
	if err != nil {
		return object
	}
	return after
}

func resultOf(wire *policyv1.Result) policy.Result {
	ref, rule := wire.GetPolicy(), wire.GetRule()
	result := policy.Result{
		Policy: &policy.Info{
			Kind: schema.GroupVersionKind{Group: ref.GetGroup(), Kind: ref.GetKind()}, Namespace: ref.GetNamespace(), Name: ref.GetName(),
			Annotations: wire.GetAnnotations(),
		},
		Rule:    &policy.Rule{Name: rule.GetName(), Type: policy.RuleType(rule.GetType()), Autogen: rule.GetAutogen()},
		Outcome: outcomeOf(wire.GetOutcome()), Message: wire.GetMessage(),
		Detail: &policy.Detail{Path: wire.GetPath(), Exceptions: wire.GetExceptions(), Properties: wire.GetProperties()},
	}
	switch wire.GetEffect() {
	case policyv1.Effect_EFFECT_DENY:
		result.Actions = policy.Deny
	case policyv1.Effect_EFFECT_WARN:
		result.Actions = policy.Warn
	case policyv1.Effect_EFFECT_NONE:
		result.Actions, result.Policy.IgnoreErrors = policy.Deny, true
	default:
		result.Actions = policy.Audit
	}
	for _, m := range wire.GetExplanation().GetMismatches() {
		result.Detail.Mismatches = append(result.Detail.Mismatches,
			policy.Mismatch{Container: m.GetContainer(), Field: m.GetField(), Wanted: m.GetWanted(), Found: m.GetFound()})
	}
	for _, used := range wire.GetExplanation().GetValues() {
		value := policy.Value{Expression: used.GetExpression(), Value: "(too large to show)"}
		if used.GetJson() != "" {
			value.Value = json.RawMessage(used.GetJson())
		}
		result.Detail.Values = append(result.Detail.Values, value)
	}
	return result
}

func outcomeOf(outcome policyv1.Outcome) policy.Outcome {
	switch outcome {
	case policyv1.Outcome_OUTCOME_PASS:
		return policy.Pass
	case policyv1.Outcome_OUTCOME_FAIL:
		return policy.Fail
	case policyv1.Outcome_OUTCOME_SKIP:
		return policy.Skip
	case policyv1.Outcome_OUTCOME_NO_MATCH:
		return policy.NoMatch
	default: // Also an outcome from a newer server.
		return policy.Error
	}
}
