package suite

import (
	"context"
	"reflect"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

const (
	kyvernoMergeNote = "note: the test expects Kyverno's merge, which reorders or loses what Plimsoll keeps"
	templateNote     = "note: the test expects a change to the template, which is "
)

// allowKyvernoMerge passes, with a note, a mutation's case that expects just what Kyverno's merge gives.
// An error is never excused, since it would refuse requests.
func (t *test) allowKyvernoMerge(ctx context.Context, c Case, e *expectation, r *resource, result policy.Result) Case {
	isMutation := result.Rule.Type == policy.Mutate || result.Rule.Type == policy.MutateExisting
	if !isMutation || result.Outcome == policy.Error || c.Status != Failed && len(result.Policy.Differences) == 0 {
		return c
	}
	replay := t.verdict(ctx, r, admit.Options{Operation: e.Operation, KyvernoMerges: true})
	for _, theirs := range replay.Results {
		if theirs.Rule != result.Rule || admit.Identify(admit.Target(theirs)) != admit.Identify(admit.Target(result)) {
			continue
		}
		if t.compare(e, r, replay, theirs).Status != Passed {
			continue
		}
		// A comparison overlooks empty objects, so a file that lacks one has passed already.
		own := t.verdict(ctx, r, admit.Options{Operation: e.Operation})
		if c.Status == Failed || t.expectsExactly(e, replay, theirs) && !t.expectsExactly(e, own, result) {
			c.Status, c.Reason = Passed, kyvernoMergeNote
			if result.IsLeftForPods() {
				c.Reason = templateNote + result.Message
			}
		}
	}
	return c
}

func (t *test) expectsExactly(e *expectation, verdict *admit.Verdict, result policy.Result) bool {
	object := admit.Target(result)
	if object == nil {
		object = input.Object(verdict.ObjectAfter(result.Policy))
	}
	return reflect.DeepEqual(t.expected[e.PatchedResources][admit.Identify(object)], object)
}
