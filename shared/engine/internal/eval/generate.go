package eval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxGenerated bounds the objects that one rule makes for one trigger.
const maxGenerated = 5000

// generation is what the current rule has asked for so far.
type generation struct {
	objects []policy.Generated
	indexOf map[identity]int
	// sources are the objects that its lookups found.
	sources map[identity]map[string]any
	partial bool
}

type identity struct{ apiVersion, kind, namespace, name string }

func identify(object map[string]any) identity {
	return identity{
		jsonvalue.String(object, "apiVersion"), jsonvalue.String(object, "kind"),
		jsonvalue.String(object, "metadata", "namespace"), jsonvalue.String(object, "metadata", "name"),
	}
}

// OnlyInRequest reports whether a field of an AdmissionRequest cannot be told from the stored object.
func OnlyInRequest(field string) bool {
	return slices.Contains([]string{"userInfo", "roles", "clusterRoles", "oldObject", "options", "uid"}, field)
}

// BeginGeneration forgets what an earlier rule asked for.
func (r *Run) BeginGeneration() {
	r.generation = &generation{indexOf: map[identity]int{}, sources: map[identity]map[string]any{}}
}

// NoteSources remembers an object, or the items of a list, as what the rule may go on to copy.
func (r *Run) NoteSources(found map[string]any) {
	if r.generation == nil {
		return
	}
	for _, item := range Flatten(found) {
		r.generation.sources[identify(jsonvalue.Object(item))] = jsonvalue.Object(item)
	}
}

// SourceOf returns the noted object that equals object, or nil.
func (r *Run) SourceOf(object map[string]any) map[string]any {
	if r.generation == nil || !patch.Equal(r.generation.sources[identify(object)], object) {
		return nil
	}
	return r.generation.sources[identify(object)]
}

// Flatten returns the objects in a value: itself, or those of a list or of a List object.
func Flatten(value any) []any {
	items, isList := value.([]any)
	if !isList {
		items, isList = jsonvalue.Get(value, "items").([]any)
		if !isList || !strings.HasSuffix(jsonvalue.String(value, "kind"), "List") {
			return []any{value}
		}
	}
	var all []any
	for _, item := range items {
		all = append(all, Flatten(item)...)
	}
	return all
}

// Generate asks for an object in a namespace, which is ignored if the kind is cluster-scoped.
// An object replaces an earlier one of the same kind, namespace and name.
func (r *Run) Generate(object map[string]any, namespace string, source map[string]any) error {
	return r.generate(policy.Generated{Object: object, Source: source}, namespace)
}

// GenerateListed asks for a copy of an object that a cloneList has selected.
func (r *Run) GenerateListed(source map[string]any, namespace string) error {
	return r.generate(policy.Generated{Object: source, Source: source, Listed: true}, namespace)
}

// PassOver notes that the rule leaves out an object for a reason that may not last.
func (r *Run) PassOver() { r.generation.partial = true }

func (r *Run) generate(generated policy.Generated, namespace string) error {
	object, source := generated.Object, generated.Source
	converted, err := r.TextFields(object).Convert(object, source, nil)
	if err != nil {
		return err
	}
	object = jsonvalue.Object(converted)
	id, g := identify(object), r.generation
	switch {
	case g == nil:
		return errors.New("objects can be generated only once the policy has matched")
	case id.apiVersion == "" || id.kind == "":
		return errors.New("an object to generate needs an apiVersion and a kind")
	case id.name == "" && jsonvalue.String(object, "metadata", "generateName") == "":
		return fmt.Errorf("the %.64s to generate has no name", id.kind)
	case len(g.objects) == maxGenerated:
		return fmt.Errorf("a rule can generate at most %d objects for one trigger", maxGenerated)
	}
	resource, namespaced, err := r.ResourceFor(schema.FromAPIVersionAndKind(id.apiVersion, id.kind))
	if err != nil {
		return err
	}
	id.namespace = cmp.Or(namespace, r.Policy.Namespace)
	if !namespaced {
		id.namespace = ""
	}
	if err := r.confineWrite(policy.Query{Resource: resource, Namespace: id.namespace, Name: id.name}); err != nil {
		return err
	}
	if err := jsonops.Charge(r.Budget, object); err != nil {
		return err
	}
	generated.Resource, generated.Object = resource, copyForNamespace(object, id.namespace, source)
	if at, taken := g.indexOf[id]; taken && id.name != "" {
		g.objects[at] = generated
		return nil
	}
	g.indexOf[id], g.objects = len(g.objects), append(g.objects, generated)
	return nil
}

// copyForNamespace returns a copy in the namespace, without what the API server or the source's owners set.
func copyForNamespace(object map[string]any, namespace string, source map[string]any) map[string]any {
	object = maps.Clone(object)
	metadata := maps.Clone(jsonvalue.Object(object, "metadata"))
	for _, key := range []string{
		"namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink",
	} {
		delete(metadata, key)
	}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	if source != nil {
		// The garbage collector would delete a copy whose owner is in another namespace.
		if jsonvalue.String(source, "metadata", "namespace") != namespace {
			delete(metadata, "ownerReferences")
		}
		delete(metadata, "finalizers")
		delete(object, "status")
	}
	object["metadata"] = metadata
	return object
}

// Generated returns the result of a rule that has asked for all of its objects.
func (r *Run) Generated() policy.Result {
	const maxNamed = 5
	objects, partial := r.generation.objects, r.generation.partial
	r.generation = nil
	var names []string
	for _, generated := range objects[:min(len(objects), maxNamed)] {
		names = append(names, Describe(generated.Object))
	}
	message := "generated " + cmp.Or(strings.Join(names, ", "), "nothing")
	if len(objects) > maxNamed {
		message += fmt.Sprintf(" and %d more", len(objects)-maxNamed)
	}
	return policy.Result{Outcome: policy.Pass, Message: message, Detail: &policy.Detail{Generated: objects, Partial: partial}}
}

// Describe gives Kind/namespace/name, without a namespace that is empty.
func Describe(object map[string]any) string {
	id := identify(object)
	id.name = cmp.Or(id.name, jsonvalue.String(object, "metadata", "generateName"))
	if id.namespace == "" {
		return id.kind + "/" + id.name
	}
	return id.kind + "/" + id.namespace + "/" + id.name
}
