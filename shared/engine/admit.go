package engine

import "github.com/plimsoll-io/plimsoll/shared/policy"

// Phases says how a request is mutated and validated. A webhook has one of the two, and leaves the other nil.
type Phases struct {
	Mutate func(*policy.Request) (map[string]any, []policy.Result)
	// PinImages, if set, follows Mutate.
	PinImages func(*policy.Request) (map[string]any, []policy.Result)
	Validate  func(*policy.Request) []policy.Result
	// FromFile is set for an object that no API server has sent, so that every field of it can change.
	FromFile bool
	// KeepGoing also validates what a mutation has refused, for a report on every policy. The decision stays the same.
	KeepGoing bool
}

// Verdict is what the phases made of a request.
type Verdict struct {
	Decision
	// Object is the request's after mutation. It is unchanged if a mutation has refused it, unless KeepGoing is set.
	Object                 map[string]any
	Mutations, Validations []policy.Result
}

// Admit mutates and then validates, as the API server does. The webhooks, the gRPC API and the CLI all decide by it.
func Admit(request *policy.Request, phases Phases) Verdict {
	v := Verdict{Decision: Decision{Allowed: true}, Object: request.Object}
	var pins []policy.Result
	if phases.Mutate != nil && (phases.FromFile || request.IsMutable()) {
		var object map[string]any
		object, v.Mutations = phases.Mutate(request)
		v.Decision = Decide(request, v.Mutations)
		if !v.Allowed && !phases.KeepGoing {
			return v
		}
		if !phases.FromFile {
			object = request.KeepFixedFields(object)
		}
		mutated := *request
		mutated.Object = object
		if phases.PinImages != nil {
			if pins = v.pin(request, &mutated, phases); !v.Allowed && !phases.KeepGoing {
				return v
			}
		}
		v.Object = mutated.Object
		request = &mutated
	}
	if phases.Validate == nil {
		return v
	}
	v.Validations = withPins(phases.Validate(request), pins)
	if v.Allowed {
		warnings := v.Warnings
		v.Decision = Decide(request, v.Validations)
		v.Warnings = append(warnings, v.Warnings...)
	}
	return v
}

// pin changes the object of mutated. Of its results only the refusals count, since validation gives the others again.
func (v *Verdict) pin(request, mutated *policy.Request, phases Phases) []policy.Result {
	object, pins := phases.PinImages(mutated)
	if len(pins) == 0 {
		return nil
	}
	if mutated.Object = object; !phases.FromFile {
		mutated.Object = request.KeepFixedFields(object)
	}
	for _, result := range pins {
		if result.Blocks() {
			v.Mutations = append(v.Mutations, result)
		}
	}
	if v.Allowed {
		v.Decision = Decide(request, v.Mutations)
	}
	return pins
}
