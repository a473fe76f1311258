// Package deletion compiles what all the kinds that delete have in common: the schedule, the
// propagation policy, and the annotations that limit a run.
package deletion

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Compile sets the program's Deletion.
func Compile(source eval.Source, cron string, propagation *metav1.DeletionPropagation) (problems field.ErrorList) {
	info, path := &source.Program.Info, field.NewPath("spec")
	info.Deletion = &policy.Deletion{Propagation: propagation}
	var err error
	if cron == "" {
		problems = append(problems, field.Required(path.Child("schedule"), ""))
	} else if info.Deletion.Schedule, err = parseSchedule(cron); err != nil {
		problems = append(problems, field.Invalid(path.Child("schedule"), cron[:min(len(cron), 100)], "not in proper cron format: "+err.Error()))
	}
	known := []metav1.DeletionPropagation{metav1.DeletePropagationForeground, metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan}
	if propagation != nil && !slices.Contains(known, *propagation) {
		problems = append(problems, field.NotSupported(path.Child("deletionPropagationPolicy"), *propagation, known))
	}
	for _, key := range slices.Sorted(maps.Keys(info.Annotations)) {
		if problem := applyAnnotation(info.Deletion, key, info.Annotations[key]); problem != "" {
			problems = append(problems, field.Invalid(field.NewPath("metadata", "annotations").Key(key), field.OmitValueType{}, problem))
		}
	}
	for _, key := range []string{policy.DryRunAnnotation, policy.MaxDeletionsAnnotation} {
		if bytes.Contains(source.Labels, []byte(`"`+key+`"`)) {
			problems = append(problems, field.Forbidden(field.NewPath("metadata", "labels").Key(key), "it restrains nothing as a label; make it an annotation"))
		}
	}
	return problems
}

// applyAnnotation refuses an annotation with a typo, since ignoring it would delete more than was meant.
func applyAnnotation(d *policy.Deletion, key, value string) (problem string) {
	switch key {
	case policy.DryRunAnnotation:
		d.DryRun = value == "true"
		if !d.DryRun && value != "false" {
			return `must be "true" or "false"`
		}
	case policy.MaxDeletionsAnnotation:
		limit, err := strconv.Atoi(value)
		d.MaxDeletions = &limit
		if err != nil || limit < 0 {
			return "must be a whole number from 0 up"
		}
	case policy.LiveReadsAnnotation, policy.ReadOnlyPostsAnnotation, hold.Annotation:
	default:
		if strings.HasPrefix(strings.ToLower(key), "plimsoll") {
			return "unknown annotation; expected " + policy.DryRunAnnotation + " or " + policy.MaxDeletionsAnnotation
		}
	}
	return ""
}

// Select is the result for an object that meets a policy's conditions. It is an error if they were met
// while a lookup gave no data, since the cause may be a misspelt name and not an object that is gone.
func Select(run *eval.Run) policy.Result {
	if run.Missing != nil {
		return policy.Result{Outcome: policy.Error, Message: "the conditions hold, but data is missing: " + run.Missing.Error()}
	}
	return policy.Result{Outcome: policy.Pass, Message: "the resource is selected for deletion"}
}

// IsOutsideNamespaces reports whether an object neither is in a namespace nor is one. A policy that selects by namespace
// never deletes such an object, although a webhook with the same selector would be called for it.
func IsOutsideNamespaces(request *policy.Request) bool {
	return !request.IsNamespaced() && !request.IsNamespace()
}

// IsMetadata reports whether a top-level key is one that a metadata-only list returns.
func IsMetadata(key string) bool { return key == "metadata" || key == "apiVersion" || key == "kind" }
