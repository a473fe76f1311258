package decision

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// taint says which parts of a review could quote a secret. A policy can encode or cut up what it reads, so nothing is
// searched for: all that such a policy asked and said is left out.
type taint struct {
	// object is why the request's objects are left out, or empty. All the rest is then tainted too.
	object string
	// readers are the policies that read one. In a chain of mutations, each passes it on to all the others.
	readers []*policy.Info
	isChain bool
	// inLabels is set if a mutation may have put one anywhere in the object.
	inLabels bool
}

func taintOf(review *Review) taint {
	t := taint{isChain: review.Phase == policy.Mutate}
	switch request := review.Request; {
	case request.IsSensitive():
		t.object = "the object can hold secrets"
	case review.Snapshot.All().MayCopySecretsInto(request):
		t.object, t.inLabels = "a policy that reads Secrets may have mutated the object", true
	}
	for _, s := range review.Trail.steps {
		if slices.ContainsFunc(s.needs(), policy.Lookup.IsSensitive) {
			t.readers = append(t.readers, s.by)
		}
	}
	return t
}

func (t taint) has(info *policy.Info) bool {
	return t.object != "" || t.isChain && len(t.readers) > 0 || slices.Contains(t.readers, info)
}

// hides spares the user's roles and the request's Namespace. All policies can quote those, whichever asked first.
func (t taint) hides(s *step, namespace string) bool {
	lookup := s.question.Lookup
	isNamespace := lookup.Query.Resource.GroupResource() == schema.GroupResource{Resource: "namespaces"} && lookup.Query.Name == namespace
	isShared := lookup.Source == policy.FromRoles || isNamespace && namespace != ""
	return t.object != "" || t.has(s.by) && !isShared
}

// outlineOf returns a request whose objects say only what they are and whom they belong to.
func outlineOf(request *policy.Request, tainted taint) *policy.Request {
	outline := *request
	outline.Options = nil
	for _, object := range []*map[string]any{&outline.Object, &outline.OldObject} {
		if *object == nil {
			continue
		}
		metadata := maps.Clone(jsonvalue.Object(*object, "metadata"))
		maps.DeleteFunc(metadata, func(key string, _ any) bool {
			return !slices.Contains([]string{"name", "generateName", "namespace", "labels", "ownerReferences"}, key)
		})
		if tainted.inLabels && metadata["labels"] != nil {
			// A template's hash is part of the owner's name, and tells which workload that belongs to.
			labels := maps.Clone(jsonvalue.Object(metadata, "labels"))
			maps.DeleteFunc(labels, func(key string, _ any) bool { return !strings.HasSuffix(key, "pod-template-hash") })
			metadata["labels"] = labels
		}
		*object = map[string]any{"apiVersion": request.Kind.GroupVersion().String(), "kind": request.Kind.Kind, "metadata": metadata}
	}
	return &outline
}
