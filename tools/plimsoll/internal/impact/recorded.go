package impact

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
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
		listed, outdated := r.workloads[r.ownerOf(ctx, request, found.Ref)], r.outdated(ctx, recorded, found.Ref)
		for _, refused := range added {
			for _, rule := range r.describe(ctx, found.Ref, refused) {
				if !listed.has(rule.key) && !outdated[rule.key] {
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

// outdated returns the rules that refuse only what a request held, whoever sent it, if its object or the template of
// that is still stored. What is stored has been judged by them, and may have been fixed since.
func (r *runner) outdated(ctx context.Context, recorded RecordedRequest, ref owners.Ref) map[ruleKey]bool {
	create := *recorded.Request
	if create.Subresource != "" || create.Object == nil {
		return nil
	}
	create.User, create.Operation, create.OldObject = installed.OrdinaryUser(), policy.Create, nil
	if maker := metav1.GetControllerOf(&unstructured.Unstructured{Object: create.Object}); maker != nil && r.templates[maker.UID] {
		create.User = controllerOf(maker.Kind)
	} else if ref.Name == "" || !r.isStored(ctx, ref) {
		return nil
	}
	again := &attempt{runner: r, policies: r.change.after}
	again.send(ctx, step{request: create, mutated: recorded.Mutated})
	rules := map[ruleKey]bool{}
	for _, refused := range again.refusals {
		for _, result := range refused.results {
			rules[keyOf(result)] = true
		}
	}
	return rules
}

// isStored is false too of an object that has ended, since no scan has judged it.
func (r *runner) isStored(ctx context.Context, ref owners.Ref) bool {
	kind := ref.GroupKind()
	served := r.apis.Preferred(&policy.Target{Group: kind.Group, Version: "*", Kind: kind.Kind}, "list")
	if len(served) == 0 {
		return false
	}
	var stored cleanupplan.Candidate
	resource := schema.GroupVersionResource{Group: served[0].Group, Version: served[0].Version, Resource: served[0].Plural}
	err := r.Cluster.Get(ctx, kube.Ref{Resource: resource, Namespace: ref.Namespace, Name: ref.Name}, &stored.Object)
	return err == nil && stored.GetDeletionTimestamp() == nil && !hasEnded(&stored)
}

func (r *Request) identity() string {
	parts := []string{r.User, string(r.Operation), r.Subresource, r.String()}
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
