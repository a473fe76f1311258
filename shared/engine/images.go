package engine

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// verifiedAnnotation is written for the tools that look for it. It is never read, since a requester can write it too.
const verifiedAnnotation = "kyverno.io/verify-images"

// PinImages runs the rules that add digests to images, and returns the final object. It goes after all mutations.
// If wanted is not nil, it picks the policies.
func (s *Set) PinImages(ctx context.Context, request *policy.Request, env *policy.Env, wanted func(*policy.Info) bool) (map[string]any, []policy.Result) {
	steps := s.imageSteps(request, func(info *policy.Info, rule *policy.Rule) bool {
		return rule.PinsImages && (wanted == nil || wanted(info))
	})
	if len(steps) == 0 || request.Object == nil {
		return request.Object, nil
	}
	// A verifyImages rule that audits only adds to the annotation here, which is not worth a wait. Validation judges it.
	postponing := eval.NewPostponing(ctx)
	run := s.newRun(postponing, request, env)
	run.Pinning = true
	runSteps(run, steps)
	run.Results = slices.DeleteFunc(run.Results, func(result policy.Result) bool { return postponing.Has(result.Rule) })
	annotate(run)
	return run.Request.Object, run.Results
}

// imageSteps picks from the validation rules that the request fits.
func (s *Set) imageSteps(request *policy.Request, wanted func(*policy.Info, *policy.Rule) bool) (steps []step) {
	for _, next := range s.planFor(policy.Validate, request).stepsIn(request.Namespace) {
		var rules []int
		for _, i := range next.rules {
			if program := next.member.program; program.Rules[i].VerifiesImages && wanted(&program.Info, &program.Rules[i]) {
				rules = append(rules, i)
			}
		}
		if next.rules = rules; len(rules) > 0 {
			steps = append(steps, next)
		}
	}
	return steps
}

// annotate records what this request's rules made of each image. A failure outweighs a pass, and a pass a skip.
func annotate(run *eval.Run) {
	marks := map[string]policy.Outcome{}
	for _, result := range run.Results {
		if result.Detail == nil {
			continue
		}
		for image, outcome := range result.Detail.Images {
			if old, found := marks[image]; !found || old == policy.Skip || outcome == policy.Fail {
				marks[image] = outcome
			}
		}
	}
	if len(marks) > 0 {
		text, _ := json.Marshal(marks) // Strings always encode.
		run.SetObject(jsonvalue.Object(jsonvalue.With(run.Request.Object, []string{"metadata", "annotations", verifiedAnnotation}, string(text))))
	}
}

// withPins leaves one result for a rule that has both pinned and validated: the refusal if pinning ended in one,
// and else that of validation, with the change.
func withPins(validations, pins []policy.Result) []policy.Result {
	for _, pin := range pins {
		at := slices.IndexFunc(validations, func(result policy.Result) bool { return result.Rule == pin.Rule })
		switch {
		case at < 0:
		case pin.Blocks():
			validations = slices.Delete(validations, at, at+1)
		case changed(pin):
			detail := policy.Detail{}
			if validations[at].Detail != nil {
				detail = *validations[at].Detail
			}
			detail.Before, detail.After, validations[at].Detail = pin.Detail.Before, pin.Detail.After, &detail
		}
	}
	return validations
}

// MeetRequired passes each result that fails only for images which another ImageValidatingPolicy verifies. It runs
// those of the Set that are not among the results, so it does not matter which webhook has which policy.
func (s *Set) MeetRequired(ctx context.Context, request *policy.Request, env *policy.Env, results []policy.Result) {
	if !meetRequired(results, results) {
		return
	}
	run := s.newRun(withoutSpans(ctx), request, dryRun(env))
	runSteps(run, s.imageSteps(request, func(info *policy.Info, _ *policy.Rule) bool {
		return !info.Traits.NamedRules && !slices.ContainsFunc(results, func(result policy.Result) bool { return result.Policy == info })
	}))
	meetRequired(results, slices.Concat(results, run.Results))
}

func meetRequired(results, others []policy.Result) (someLeft bool) {
	for i, result := range results {
		if result.Detail == nil || len(result.Detail.Unverified) == 0 {
			continue
		}
		verified := map[string]policy.Outcome{}
		for _, other := range others {
			// A tenant cannot vouch for an image to a cluster-wide policy.
			if other.Detail != nil && (other.Policy.Namespace == "" || result.Policy.Namespace != "") {
				maps.Copy(verified, other.Detail.Images)
			}
		}
		if slices.ContainsFunc(result.Detail.Unverified, func(image string) bool { return verified[image] != policy.Pass }) {
			someLeft = true
			continue
		}
		detail := *result.Detail
		detail.Unverified, detail.Mismatches = nil, nil
		results[i].Outcome, results[i].Message, results[i].Detail = policy.Pass, "success", &detail
	}
	return someLeft
}
