package podsecurity

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	psa "k8s.io/pod-security-admission/policy"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Field is a field of a Pod that breaks a check.
type Field struct {
	// Path is from the Pod or Pod template, as in spec.containers[0].securityContext.privileged.
	Path string
	// Key is Path with each index replaced by the element's jsonops.ElementKey.
	Key string
	// Value is nil for a field that is missing. Of a list of values it holds only the forbidden ones.
	Value any
	// Items are those forbidden values, each of which breaks the check by itself.
	Items []any
	// Image is that of the container that has the field, if one does.
	Image string
}

func (f Field) describe(prefix string) string {
	path, value := prefix+f.Path, f.Value
	if object, ok := value.(map[string]any); ok {
		if value = object["path"]; value == nil {
			return path + ": Forbidden"
		}
	}
	if value == nil {
		return path + ": Required value"
	}
	return fmt.Sprintf("%s is forbidden, forbidden values found: %v", path, value)
}

// allControls is never modified.
var allControls = sync.OnceValue(func() []control { return append(controls(), probeHosts()) })

// controlOf returns the control that a check belongs to. It has no fields if the check is unknown.
func controlOf(id psa.CheckID) control {
	for _, c := range allControls() {
		if slices.Contains(c.checks, id) {
			return c
		}
	}
	return control{name: string(id)}
}

// probeHosts is a control that cannot be waived.
func probeHosts() control {
	c := control{name: "Host Probes / Lifecycle Hooks", checks: []psa.CheckID{"hostProbesAndHostLifecycle"}}
	for _, handler := range [][]string{{"livenessProbe"}, {"readinessProbe"}, {"startupProbe"}, {"lifecycle", "postStart"}, {"lifecycle", "preStop"}} {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			c.fields = append(c.fields, restrictedField{in: inContainer, path: slices.Concat(handler, []string{action, "host"})})
		}
	}
	return c
}

// locator finds the fields that break a check. Kubernetes' checks only give a sentence, so it shows
// the check each restricted field alone, in a Pod that otherwise complies.
type locator struct {
	budget  *budget.Budget
	check   check
	control control
	pod     map[string]any
	found   []Field
}

func locate(b *budget.Budget, c check, of control, pod *Pod) []Field {
	l := &locator{budget: b, check: c, control: of, pod: pod.value}
	for _, f := range of.fields {
		if f.in&inMetadata != 0 {
			l.search(f, l.pod["metadata"], f.path, Field{Path: "metadata", Key: "metadata"}, func(metadata any) map[string]any {
				return map[string]any{"metadata": metadata}
			})
		}
		if f.in&inPod != 0 {
			l.search(f, l.pod["spec"], f.path, Field{Path: "spec", Key: "spec"}, func(spec any) map[string]any {
				return map[string]any{"spec": spec}
			})
		}
	}
	for _, list := range []string{"initContainers", "containers", "ephemeralContainers"} {
		for i, container := range jsonvalue.List(l.pod, "spec", list) {
			at := Field{Path: "spec." + list, Key: "spec." + list, Image: jsonvalue.String(container, "image")}.element(i, container)
			for _, f := range of.fields {
				if f.in&inContainer != 0 {
					l.search(f, container, f.path, at, func(only any) map[string]any { return l.podWith(f, only) })
				}
			}
		}
	}
	return l.found
}

func (f Field) child(step string) Field {
	f.Path, f.Key = f.Path+step, f.Key+step
	return f
}

func (f Field) element(index int, value any) Field {
	f.Path, f.Key = fmt.Sprintf("%s[%d]", f.Path, index), f.Key+"["+jsonops.ElementKey(value)+"]"
	return f
}

// podWith returns a Pod around a container that has only the field f, or lacks it.
func (l *locator) podWith(f restrictedField, container any) map[string]any {
	for _, other := range l.control.fields {
		if other.required && !slices.Equal(other.path, f.path) {
			container = jsonvalue.With(container, other.path, other.compliant)
		}
	}
	var spec any = map[string]any{"containers": []any{container}}
	if f.required && f.in&inPod != 0 && jsonvalue.Get(container, f.path...) == nil {
		if inherited := jsonvalue.Get(l.pod["spec"], f.path...); inherited != nil {
			spec = jsonvalue.With(spec, f.path, inherited)
		}
	}
	return map[string]any{"spec": spec}
}

// search follows path down from value. wrap builds a Pod that has only the given value at this place.
func (l *locator) search(f restrictedField, value any, path []string, at Field, wrap func(any) map[string]any) {
	if value == nil && !f.required || l.budget.Alloc(len(at.Key)) != nil {
		return
	}
	if len(path) == 0 {
		l.judge(f, value, at, wrap)
		return
	}
	under := func(key string) func(any) map[string]any {
		return func(inner any) map[string]any {
			if inner == nil {
				return wrap(nil)
			}
			return wrap(map[string]any{key: inner})
		}
	}
	prefix, isPrefix := strings.CutSuffix(path[0], "*")
	switch {
	case path[0] == every:
		for i, item := range jsonvalue.List(value) {
			l.search(f, item, path[1:], at.element(i, item), func(inner any) map[string]any { return wrap([]any{inner}) })
		}
	case !isPrefix:
		l.search(f, jsonvalue.Get(value, path[0]), path[1:], at.child("."+path[0]), under(path[0]))
	default:
		for _, key := range slices.Sorted(maps.Keys(jsonvalue.Object(value))) {
			switch {
			case l.control.name == volumeTypes && key != "name":
				l.search(f, jsonvalue.Get(value, key), nil, at.child("."+key), under(key))
			case l.control.name != volumeTypes && strings.HasPrefix(key, prefix):
				l.search(f, jsonvalue.Get(value, key), nil, at.child("["+key+"]"), under(key))
			}
		}
	}
}

func (l *locator) judge(f restrictedField, value any, at Field, wrap func(any) map[string]any) {
	items, isList := value.([]any)
	if isList && !f.required {
		at.Items = slices.DeleteFunc(slices.Clone(items), func(item any) bool { return !l.fails(wrap([]any{item})) })
		if len(at.Items) > 0 {
			at.Value = at.Items
			l.found = append(l.found, at)
		}
	} else if l.fails(wrap(value)) {
		at.Value = value
		l.found = append(l.found, at)
	}
}

// fails leaves out spec.os and spec.hostUsers. They turn whole checks off, and this one is known to apply.
func (l *locator) fails(value map[string]any) bool {
	const stepsPerPod = 200
	if l.budget.Step(stepsPerPod) != nil {
		return false
	}
	pod, err := NewPod(l.budget, value)
	return err == nil && !l.check.run(&pod.typed.ObjectMeta, &pod.typed.Spec).Allowed
}

func imagesOf(fields []Field) (images []string) {
	for _, f := range fields {
		if f.Image != "" {
			images = append(images, f.Image)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}
