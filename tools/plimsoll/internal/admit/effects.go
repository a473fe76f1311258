package admit

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// effects adds the results of the rules that write other objects. A dry run or a denied review triggers none.
func (c *Chain) effects(ctx context.Context, stages []stage, v *Verdict, options Options) {
	if v.Resource.Review != nil && (v.Request.DryRun || !v.Decision.Allowed) {
		return
	}
	for _, s := range stages {
		request, env := c.prepare(s, v, options)
		// A rule that mutates its own trigger has already given its result in the mutation phase.
		v.Results = append(v.Results, slices.DeleteFunc(s.set.Effects(ctx, request, env), func(r policy.Result) bool { return r.Rule.Effect.OnItself })...)
	}
}

// Written returns the objects that a result generates, or the existing one as it changes it.
func Written(result policy.Result) (objects []input.Object) {
	if result.Detail == nil {
		return nil
	}
	for _, generated := range result.Detail.Generated {
		objects = append(objects, generated.Object)
	}
	if target := result.Detail.Target; target != nil && target.After != nil {
		objects = append(objects, target.After)
	}
	return objects
}

// Written returns the objects of all the results.
func (v *Verdict) Written() (objects []input.Object) {
	for _, result := range v.Results {
		objects = append(objects, Written(result)...)
	}
	return objects
}

// Target returns the existing object that a result is about, as the rule leaves it, or nil.
func Target(result policy.Result) input.Object {
	switch {
	case result.Detail == nil || result.Detail.Target == nil:
		return nil
	case result.Detail.Target.After != nil:
		return result.Detail.Target.After
	}
	return result.Detail.Target.Before
}

// Identify names an object.
func Identify(object input.Object) Subject {
	return Subject{APIVersion: object.String("apiVersion"), Kind: object.String("kind"), Namespace: object.Namespace(), Name: object.Name()}
}
