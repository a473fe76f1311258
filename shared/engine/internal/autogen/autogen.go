// Package autogen lets a rule written for Pods judge the controllers that make Pods.
//
// The rule is not copied or rewritten. It runs on the Pod that the controller would make, so the spelling of an
// expression does not matter, and what it changes in that Pod is put back into the template.
package autogen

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

// Makes returns the controller through which this one makes its Pods, if there is one.
func (c Controller) Makes() (kind string, found bool) {
	switch c.Kind {
	case "Deployment":
		return "ReplicaSet", true
	case "CronJob":
		return "Job", true
	}
	return "", false
}
