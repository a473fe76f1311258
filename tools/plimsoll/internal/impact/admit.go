package impact

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// step is one request on its way through the API server.
type step struct {
	request policy.Request
	// mutated is set if the object has been through the stored mutations.
	mutated bool
	// inject, if set, stands for other webhooks, and complete for the API server's defaults and admission plugins.
	inject, complete func(object map[string]any) map[string]any
}

// refusal is a request and the results that block it.
type refusal struct {
	// request is the one that validation saw.
	request *policy.Request
	results []policy.Result
}

// attempt sends requests by one set of policies. It goes on past a refusal, to find every rule that is in the way.
type attempt struct {
	*runner
	policies inForce
	refusals []refusal
	// intercepted is set once Plimsoll has seen a request.
	intercepted bool
}

// comparison is the same requests, made before and after the change.
type comparison struct {
	send          func(*attempt)
	before, after *attempt
}

func (r *runner) compare(send func(*attempt)) comparison {
	c := comparison{send, &attempt{runner: r, policies: r.change.before}, &attempt{runner: r, policies: r.change.after}}
	send(c.before)
	send(c.after)
	return c
}

// send returns the object as it would be stored.
func (a *attempt) send(ctx context.Context, s step) map[string]any {
	ctx, cancel := context.WithTimeout(ctx, policy.MaxTimeout)
	defer cancel()
	lookups := a.watchLookups()
	env, request := &lookups.env, a.classified(s.request)
	validated := request
	verdict := engine.Admit(request, engine.Phases{
		KeepGoing: true,
		Mutate:    func(*policy.Request) (map[string]any, []policy.Result) { return a.mutate(ctx, s, env) },
		PinImages: func(mutated *policy.Request) (map[string]any, []policy.Result) {
			if a.installation.Exempts(ctx, mutated, env) != "" {
				return mutated.Object, nil
			}
			return a.policies.webhook.PinImages(ctx, mutated, env, nil)
		},
		Validate: func(mutated *policy.Request) []policy.Result {
			validated = withIdentity(*mutated)
			return a.validate(ctx, validated, env)
		},
	})
	lookups.noteTimeout(ctx)
	a.noteUndecided(validated, lookups)
	blocking := slices.DeleteFunc(slices.Concat(verdict.Mutations, verdict.Validations), func(result policy.Result) bool {
		return !result.Blocks() || lookups.failed[result.Rule] != nil
	})
	if len(blocking) > 0 {
		a.refusals = append(a.refusals, refusal{validated, blocking})
	}
	return validated.Object
}

// classified sets the fields that admission works out for itself.
func (r *runner) classified(request policy.Request) *policy.Request {
	if parent := r.apis.Find(request.Resource); parent != nil && request.Subresource != "" {
		request.ParentKind = parent.Kind
	}
	request.OnlyByName = r.installation.Settings.OnlyByName(&request)
	return &request
}

func (a *attempt) mutate(ctx context.Context, s step, env *policy.Env) (_ map[string]any, results []policy.Result) {
	request := a.classified(s.request)
	run := func(set *engine.Set, request policy.Request, partOf func(*policy.Info) engine.Part) map[string]any {
		object, more := set.MutateParts(ctx, &request, env, partOf)
		results = append(results, more...)
		return object
	}
	partOf := func(info *policy.Info) engine.Part {
		if s.mutated && !a.change.fromFiles[info] {
			return engine.TopUp
		}
		return engine.Apply
	}
	request.Object = run(a.policies.native, seenByAPIServer(request), partOf)
	isIntercepted := a.installation.Exempts(ctx, request, env) == ""
	if isIntercepted {
		request.Object = run(a.policies.webhook, *request, partOf)
	}
	if own := request.Object; s.inject != nil {
		// The API server calls Plimsoll again after another webhook's change.
		if request.Object = s.inject(own); isIntercepted && !reflect.DeepEqual(own, request.Object) {
			request.Object = run(a.policies.webhook, *request, topUp)
		}
	}
	if s.complete != nil && !reflect.DeepEqual(request.Object, s.request.Object) {
		request.Object = s.complete(request.Object)
	}
	return request.Object, results
}

func topUp(info *policy.Info) engine.Part {
	if info.Reinvocation == policy.ReinvokeNever {
		return engine.Omit
	}
	return engine.TopUp
}

// seenByAPIServer undoes what Plimsoll's settings hide.
func seenByAPIServer(request *policy.Request) policy.Request {
	whole := *request
	whole.OnlyByName = false
	return whole
}

func (a *attempt) validate(ctx context.Context, request *policy.Request, env *policy.Env) []policy.Result {
	results := a.policies.native.Validate(ctx, new(seenByAPIServer(request)), env)
	if a.installation.Exempts(ctx, request, env) != "" {
		return results
	}
	a.intercepted = true
	return append(results, a.policies.webhook.Validate(ctx, request, env)...)
}

// What the API server and the controllers choose at random.
const (
	nameSuffix   = "x7k2p"
	revisionHash = "5d8f7c9b6d"
	newUID       = "00000000-0000-4000-8000-000000000000"
	// maxGeneratedPrefix leaves room for the suffix in a name of 63 characters.
	maxGeneratedPrefix = 58
)

// withIdentity gives a new object the name and the fields that it gets between mutation and validation.
func withIdentity(request policy.Request) *policy.Request {
	if request.Operation != policy.Create || request.Subresource != "" || jsonvalue.String(request.Object, "metadata", "uid") != "" {
		return &request
	}
	prefix := jsonvalue.String(request.Object, "metadata", "generateName")
	request.Name = cmp.Or(jsonvalue.String(request.Object, "metadata", "name"), prefix[:min(len(prefix), maxGeneratedPrefix)]+nameSuffix)
	request.Object = with(request.Object, request.Name, "metadata", "name")
	request.Object = with(request.Object, newUID, "metadata", "uid")
	request.Object = with(request.Object, now(), "metadata", "creationTimestamp")
	return &request
}

// with returns a copy of an object that has a value at a path.
func with(object map[string]any, value any, path ...string) map[string]any {
	return jsonvalue.Object(jsonvalue.With(object, path, value))
}
