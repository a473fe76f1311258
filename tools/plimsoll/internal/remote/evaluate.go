package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// callsAtOnce is how many calls of one user a server runs at the same time.
const callsAtOnce = 4

// Options vary an evaluation. A recorded review keeps its own namespace, operation and user.
type Options struct {
	admit.Options
	Namespace string
	// User is nil for the caller.
	User *policy.User
}

// Evaluate has the server judge each resource. The notes are what the user should know about the verdicts.
func (c *Client) Evaluate(ctx context.Context, resources []input.Resource, options Options) (verdicts []*admit.Verdict, notes []string, err error) {
	verdicts = make([]*admit.Verdict, len(resources))
	responses, refusals := make([]*policyv1.EvaluateResponse, len(resources)), make([]error, len(resources))
	calls, groupCtx := errgroup.WithContext(ctx)
	calls.SetLimit(callsAtOnce)
	for i, resource := range resources {
		if groupCtx.Err() != nil {
			break
		}
		calls.Go(func() (err error) {
			if responses[i], err = c.evaluate(groupCtx, resource, options); err == nil {
				verdicts[i], err = verdictOf(resource, responses[i], options.Operation)
			}
			if err != nil {
				err = fmt.Errorf("%s:%d: %w", resource.File, resource.Line, err)
			}
			if _, refused := errors.AsType[refusedError](err); refused {
				refusals[i], err = err, nil
			}
			return err
		})
	}
	if err := errors.Join(cmp.Or(calls.Wait(), ctx.Err()), errors.Join(refusals...)); err != nil {
		return nil, nil, err
	}
	return verdicts, notesOn(responses), nil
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

func notesOn(responses []*policyv1.EvaluateResponse) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); applies && !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	for _, response := range responses {
		subject, snapshot := response.GetSubject(), response.GetSnapshot()
		note(subject.GetUnserved(), "the cluster serves no %s in %s", subject.GetKind(), kindOf(subject).GroupVersion())
		note(response.GetResultsWithheld(), "you may not list some policies or exceptions, so of their results only denials and warnings are shown")
		note(snapshot.GetStale(), "the server's policies may be out of date; see plimsoll status")
		note(snapshot.GetRevision() != responses[0].GetSnapshot().GetRevision(), "the policies changed while the resources were judged")
	}
	return notes
}
