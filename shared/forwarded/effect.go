package forwarded

import (
	"reflect"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Witness names the object that shows whether a request took effect. There is none for a request that stores
// nothing, such as exec, of which all that can be known is that admission allowed it.
func Witness(request *policy.Request) (ref kube.Ref, found bool) {
	ref = kube.Ref{Resource: request.Resource, Name: request.Name}
	if request.IsNamespaced() {
		ref.Namespace = request.Namespace
	}
	switch {
	case request.Subresource == "":
		ref.Name = jsonvalue.String(request.Subject(), "metadata", "name")
		return ref, request.Operation != policy.Connect
	case request.Operation == policy.Update:
		if request.Subresource == "scale" {
			ref.Subresource = request.Subresource
		}
		return ref, true
	}
	return ref, request.Subresource == "binding" || request.Subresource == "eviction"
}

// TookEffect compares a request with its witness as it was stored later, which is nil if there was none.
func TookEffect(request *policy.Request, stored map[string]any) bool {
	switch {
	case request.Subresource == "binding":
		return stored != nil && jsonvalue.String(stored, "spec", "nodeName") == jsonvalue.String(request.Object, "target", "name")
	case request.Subresource == "eviction":
		return stored == nil || isTerminating(stored)
	case request.Operation == policy.Delete:
		return !isTerminating(request.OldObject) && (!isSubject(request, stored) || isTerminating(stored))
	case request.Operation == policy.Create:
		return isSubject(request, stored)
	}
	changed, holds := compare(clientFields(request.OldObject), clientFields(request.Object), stored)
	return isSubject(request, stored) && IsOvertaken(request, stored) && changed && holds
}

// IsOvertaken reports whether the version that an update or deletion starts from has been replaced. If the request has
// not taken effect by then, it never will: to try again, the API server sends a new review.
func IsOvertaken(request *policy.Request, stored map[string]any) bool {
	if request.Operation != policy.Update && request.Operation != policy.Delete {
		return false
	}
	return !isSubject(request, stored) || jsonvalue.String(stored, "metadata", "resourceVersion") != jsonvalue.String(request.OldObject, "metadata", "resourceVersion")
}

func isSubject(request *policy.Request, stored map[string]any) bool {
	return stored != nil && jsonvalue.String(stored, "metadata", "uid") == jsonvalue.String(request.Subject(), "metadata", "uid")
}

func isTerminating(object map[string]any) bool {
	return jsonvalue.String(object, "metadata", "deletionTimestamp") != ""
}

// compare reports whether before and after differ, and whether stored has all that differs.
func compare(before, after, stored any) (changed, holds bool) {
	old, wasObject := before.(map[string]any)
	next, isObject := after.(map[string]any)
	if !isObject || !wasObject && before != nil {
		changed = !reflect.DeepEqual(before, after)
		return changed, !changed || reflect.DeepEqual(after, stored)
	}
	now, _ := stored.(map[string]any)
	holds = true
	for key, value := range next {
		differs, kept := compare(old[key], value, now[key])
		changed, holds = changed || differs, holds && kept
	}
	for key := range old {
		if _, stays := next[key]; !stays {
			changed, holds = true, holds && now[key] == nil
		}
	}
	return changed, holds
}
