package autogen

import (
	"maps"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// inherited are the fields of a Pod's metadata that come from its controller, whatever the template says.
func inherited() []string { return []string{"name", "generateName", "namespace", "ownerReferences"} }

// pods holds the Pods of a request's own objects, which all policies share.
type pods struct{ object, oldObject, pod, oldPod map[string]any }

// Pod returns the Pod that object makes from the template at a path. Without a path it returns object.
func Pod(run *eval.Run, object map[string]any, template []string) map[string]any {
	if object == nil || template == nil {
		return object
	}
	shared := eval.Once(run, func(run *eval.Run) *pods {
		r := run.Request
		return &pods{r.Object, r.OldObject, newPod(run, r.Object, template), newPod(run, r.OldObject, template)}
	})
	switch {
	case jsonops.Same(object, shared.object):
		return shared.pod
	case jsonops.Same(object, shared.oldObject):
		return shared.oldPod
	}
	return newPod(run, object, template)
}

// newPod gives the Pod its controller's name, with which the real names will start.
func newPod(run *eval.Run, controller map[string]any, template []string) map[string]any {
	if controller == nil {
		return nil
	}
	written := jsonvalue.Object(controller, template...)
	metadata := withInherited(jsonvalue.Object(written, "metadata"), jsonvalue.Object(controller, "metadata"))
	metadata["ownerReferences"] = []any{ownerOf(controller)}
	if name := jsonvalue.String(metadata, "name"); name != "" {
		metadata["generateName"] = name + "-"
		if run.Supposing.GeneratedName {
			metadata["name"] = name + "-x"
		}
	}
	pod := map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
	if spec, found := written["spec"]; found {
		pod["spec"] = spec
	}
	if !run.Supposing.ControllerKind {
		return pod
	}
	pod["apiVersion"], pod["kind"] = controller["apiVersion"], controller["kind"]
	if run.Rule.Type == policy.Mutate {
		return pod
	}
	// A path that was written for the controller then leads to the same fields as one for the Pod.
	return jsonvalue.Object(jsonvalue.With(pod, template, written))
}

// ownerOf has no name, since the owner may not exist yet. See eval.Mentions.
func ownerOf(controller map[string]any) map[string]any {
	owner := map[string]any{"apiVersion": controller["apiVersion"], "kind": controller["kind"], "uid": "", "controller": true}
	if made, found := (Controller{Kind: jsonvalue.String(controller, "kind")}).Makes(); found {
		owner["kind"] = made
	}
	return owner
}

// withInherited returns a copy of metadata whose inherited fields are those of source.
func withInherited(metadata, source map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, metadata)
	for _, name := range inherited() {
		delete(result, name)
		if value, found := source[name]; found {
			result[name] = value
		}
	}
	return result
}

// WithPod returns the controller with a template that makes the given Pod. What a template cannot
// set, such as the name, is left out. A controller that has no template does not get one.
func WithPod(controller map[string]any, template []string, pod map[string]any) map[string]any {
	before := jsonvalue.Object(controller, template...)
	if before == nil {
		return controller
	}
	after, was := maps.Clone(before), jsonvalue.Object(before, "metadata")
	if metadata := withInherited(jsonvalue.Object(pod, "metadata"), was); len(metadata)+len(was) > 0 {
		after["metadata"] = metadata
	}
	if spec, found := pod["spec"]; found {
		after["spec"] = spec
	} else {
		delete(after, "spec")
	}
	if patch.Equal(before, after) {
		return controller
	}
	return jsonvalue.Object(jsonvalue.With(controller, template, after))
}
