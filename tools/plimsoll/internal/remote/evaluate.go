package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/ordered"
)

// callsAtOnce is how many calls of one user a server runs at the same time.
const callsAtOnce = 4

// Options vary an evaluation. A recorded review keeps its own namespace, operation and user.
type Options struct {
	admit.Options
	Namespace string
	// User is nil for the caller.
	User *policy.User
	// Unpack returns a resource as it is sent.
	Unpack func(input.Resource) input.Resource
}

// Evaluate has the server judge each resource, and calls visit with the verdicts in order, up to the first resource
// that the server refuses. The error names every such one. The notes are what the user should know about the verdicts.
func (c *Client) Evaluate(ctx context.Context, resources []input.Resource, options Options, visit func(*admit.Verdict) error) ([]string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		response *policyv1.EvaluateResponse
		verdict  *admit.Verdict
		err      error
	}
	ask := func(resource input.Resource) (a answer) {
		resource = options.Unpack(resource)
		if a.response, a.err = c.evaluate(ctx, resource, options); a.err == nil {
			a.verdict, a.err = verdictOf(resource, a.response, options.Operation)
		}
		if a.err != nil {
			a.err = fmt.Errorf("%s:%d: %w", resource.File, resource.Line, a.err)
		}
		return a
	}
	var (
		notes    notes
		refusals []error
	)
	for a := range ordered.MapOn(callsAtOnce, resources, ask) {
		if IsRefusal(a.err) {
			refusals = append(refusals, a.err)
			continue
		}
		if a.err == nil && len(refusals) == 0 {
			notes.add(a.response)
			a.err = visit(a.verdict)
		}
		if a.err != nil {
			// Leaving the loop waits for the calls that are under way.
			cancel()
			return nil, errors.Join(a.err, errors.Join(refusals...))
		}
	}
	return notes.texts, errors.Join(refusals...)
}

func (c *Client) evaluate(ctx context.Context, resource input.Resource, options Options) (*policyv1.EvaluateResponse, error) {
	request := &policyv1.EvaluateRequest{Explain: options.Explain, IncludeObject: true}
	if resource.Review != nil {
		request.Input = &policyv1.EvaluateRequest_ReviewJson{ReviewJson: string(resource.ReviewJSON)}
	} else {
		object, err := json.Marshal(resource.Object)
		if err != nil {
			return nil, err
		}
		change := &policyv1.Change{DefaultNamespace: options.Namespace, User: userOf(options.User)}
		if options.Operation != policy.Delete {
			change.ObjectJson = string(object)
		}
		if options.Operation == policy.Update || options.Operation == policy.Delete {
			change.OldObjectJson = string(object)
		}
		request.Input = &policyv1.EvaluateRequest_Change{Change: change}
	}
	return c.API.Evaluate(ctx, request)
}

func userOf(user *policy.User) *policyv1.User {
	if user == nil {
		return nil
	}
	wire := &policyv1.User{Username: user.Username, Uid: user.UID, Groups: user.Groups, Extra: map[string]*policyv1.ExtraValue{}}
	for key, values := range user.Extra {
		wire.Extra[key] = &policyv1.ExtraValue{Values: values}
	}
	return wire
}

type notes struct {
	texts []string
	first *policyv1.EvaluateResponse
}

func (n *notes) add(response *policyv1.EvaluateResponse) {
	note := func(applies bool, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); applies && !slices.Contains(n.texts, text) {
			n.texts = append(n.texts, text)
		}
	}
	n.first = cmp.Or(n.first, response)
	subject, snapshot := response.GetSubject(), response.GetSnapshot()
	note(subject.GetUnserved(), "the cluster serves no %s in %s", subject.GetKind(), kindOf(subject).GroupVersion())
	note(response.GetResultsWithheld(), "you may not list some policies or exceptions, so of their results only denials and warnings are shown")
	note(snapshot.GetStale(), "the server's policies may be out of date; see plimsoll status")
	note(snapshot.GetRevision() != n.first.GetSnapshot().GetRevision(), "the policies changed while the resources were judged")
}
