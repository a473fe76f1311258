package podsecurity

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	psa "k8s.io/pod-security-admission/policy"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Waiver is a compiled exclusion.
type Waiver struct {
	kyverno.PodSecurityExclusion
	control control
}

// CompileWaivers prepares the exclusions of a rule or an exception.
func CompileWaivers(exclusions []kyverno.PodSecurityExclusion, path *field.Path) (waivers []Waiver, problems field.ErrorList) {
	known := controls()
	for i, exclusion := range exclusions {
		at := path.Index(i)
		found := slices.IndexFunc(known, func(c control) bool { return c.name == exclusion.ControlName })
		if found < 0 {
			problems = append(problems, field.NotSupported(at.Child("controlName"), exclusion.ControlName, controlNames()))
			continue
		}
		switch places := known[found].places(); {
		case places == inContainer && len(exclusion.Images) == 0:
			problems = append(problems, field.Required(at.Child("images"), "this control is about containers"))
		case places == inPod && len(exclusion.Images) > 0:
			problems = append(problems, field.Forbidden(at.Child("images"), "this control is about the Pod, not its containers"))
		case (exclusion.RestrictedField == "") != (len(exclusion.Values) == 0):
			problems = append(problems, field.Required(at.Child("values"), "restrictedField and values go together"))
		}
		waivers = append(waivers, Waiver{exclusion, known[found]})
	}
	return waivers, problems
}

func controlNames() (names []string) {
	for _, c := range controls() {
		names = append(names, c.name)
	}
	return names
}

// waive returns the Pod with what is waived of one check made compliant, and whether any waiver is about it.
func waive(b *budget.Budget, pod map[string]any, id psa.CheckID, waivers []Waiver) (_ map[string]any, waived bool) {
	for i := range waivers {
		if w := &waivers[i]; slices.Contains(w.control.checks, id) && jsonops.Visit(b, pod) == nil {
			waived = true
			for _, f := range w.control.fields {
				pod = edit{w, f, b}.apply(pod)
			}
		}
	}
	return pod, waived
}

// edit applies one waiver to one field.
type edit struct {
	waiver *Waiver
	field  restrictedField
	budget *budget.Budget
}

func (e edit) apply(pod map[string]any) map[string]any {
	pod = maps.Clone(pod)
	switch hasImages := len(e.waiver.Images) > 0; {
	case !hasImages && e.field.in&inMetadata != 0:
		pod["metadata"] = e.rewrite(pod["metadata"], e.field.path, "metadata")
	case !hasImages && e.field.in&inPod != 0:
		if e.field.required && e.waiver.RestrictedField != "" {
			// A compliant value here would also excuse the containers that inherit it.
			e.field.required, e.field.compliant, e.field.path = false, nil, e.field.path[:2]
		}
		pod["spec"] = e.rewrite(pod["spec"], e.field.path, "spec")
	case hasImages && e.field.in&inContainer != 0:
		for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
			containers := slices.Clone(jsonvalue.List(pod, "spec", list))
			for i, container := range containers {
				if e.budget.MatchAny(e.waiver.Images, jsonvalue.String(container, "image")) {
					containers[i] = e.rewrite(container, e.field.path, "spec."+list+every)
				}
			}
			pod["spec"] = jsonvalue.With(pod["spec"], []string{list}, containers)
		}
	}
	return pod
}

// rewrite follows path down from value, whose name is as restrictedField would spell it.
func (e edit) rewrite(value any, path []string, name string) any {
	if path[0] == every {
		items := slices.Clone(jsonvalue.List(value))
		for i := range items {
			items[i] = e.rewrite(items[i], path[1:], name+every)
		}
		return items
	}
	old, _ := value.(map[string]any)
	if old == nil && !e.field.required {
		return value
	}
	object := map[string]any{}
	maps.Copy(object, old)
	prefix, isPrefix := strings.CutSuffix(path[0], "*")
	switch {
	case len(path) > 1:
		object[path[0]] = e.rewrite(old[path[0]], path[1:], name+"."+path[0])
	case !isPrefix:
		e.makeCompliant(object, path[0], name+"."+path[0])
	case e.waiver.control.name == volumeTypes:
		for key := range old {
			if e.covers(name + "." + key) {
				return map[string]any{"name": old["name"], "emptyDir": map[string]any{}}
			}
		}
	default:
		for key := range old {
			if strings.HasPrefix(key, prefix) {
				e.makeCompliant(object, key, name+"["+key+"]")
			}
		}
	}
	return object
}

func (e edit) covers(name string) bool {
	return e.waiver.RestrictedField == "" || e.waiver.RestrictedField == name
}

// makeCompliant makes object[key] compliant if the waiver covers it and its value.
func (e edit) makeCompliant(object map[string]any, key, name string) {
	value := object[key]
	if value == nil {
		value = e.field.absent
	}
	if nested, ok := value.(map[string]any); ok {
		// A hostPath goes by its path, and a seccomp profile by its type.
		value = nested["path"]
		if key != "hostPath" {
			value, name = nested["type"], name+".type"
		}
	}
	if !e.covers(name) || value == nil && !e.field.required {
		return
	}
	if items, ok := value.([]any); ok && e.field.compliant == nil {
		object[key] = slices.DeleteFunc(slices.Clone(items), e.allows)
	} else if e.allows(value) {
		object[key] = e.field.compliant
		if e.field.compliant == nil {
			delete(object, key)
		}
	}
}

// allows reports whether the waiver's values include value. An absent value has nothing to compare.
func (e edit) allows(value any) bool {
	if items, ok := value.([]any); ok {
		return !slices.ContainsFunc(items, func(item any) bool { return !e.allows(item) })
	}
	return len(e.waiver.Values) == 0 || value == nil || e.budget.MatchAny(e.waiver.Values, fmt.Sprint(value))
}
