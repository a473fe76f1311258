// Package autogen lets a rule written for Pods judge the controllers that make Pods.
//
// The rule is not copied and compiled again. Its patterns are applied to the Pod template, and
// its CEL expressions are shown a view of the controller that looks like a Pod.
package autogen

import (
	"maps"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Controller is a kind that holds a Pod template.
type Controller struct {
	Group    string
	Kind     string
	Resource string
	// Template is the path of the Pod template.
	Template []string
}

// Controllers returns the built-in Pod controllers. Each is served as v1.
func Controllers() []Controller {
	template := []string{"spec", "template"}
	return []Controller{
		{"apps", "DaemonSet", "daemonsets", template},
		{"apps", "Deployment", "deployments", template},
		{"batch", "Job", "jobs", template},
		{"apps", "ReplicaSet", "replicasets", template},
		{"", "ReplicationController", "replicationcontrollers", template},
		{"apps", "StatefulSet", "statefulsets", template},
		{"batch", "CronJob", "cronjobs", []string{"spec", "jobTemplate", "spec", "template"}},
	}
}

// TemplateOf returns the path of the Pod template in a kind, and whether it has one.
func TemplateOf(kind string) ([]string, bool) {
	for _, controller := range Controllers() {
		if controller.Kind == kind {
			return controller.Template, true
		}
	}
	return nil, false
}

// TemplateOfResource returns the path of the Pod template in a resource, or nil.
func TemplateOfResource(resource string) []string {
	for _, controller := range Controllers() {
		if controller.Resource == resource {
			return controller.Template
		}
	}
	return nil
}

// View returns object with the spec and metadata of its Pod template. The namespace is the
// controller's, as it will be for its Pods. Their names are not known yet.
func View(object map[string]any, template []string) map[string]any {
	if object == nil {
		return nil
	}
	pod := jsonvalue.Object(object, template...)
	metadata := map[string]any{}
	maps.Copy(metadata, jsonvalue.Object(pod, "metadata"))
	if namespace, found := jsonvalue.Object(object, "metadata")["namespace"]; found {
		metadata["namespace"] = namespace
	}

	view := maps.Clone(object)
	view["metadata"] = metadata
	delete(view, "spec")
	if spec, found := pod["spec"]; found {
		view["spec"] = spec
	}
	return view
}
