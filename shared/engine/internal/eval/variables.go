package eval

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// RequestValue returns a new JSON object with the fields of an AdmissionRequest, apart from
// object and oldObject. Empty fields are left out, as they are on the wire.
func RequestValue(r *policy.Request) map[string]any {
	requestKind, requestResource := r.RequestKind, r.RequestResource
	if requestKind.Kind == "" {
		requestKind, requestResource = r.Kind, r.Resource
	}
	value := map[string]any{
		"uid":             r.UID,
		"operation":       string(r.Operation),
		"kind":            kindValue(r.Kind),
		"resource":        resourceValue(r.Resource),
		"requestKind":     kindValue(requestKind),
		"requestResource": resourceValue(requestResource),
		"userInfo":        userValue(r.User),
		"dryRun":          r.DryRun,
		"options":         jsonops.OrNull(r.Options),
	}
	setIfAny(value, "name", r.Name)
	setIfAny(value, "namespace", r.Namespace)
	setIfAny(value, "subResource", r.Subresource)
	setIfAny(value, "requestSubResource", r.Subresource)
	return value
}

func kindValue(kind schema.GroupVersionKind) map[string]any {
	return map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
}

func resourceValue(resource schema.GroupVersionResource) map[string]any {
	return map[string]any{"group": resource.Group, "version": resource.Version, "resource": resource.Resource}
}

func userValue(user policy.User) map[string]any {
	value := map[string]any{}
	setIfAny(value, "username", user.Username)
	setIfAny(value, "uid", user.UID)
	if len(user.Groups) > 0 {
		value["groups"] = jsonvalue.Strings(user.Groups)
	}
	if len(user.Extra) > 0 {
		value["extra"] = ExtraValue(user.Extra)
	}
	return value
}

// ExtraValue returns a user's extra as a JSON object.
func ExtraValue[V ~[]string](extra map[string]V) map[string]any {
	value := make(map[string]any, len(extra))
	for key, values := range extra {
		value[key] = jsonvalue.Strings(values)
	}
	return value
}

func setIfAny(object map[string]any, key, value string) {
	if value != "" {
		object[key] = value
	}
}
