package autogen

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Damage says why the API server would refuse a controller after a change to its template, which a Pod could have had.
// It is empty if there is no such reason.
func Damage(kind schema.GroupKind, before, after map[string]any) string {
	c := Controller{Template: []string{"spec", "template"}}
	for _, known := range Controllers() {
		if known.Group == kind.Group && known.Kind == kind.Kind {
			c = known
		}
	}
	// These are the specs that hold the template: in a CronJob, those of its Job.
	holder := c.Template[:len(c.Template)-1]
	was, is := jsonvalue.Object(before, holder...), jsonvalue.Object(after, holder...)
	for _, name := range []string{"activeDeadlineSeconds", "ephemeralContainers", "restartPolicy"} {
		value := jsonvalue.Get(is, "template", "spec", name)
		if !patch.Equal(jsonvalue.Get(was, "template", "spec", name), value) && !c.allows(is, name, value) {
			return "the template of a " + kind.Kind + " may not have this spec." + name
		}
	}
	if selectsTemplate(was) && !selectsTemplate(is) {
		return "the template's labels would no longer match the selector"
	}
	return ""
}

// allows holds the rules of Kubernetes' own controllers. Those of a custom one are not known, so it allows no change.
func (c Controller) allows(spec map[string]any, field string, value any) bool {
	isJob := c.Group == "batch"
	switch {
	case c.Kind == "":
		return false
	case field == "restartPolicy" && isJob:
		countsFailedPods := spec["podFailurePolicy"] != nil || spec["backoffLimitPerIndex"] != nil
		return value == "Never" || value == "OnFailure" && !countsFailedPods
	case field == "restartPolicy":
		return value == nil || value == "Always"
	}
	return value == nil || field == "activeDeadlineSeconds" && isJob
}

func selectsTemplate(spec map[string]any) bool {
	written := jsonvalue.Object(spec, "selector")
	if written["matchLabels"] == nil && written["matchExpressions"] == nil {
		// A ReplicationController's selector is a plain map.
		written = map[string]any{"matchLabels": written}
	}
	var decoded metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(written, &decoded); err != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&decoded)
	return err == nil && selector.Matches(jsonvalue.LabelsOf(jsonvalue.Object(spec, "template")))
}
