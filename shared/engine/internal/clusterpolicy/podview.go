package clusterpolicy

import (
	"maps"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// asPod returns the object as the rule sees it: under autogen, the Pod that it would make.
func (s *evaluation) asPod(object map[string]any) map[string]any {
	return autogen.Pod(s.run, object, s.podTemplate)
}

// edited applies an edit to the object. Under autogen it edits the Pod, and puts the result into the template.
func (s *scope) edited(e edit) (map[string]any, error) {
	if s.podTemplate == nil {
		return e.apply(s, s.object)
	}
	onPod := s.withEvaluation(func(changed *evaluation) {
		changed.object, changed.oldObject, changed.podTemplate = s.asPod(s.object), s.asPod(s.oldObject), nil
	})
	pod, err := e.apply(onPod, onPod.object)
	if err != nil {
		return nil, err
	}
	return autogen.WithPod(s.object, s.podTemplate, pod), nil
}

// dataFor serves published policies that write request."object".metadata on purpose, to exempt a controller by its own
// labels. Such an expression sees the labels and annotations of the Pod, and those of the controller that the Pod lacks.
func (s *scope) dataFor(variable template.Variable, data any) any {
	variables, isScope := data.(jmespath.Scope)
	if !isScope || s.rule.podTemplate == nil || !strings.Contains(variable.Source, `bject".metadata`) {
		return data
	}
	if s.podTemplate == nil {
		return withControllerLabels{variables, s.run.Request.Subject(), s.run.Request.OldObject}
	}
	if s.object == nil {
		return withControllerLabels{variables, s.oldObject, s.oldObject}
	}
	return withControllerLabels{variables, s.object, s.oldObject}
}

type withControllerLabels struct {
	jmespath.Scope
	object, oldObject map[string]any
}

// Field takes no short cut, so that Lookup is called.
func (withControllerLabels) Field(_, _ string) (any, bool) { return nil, false }

func (w withControllerLabels) Lookup(name string) (any, bool, error) {
	value, found, err := w.Scope.Lookup(name)
	if name != "request" || err != nil {
		return value, found, err
	}
	for key, controller := range map[string]map[string]any{"object": w.object, "oldObject": w.oldObject} {
		for _, part := range []string{"labels", "annotations"} {
			pairs := maps.Clone(jsonvalue.Object(controller, "metadata", part))
			if pairs != nil && jsonvalue.Object(value, key) != nil {
				maps.Copy(pairs, jsonvalue.Object(value, key, "metadata", part))
				value = jsonvalue.With(value, []string{key, "metadata", part}, pairs)
			}
		}
	}
	return value, found, nil
}
