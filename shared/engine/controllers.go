package engine

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const testsKind = "the rule tests the kind"

// spareController turns the result of an autogen rule into a skip, and undoes its change, where that is right for a Pod
// but not for its controller. The rule still applies to the Pods when they are created.
func spareController(run *eval.Run, rule int, before map[string]any, result *policy.Result) {
	var reason string
	switch {
	case result.Outcome == policy.Fail || result.Outcome == policy.Error:
		reason = whyNotRefused(run, rule)
	case changed(*result) && !run.Env.KyvernoMerges && !run.Pinning:
		if reason = whyNotChanged(run, rule, before); reason != "" {
			run.SetObject(before)
		}
	}
	if reason == "" {
		return
	}
	skip := eval.LeaveForPods(policy.Result{Policy: result.Policy, Rule: result.Rule, Message: reason})
	if result.Detail != nil && len(result.Detail.Values) > 0 {
		skip.Detail = &policy.Detail{Values: result.Detail.Values}
	}
	*result = skip
}

// whyNotRefused finds out whether a failure comes only from the name or the kind that autogen gave the Pod.
func whyNotRefused(run *eval.Run, rule int) string {
	passes := func(supposing eval.Supposition) bool {
		trial, ok := retry(run, rule, run.Request.Object, supposing)
		return ok && !trial.WithheldPost() && !slices.ContainsFunc(trial.Results, func(r policy.Result) bool { return r.Outcome == policy.Fail })
	}
	switch mentions := run.Policy.Mentions; {
	case mentions.Metadata && passes(eval.Supposition{GeneratedName: true}):
		return "the result depends on their names"
	case mentions.Kind && passes(eval.Supposition{ControllerKind: true}):
		return testsKind
	}
	return ""
}

// whyNotChanged finds out whether the change that a rule has just made must stay out of the template.
func whyNotChanged(run *eval.Run, rule int, before map[string]any) string {
	after := run.Request.Object
	if damage := autogen.Damage(run.Request.Kind.GroupKind(), before, after); damage != "" {
		return damage
	}
	agrees := func(trial *eval.Run) bool { return patch.Equal(trial.Request.Object, after) }
	if run.Policy.Mentions.Kind {
		if trial, ok := retry(run, rule, before, eval.Supposition{ControllerKind: true}); ok && !trial.WithheldPost() && !agrees(trial) {
			return testsKind
		}
	}
	// A second run that fails, as one that reads a removed key does, would refuse the Pods.
	if again, ok := retry(run, rule, after, eval.Supposition{Later: true}); ok && agrees(again) {
		return ""
	}
	switch afresh, ok := retry(run, rule, before, eval.Supposition{Later: true}); {
	case ok && agrees(afresh):
		return "the rule would change each Pod again"
	case ok && !afresh.WithheldPost() && !run.Policy.PatchesControllers:
		return "the rule writes another value each time, so every update would replace the Pods"
	}
	// Either the rule cannot be tried, or its author spelt out the template and so wants the rollout.
	return ""
}

// retry runs a rule of the current policy on an object, with no other effect. If it gives an error or time runs out, ok is false.
func retry(run *eval.Run, rule int, object map[string]any, supposing eval.Supposition) (trial *eval.Run, ok bool) {
	trial = newTrial(run, object)
	trial.Policy, trial.Attachments, trial.Supposing = run.Policy, run.Attachments, supposing
	if supposing.Later {
		trial.Request.UID += "0"
	}
	evaluate(trial, rule)
	return trial, !slices.ContainsFunc(trial.Results, eval.Failed) && trial.Context.Err() == nil
}
