package authzpolicy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// request is the value of the CEL variable request. Empty strings and lists are present, as in the
// API server's own match conditions, so that reading them is no error.
type request struct{ fields map[string]any }

func newRequest(run *eval.Run) *request {
	access := run.Access
	extra := eval.ExtraValue(access.Extra)
	fields := map[string]any{"user": access.User, "uid": access.UID, "groups": jsonvalue.Strings(access.Groups), "extra": extra}
	if url := access.NonResourceAttributes; url != nil {
		fields["nonResourceAttributes"] = map[string]any{"path": url.Path, "verb": url.Verb}
	}
	if asked := access.ResourceAttributes; asked != nil {
		var byField, byLabel []any
		if asked.FieldSelector != nil {
			for _, r := range asked.FieldSelector.Requirements {
				byField = append(byField, requirement(r.Key, r.Operator, r.Values))
			}
		}
		if asked.LabelSelector != nil {
			for _, r := range asked.LabelSelector.Requirements {
				byLabel = append(byLabel, requirement(r.Key, r.Operator, r.Values))
			}
		}
		fields["resourceAttributes"] = map[string]any{
			"namespace": asked.Namespace, "verb": asked.Verb, "group": asked.Group, "version": asked.Version,
			"resource": asked.Resource, "subresource": asked.Subresource, "name": asked.Name,
			"fieldSelector": map[string]any{"requirements": byField}, "labelSelector": map[string]any{"requirements": byLabel},
		}
	}
	return &request{fields}
}

func requirement[O metav1.FieldSelectorOperator | metav1.LabelSelectorOperator](key string, operator O, values []string) any {
	return map[string]any{"key": key, "operator": string(operator), "values": jsonvalue.Strings(values)}
}
