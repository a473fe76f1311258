package clusterpolicy

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/podsecurity"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

type podSecurityCheck struct{ standard *podsecurity.Standard }

func (c *compiler) podSecurityCheck(w *kyverno.PodSecurity, path *field.Path) check {
	standard, problems := podsecurity.Compile(w, path)
	c.refuseAll(problems)
	return podSecurityCheck{standard}
}

func (p podSecurityCheck) check(s *scope, in input) policy.Result {
	const doing = "failed to apply the Pod Security Standards"
	pod, template, err := podOf(s)
	if err != nil {
		return errorResult(doing, err)
	}
	violations, err := p.standard.Check(s.run.Budget, pod, nil)
	if err == nil && len(violations) == 0 {
		return policy.Result{Outcome: policy.Pass, Message: "Validation rule '" + s.rule.name + "' passed."}
	}
	if err == nil && len(in.exceptions) > 0 {
		if violations, err = p.standard.Check(s.run.Budget, pod, in.waivers()); err == nil && len(violations) == 0 {
			return excepted(in.exceptions)
		}
	}
	if err != nil {
		return errorResult(doing, err)
	}
	controls := make([]string, len(violations))
	for i, violation := range violations {
		controls[i] = violation.ID
	}
	described, _ := json.Marshal(violations) // It holds only strings.
	level, version := p.standard.Level, p.standard.Version
	result := policy.Result{
		Outcome: policy.Fail,
		Message: fmt.Sprintf("Validation rule '%s' failed. It violates PodSecurity %q: %s", s.rule.name, level+":"+version, violations.Describe(template)),
		Detail: &policy.Detail{Properties: map[string]string{
			"standard": level, "version": version, "controls": strings.Join(controls, ","), "controlsJSON": string(described),
		}},
	}
	if s.run.Env.Explain {
		return explainPodSecurity(s, result, violations, template)
	}
	return result
}

func (in input) waivers() (waivers []podsecurity.Waiver) {
	for _, e := range in.exceptions {
		waivers = append(waivers, e.waivers...)
	}
	return waivers
}

// podOf returns the Pod, or the Pod template and its path, also where a rule matches a controller without autogen.
func podOf(s *scope) (*podsecurity.Pod, []string, error) {
	template := s.podTemplate
	if kind := s.run.Request.Kind.Kind; template == nil && kind != "Pod" {
		var isController bool
		template, isController = autogen.TemplateOf(kind)
		if !isController {
			return nil, nil, fmt.Errorf("a %s holds no Pod", kind)
		}
	}
	object, last := jsonvalue.Object(s.object, template...), eval.Once(s.run, func(*eval.Run) *lastPod { return new(lastPod) })
	if last.pod != nil && jsonops.Same(object, last.object) {
		return last.pod, template, last.pod.Charge(s.run.Budget)
	}
	pod, err := podsecurity.NewPod(s.run.Budget, object)
	last.object, last.pod = object, pod
	return pod, template, err
}

// lastPod lets the rules of a request share the typed form of its Pod.
type lastPod struct {
	object map[string]any
	pod    *podsecurity.Pod
}
