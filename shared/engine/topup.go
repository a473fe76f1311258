package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// onceAnnotation lists the policies that a top-up would apply to their own result, such as one that strips the first part
// of an image's name. A top-up cannot detect that, and may run on another replica, so the list is kept on the object.
const onceAnnotation = "plimsoll.io/mutated-once"

func onceEntry(info *policy.Info) string { return info.Kind.Kind + "/" + info.Key() }

func onceEntries(object map[string]any) []string {
	return strings.Fields(jsonvalue.String(object, "metadata", "annotations", onceAnnotation))
}

// updateOnceAnnotation tries a top-up of the steps at some indexes, and annotates the object with those that would change it.
// It also removes their wrong entries, so that a requester cannot use the annotation to exempt an injected container.
func updateOnceAnnotation(run *eval.Run, steps []step, indexes []int) {
	object := run.Request.Object
	if len(indexes) == 0 || jsonvalue.Object(object, "metadata") == nil {
		return
	}
	marks, isChanged := onceEntries(object), slices.ContainsFunc(run.Results, changed)
	for _, i := range indexes {
		mark := onceEntry(&steps[i].member.program.Info)
		marks = slices.DeleteFunc(marks, func(other string) bool { return other == mark })
		if !isChanged {
			continue
		}
		trial := newTrial(run, object)
		topUp(trial, steps[i:])
		if !patch.Equal(trial.Request.Object, object) {
			marks = append(marks, mark)
		}
	}
	if slices.Equal(marks, onceEntries(object)) {
		return
	}
	annotations := map[string]any{}
	maps.Copy(annotations, jsonvalue.Object(object, "metadata", "annotations"))
	annotations[onceAnnotation] = strings.Join(marks, " ")
	if len(marks) == 0 {
		delete(annotations, onceAnnotation)
	}
	run.SetObject(jsonvalue.Object(jsonvalue.With(object, []string{"metadata", "annotations"}, annotations)))
}

// topUp runs the policy of the first step. Only the changes that it keeps give results: the rest were reported the first time.
func topUp(run *eval.Run, steps []step) {
	// The policy's calls have had their effect already.
	own, env := steps[0], run.Env
	run.Env = dryRun(env)
	defer func() { run.Env = env }()
	for i := range own.rules {
		before, reported := run.Request.Object, len(run.Results)
		runPolicy(run, own.member, own.rules[i:i+1])
		if !slices.ContainsFunc(run.Results[reported:], changed) {
			run.Results = run.Results[:reported]
			continue
		}
		again := step{member: own.member, rules: own.rules[i : i+1]}
		later := slices.Concat([]step{{member: own.member, rules: own.rules[i+1:]}}, steps[1:])
		after := run.Request.Object
		repeated, ok := try(run, after, []step{again})
		// A later rule that fails changes nothing, so its error does not matter.
		final, _ := try(run, after, later)
		if !ok || run.Context.Err() != nil || !keepsChange(before, after, repeated) || !keepsChange(before, after, final) {
			run.SetObject(before)
			run.Results = run.Results[:reported]
		}
	}
}

// try returns what steps make of an object, with no other effect.
// If a rule fails or time runs out, ok is false and final means nothing.
func try(run *eval.Run, object map[string]any, steps []step) (final map[string]any, ok bool) {
	trial := newTrial(run, object)
	runSteps(trial, steps)
	failed := slices.ContainsFunc(trial.Results, eval.Failed)
	return trial.Request.Object, !failed && trial.Context.Err() == nil
}

func newTrial(run *eval.Run, object map[string]any) *eval.Run {
	request, ctx := *run.Request, withoutSpans(run.Context)
	request.Object = object
	return &eval.Run{Context: ctx, Env: dryRun(run.Env), Request: &request, Budget: budget.New(ctx), Globals: run.Globals, Pinning: run.Pinning}
}

func dryRun(env *policy.Env) *policy.Env {
	dry := *env
	dry.DryRun = true
	return &dry
}

// keepsChange reports whether final agrees with after wherever that differs from before.
func keepsChange(before, after, final any) bool {
	if patch.Equal(before, after) || patch.Equal(after, final) {
		return true
	}
	switch after := after.(type) {
	case map[string]any:
		was, is := jsonvalue.Object(before), jsonvalue.Object(final)
		for _, fields := range []map[string]any{was, after} {
			for key := range fields {
				if !keepsChange(was[key], after[key], is[key]) {
					return false
				}
			}
		}
		return true
	case []any:
		was, is := jsonvalue.List(before), jsonvalue.List(final)
		if len(was) != len(after) {
			return false
		}
		for i, item := range after {
			if !keepsChange(counterpart(was, i, item), item, counterpart(is, i, item)) {
				return false
			}
		}
		return true
	}
	return false
}

// counterpart finds in another version of a list the item that was at index i. A patch can move named items.
func counterpart(list []any, i int, item any) any {
	name := jsonvalue.String(item, "name")
	sameName := func(other any) bool { return jsonvalue.String(other, "name") == name }
	if i < len(list) && sameName(list[i]) {
		return list[i]
	}
	if at := slices.IndexFunc(list, sameName); name != "" && at >= 0 {
		return list[at]
	}
	return nil
}
