// Package podsecurity applies the Pod Security Standards, less the controls that a policy waives.
//
// Kubernetes' own checks decide. A waiver works by showing a check a copy of the Pod in which
// the waived fields comply, so whatever it does not cover still fails.
package podsecurity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	psaapi "k8s.io/pod-security-admission/api"
	psa "k8s.io/pod-security-admission/policy"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Standard is a level at a version, with a rule's own waivers.
type Standard struct {
	Level, Version string
	checks         []check
	waivers        []Waiver
}

type check struct {
	id  psa.CheckID
	run psa.CheckPodFn
}

// Violation is a check that a Pod failed. Its JSON is an entry of the report property controlsJSON.
type Violation struct {
	ID string
	// Name is the control's, as an exclusion spells it.
	Name string
	// Images are those of the containers that break the check, whether they are waived or not.
	Images []string
	Reason string  `json:"-"`
	Detail string  `json:"-"`
	Fields []Field `json:"-"`
}

// Violations is what Check found.
type Violations []Violation

// Describe names each forbidden field. template is the path of the Pod template, if the object is not a Pod.
func (v Violations) Describe(template []string) string {
	prefix := strings.Join(append(slices.Clone(template), ""), ".")
	var text strings.Builder
	for _, violation := range v {
		detail := violation.Detail
		if len(violation.Fields) > 0 {
			fields := make([]string, len(violation.Fields))
			for i, f := range violation.Fields {
				fields[i] = f.describe(prefix)
			}
			detail = "field error list: [" + strings.Join(fields, ", ") + "]"
		}
		fmt.Fprintf(&text, "(Forbidden reason: %s, %s)", violation.Reason, detail)
	}
	return text.String()
}

// Compile prepares a podSecurity rule.
func Compile(spec *kyverno.PodSecurity, path *field.Path) (*Standard, field.ErrorList) {
	s := &Standard{Level: spec.Level, Version: cmp.Or(spec.Version, psaapi.VersionLatest)}
	var problems field.ErrorList
	s.waivers, problems = CompileWaivers(spec.Exclude, path.Child("exclude"))
	level, err := psaapi.ParseLevel(s.Level)
	if err != nil {
		problems = append(problems, field.NotSupported(path.Child("level"), s.Level, []psaapi.Level{psaapi.LevelPrivileged, psaapi.LevelBaseline, psaapi.LevelRestricted}))
	}
	version, err := psaapi.ParseVersion(s.Version)
	if err != nil {
		problems = append(problems, field.Invalid(path.Child("version"), s.Version, err.Error()))
	}
	s.checks = checksFor(level, version)
	return s, problems
}

// checksFor also keeps a baseline check that a restricted one supersedes, because each is waived separately.
func checksFor(level psaapi.Level, version psaapi.Version) []check {
	var checks []check
	for _, candidate := range psa.DefaultChecks() {
		if psaapi.CompareLevels(candidate.Level, level) > 0 {
			continue
		}
		for _, versioned := range slices.Backward(candidate.Versions) {
			if !version.Older(versioned.MinimumVersion) {
				checks = append(checks, check{candidate.ID, versioned.CheckPod})
				break
			}
		}
	}
	return checks
}

// Pod is an object's metadata and spec in both forms that checks and waivers need.
type Pod struct {
	value map[string]any
	typed corev1.PodTemplateSpec
}

// NewPod reads a Pod or a Pod template.
func NewPod(b *budget.Budget, object map[string]any) (*Pod, error) {
	pod := &Pod{value: map[string]any{
		"metadata": map[string]any{"annotations": jsonvalue.Get(object, "metadata", "annotations")},
		"spec":     object["spec"],
	}}
	if err := jsonops.Charge(b, pod.value); err != nil {
		return nil, err
	}
	if err := convert(pod.value, &pod.typed); err != nil {
		return nil, fmt.Errorf("the Pod spec is not valid: %w", err)
	}
	return pod, nil
}

// Charge spends what NewPod did, for a Pod that is used again.
func (p *Pod) Charge(b *budget.Budget) error { return jsonops.Charge(b, p.value) }

// Check returns what the Pod violates, beyond the Standard's waivers and the extra ones.
func (s *Standard) Check(b *budget.Budget, pod *Pod, extra []Waiver) (Violations, error) {
	var violations Violations
	for _, c := range s.checks {
		result := c.run(&pod.typed.ObjectMeta, &pod.typed.Spec)
		if result.Allowed {
			continue
		}
		rest := pod
		if value, waived := waive(b, pod.value, c.id, slices.Concat(s.waivers, extra)); waived {
			var err error
			if rest, err = NewPod(b, value); err != nil {
				return nil, err
			}
			if result = c.run(&rest.typed.ObjectMeta, &rest.typed.Spec); result.Allowed {
				continue
			}
		}
		of := controlOf(c.id)
		fields := locate(b, c, of, pod)
		images := imagesOf(fields)
		if rest != pod {
			fields = locate(b, c, of, rest)
		}
		violations = append(violations, Violation{
			ID: string(c.id), Name: of.name, Images: images, Reason: result.ForbiddenReason, Detail: result.ForbiddenDetail, Fields: fields,
		})
	}
	return violations, b.Err()
}
