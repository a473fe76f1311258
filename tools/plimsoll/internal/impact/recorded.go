package impact

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// replay judges the recorded requests with today's lookups. Those that differ only in time count as one.
func (r *runner) replay(ctx context.Context, into *Report) {
	if r.Recorded == nil {
		return
	}
	seen := map[string]*Request{}
	for recorded, err := range r.Recorded {
		if err != nil {
			r.gap(fmt.Errorf("cannot read the recorded requests: %w", err))
			continue
		}
		request := recorded.Request
		if len(r.Namespaces) > 0 && !slices.Contains(r.Namespaces, request.Namespace) {
			continue
		}
		r.cluster.Replayed++
		judged := r.compare(func(a *attempt) { a.send(ctx, step{request: *request, mutated: recorded.Mutated}) })
		added := newlyRefused(judged.before, judged.after)
		if len(added) == 0 {
			continue
		}
		found := &Request{
			Context: r.Context, ID: recorded.ID, Time: recorded.Time, Count: 1,
			User: request.User.Username, Operation: request.Operation, Subresource: request.Subresource, Ref: refOf(r.classified(*request)),
		}
		listed := r.workloads[r.ownerOf(ctx, request, found.Ref)]
		for _, refused := range added {
			for _, rule := range r.describe(ctx, found.Ref, refused) {
				if !listed.has(rule.key) {
					found.Rules = append(found.Rules, rule)
				}
			}
		}
		if len(found.Rules) == 0 {
			continue
		}
		if earlier := seen[found.identity()]; earlier != nil {
			earlier.repeat(found)
			continue
		}
		seen[found.identity()], into.Requests = found, append(into.Requests, found)
	}
}

// ownerOf returns the top-level owner of an object that a request writes. Other requests are no part of a rollout.
func (r *runner) ownerOf(ctx context.Context, request *policy.Request, ref owners.Ref) owners.Ref {
	if request.Subresource != "" || request.Object == nil {
		return owners.Ref{}
	}
	return r.owners.Top(ctx, owners.Link{Ref: ref, Controller: metav1.GetControllerOf(&unstructured.Unstructured{Object: request.Object})})
}

func (r *Request) identity() string {
	parts := []string{r.User, string(r.Operation), r.Subresource, r.Ref.String()}
	for _, rule := range r.Rules {
		parts = append(parts, rule.key.String())
	}
	return fmt.Sprintf("%q", parts)
}

func (r *Request) repeat(again *Request) {
	r.Count++
	if again.Time.After(r.Time) {
		r.ID, r.Time = again.ID, again.Time
	}
}
