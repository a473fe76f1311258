package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// planSelection is what the rules of a plan read, worked out on first use.
type planSelection struct {
	once   sync.Once
	object *jsontree.Selection
}

// Selection returns what Validate reads of the objects of a request, or nil for all of them. It looks only at
// the request's other fields. It is nil too if a rule may need the request to be forwarded.
func (s *Set) Selection(request *policy.Request) *jsontree.Selection {
	if s.forwards && len(s.planFor(forwarding, request).stepsIn(request.Namespace)) > 0 {
		return nil
	}
	p := s.planFor(policy.Validate, request)
	// A selection for each namespace would take memory for every tenant.
	if len(p.stepsIn(request.Namespace)) != len(p.clusterWide) {
		return nil
	}
	p.selection.once.Do(func() { p.selection.object = selectionOf(p.clusterWide, request.Resource.Resource) })
	return p.selection.object
}

func selectionOf(steps []step, resource string) *jsontree.Selection {
	object := new(jsontree.Selection)
	for _, step := range steps {
		program := step.member.program
		for _, i := range step.rules {
			addReads(program.Evaluators[i], eval.Reading{Object: object, Policy: program, Rule: &program.Rules[i], Resource: resource})
		}
		for _, attachment := range step.member.attachments {
			addReads(attachment, eval.Reading{Object: object, Policy: program, Resource: resource})
		}
	}
	if object.IsAll() {
		return nil
	}
	// Matching, messages and Events read these.
	object.Key("apiVersion").All()
	object.Key("kind").All()
	object.Key("metadata").AllBut("managedFields")
	return object
}

func addReads[T any](reader T, reading eval.Reading) {
	if selective, ok := any(reader).(eval.Selective); ok {
		selective.Select(reading)
	} else {
		reading.Object.All()
	}
}

// validatePartly returns the results for a request whose partial objects are enough. Otherwise it completes the request.
func (s *Set) validatePartly(ctx context.Context, request *policy.Request, env *policy.Env) (results []policy.Result, isEnough bool) {
	if request.Partial == nil {
		return nil, false
	}
	if !env.Explain && request.Partial.Selection == s.Selection(request) {
		results = s.run(ctx, policy.Validate, request, env).Results
		// Whether an update only removes finalizers depends on every field.
		mayBeReleased := request.Operation == policy.Update && slices.ContainsFunc(results, policy.Result.Blocks)
		if !request.Partial.Missed && !mayBeReleased {
			return results, true
		}
	}
	request.Complete()
	return nil, false
}
