package admit

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// Verdict is what the policies made of one resource.
type Verdict struct {
	Resource input.Resource
	// Request holds the object as it was before any mutation.
	Request *policy.Request
	// Object is the object after every mutation.
	Object map[string]any
	// Results has those of mutation first, in the order that they ran.
	Results []policy.Result
	// Decision is what the API server would be told. If a mutation refuses the request, validation does not count.
	Decision engine.Decision
	// FromServer is set if a server decided. It may have left out results.
	FromServer bool

	mutations int
}

// Verdicts judges resources, and calls visit with each verdict in their order. It stops at the first error, which it returns.
type Verdicts func(visit func(*Verdict) error) error

// Also shows each verdict to another visitor first.
func (all Verdicts) Also(first func(*Verdict) error) Verdicts {
	return func(visit func(*Verdict) error) error {
		return all(func(v *Verdict) error {
			if err := first(v); err != nil {
				return err
			}
			return visit(v)
		})
	}
}

// Subject names a resource.
type Subject struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// String gives Kind/namespace/name, without the parts that are empty.
func (s Subject) String() string {
	text := s.Name
	for _, part := range []string{s.Namespace, s.Kind} {
		if part != "" {
			text = part + "/" + text
		}
	}
	return text
}

// Subject names the resource. A JSON payload has only a name, which is that of its file.
func (v *Verdict) Subject() Subject { return subjectOf(v.Resource, v.Request) }

// Subject names a resource as its Verdict will.
func (c *Chain) Subject(resource input.Resource) Subject {
	return subjectOf(resource, c.request(resource))
}

func subjectOf(resource input.Resource, request *policy.Request) Subject {
	if request.Payload != nil {
		return Subject{Name: resource.File}
	}
	object := input.Object(request.Subject())
	subject := Subject{
		APIVersion: request.Kind.GroupVersion().String(), Kind: request.Kind.Kind,
		Name: cmp.Or(request.Name, object.Name(), object.String("metadata", "generateName")),
	}
	if request.IsNamespaced() {
		subject.Namespace = request.Namespace
	}
	return subject
}

// Mutated reports whether any rule changed the object.
func (v *Verdict) Mutated() bool {
	return slices.ContainsFunc(v.Results, Changed) || v.FromServer && !reflect.DeepEqual(v.Object, v.Request.Object)
}

// ObjectAfter returns the object as one policy left it, with the changes of those before it.
// As in Kyverno's CLI, MutatingPolicies count as one.
func (v *Verdict) ObjectAfter(info *policy.Info) map[string]any {
	if info.Traits.JointMutation {
		return v.Object
	}
	current, after := v.Request.Object, v.Object
	for _, result := range v.Results[:v.mutations] {
		if Changed(result) {
			current = result.Detail.After
		}
		if result.Policy == info {
			after = current
		}
	}
	return after
}

// Changed reports whether a result is that of a mutation that changed the object.
func Changed(result policy.Result) bool {
	return result.Detail != nil && result.Detail.After != nil
}

// Relevant returns the results without those that would clutter an explanation: the autogen rules for
// other kinds, and an unnamed rule for Pods when one of its autogen rules applies instead.
func (v *Verdict) Relevant() []policy.Result {
	forOtherKinds := func(result policy.Result) bool {
		return result.Outcome == policy.NoMatch && !slices.ContainsFunc(result.Rule.Targets, func(target policy.Target) bool {
			return wildcard.Match(target.Kind, v.Request.Kind.Kind) || wildcard.Match(target.Resource, v.Request.Resource.Resource)
		})
	}
	hasAutogen := map[*policy.Info]bool{}
	for _, result := range v.Results {
		if result.Rule.Autogen && !forOtherKinds(result) {
			hasAutogen[result.Policy] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(v.Results), func(result policy.Result) bool {
		return forOtherKinds(result) && (result.Rule.Autogen || result.Rule.Name == "" && hasAutogen[result.Policy])
	})
}
