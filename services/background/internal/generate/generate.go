package generate

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const (
	// freeRepairs is the back-off that repairs of one trigger's objects may build up before they wait for it.
	freeRepairs   = 16 * firstRetry
	longestRepair = 5 * time.Second
	// repairMemory is how long after a back-off is over the next repair still adds to it.
	repairMemory = 2 * time.Second
)

// generation is an attempt at a rule that generates.
type generation struct {
	*attempt

	tracking   tracking
	evaluation *evaluation
	request    *policy.Request
	wanted     []policy.Generated
	// hasAll is set if the trigger has as many objects as the rule asks for.
	hasAll bool
	// varies caches the answer of isVarying.
	varies   *bool
	repaired bool
	// named counts the objects whose generateName has been completed.
	named int
	// confirmed caches the answer of confirmPolicy.
	confirmed bool
}

func (g *generation) run(ctx context.Context, requests []*policy.Request) error {
	if b := g.rule.repairs[g.job.uid]; g.job.isRepair() && b != nil && b.Wait > freeRepairs && !b.IsDue() {
		// Another controller keeps changing the object back. Wait, or the two would overwrite each other at full speed.
		g.job.retry.Due = b.Due
		return errLater
	}
	g.evaluation = g.newEvaluation()
	var result policy.Result
	for _, request := range requests {
		next := g.evaluate(ctx, request, g.evaluation.env())
		if next.Outcome != "" {
			result, g.request, g.results.last = next, request, next
		}
		if next.Outcome == policy.Pass || next.Outcome == policy.Error {
			break
		}
	}
	if g.rule.synchronizes() && g.at.Name != "" {
		sources := g.evaluation.existing
		if g.rule.isCEL() {
			sources = g.evaluation.lookups
		}
		g.tracking.watches.watchSources(g.term, g.rules.snapshot.APIs, g.rule, g.job.uid, sources)
		for _, query := range sources {
			if why := g.reads.changes[sourceOf(query)]; why != 0 {
				// It has changed since it was read, which may be before the rule was told of its changes.
				g.rule.addByUID(g.job.uid, why)
			}
		}
	}
	switch {
	case result.Outcome == "":
		return g.pruneUnwanted(ctx, nil, g.job.request == nil && !g.otherVersion)
	case result.Outcome == policy.Pass && isExcepted(result):
		return nil
	case g.lacksRequest && !isExcepted(result) && len(g.owned()) > 0 && g.rule.synchronizes():
		return g.resume(ctx, requests)
	case g.lacksRequest && (result.Outcome != policy.Pass || !g.rule.Effect.Existing || len(g.owned()) > 0):
		return g.pruneUnwanted(ctx, nil, false)
	case result.Outcome == policy.Pass:
		g.wanted = result.Detail.Generated
		return g.rememberAndEnsure(ctx)
	case result.Detail != nil && result.Detail.Lapsed && g.request.Operation == policy.Update:
		return g.pruneLapsed(ctx)
	case result.Outcome == policy.Skip:
		// Failing a match condition means that the trigger no longer matches, so its objects go. They stay after a
		// skip by any other precondition or an exception, or one that depends on the request.
		return g.pruneUnwanted(ctx, nil, g.rule.isCEL() && !g.rule.Effect.NeedsRequest && !isExcepted(result))
	}
	return cmp.Or(g.pruneUnwanted(ctx, nil, false), g.evaluation.errorOf(g.request, result))
}

func isExcepted(result policy.Result) bool {
	return result.Detail != nil && len(result.Detail.Exceptions) > 0
}

// rememberAndEnsure makes the objects even if their request cannot be kept.
func (g *generation) rememberAndEnsure(ctx context.Context) error {
	var rememberErr error
	if g.rule.remembers() && g.at.Name != "" && (g.job.request != nil || g.lacksRequest) {
		rememberErr = g.remember(ctx, nil)
	}
	if err := g.ensureAll(ctx); err != nil {
		return err
	}
	if g.job.request != nil && errors.Is(rememberErr, secretmap.ErrFull) {
		// The request has been carried out. A job for its trigger reports what is missing.
		g.rule.addByUID(g.job.uid, rechecked)
		return nil
	}
	return rememberErr
}

func (g *generation) evaluate(ctx context.Context, request *policy.Request, env *policy.Env) (result policy.Result) {
	ctx, cancel := context.WithTimeout(ctx, evaluationTime)
	defer cancel()
	complete := g.effect(ctx, request, env, func(r policy.Result) { result = r })
	g.evaluation.incomplete = g.evaluation.incomplete || !complete || result.Detail != nil && result.Detail.Partial
	return result
}

// ensureAll makes every object that it can, and then deletes those that are no longer wanted.
func (g *generation) ensureAll(ctx context.Context) (firstErr error) {
	g.rule.progress.acted = g.rule.progress.acted || len(g.wanted) > 0 && g.job.problem == nil
	if err := g.track(ctx); err != nil {
		return err
	}
	g.hasAll = len(g.owned()) >= len(g.wanted)
	refs, nameless := make([]kube.Ref, len(g.wanted)), false
	for i, generated := range g.wanted {
		object := unstructured.Unstructured{Object: generated.Object}
		refs[i] = kube.Ref{Resource: generated.Resource, Namespace: object.GetNamespace(), Name: object.GetName()}
		nameless = nameless || refs[i].Name == ""
		err := g.ensure(ctx, refs[i], generated)
		if errors.Is(err, errPaused) {
			return err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	// Old objects stay if a new one could not be made, or if the rule's names are not the same in every run.
	return cmp.Or(firstErr, g.pruneUnwanted(ctx, refs, firstErr == nil && !nameless && (g.varies == nil || !*g.varies)))
}

// track makes sure that a synchronized rule's objects will be found again, before the first of a resource is written.
func (g *generation) track(ctx context.Context) error {
	if !g.rule.synchronizes() {
		return nil
	}
	record, later := g.rule.record, false
	for _, generated := range g.wanted {
		at := slices.IndexFunc(record.Resources, func(known ledger.Object) bool {
			return known.Ref().Resource.GroupResource() == generated.Resource.GroupResource()
		})
		resource := generated.Resource
		if at >= 0 && g.rules.snapshot.APIs.Find(record.Resources[at].Ref().Resource) != nil {
			resource = record.Resources[at].Ref().Resource
		} else {
			addResource(record, resource)
			g.tracking.ledger.unsaved = true
		}
		watch := g.tracking.watches.open(g.term, objectwatch.Spec{Resource: resource, Generated: true})
		g.rule.generated[watch], later = true, later || isLoading(watch)
	}
	if g.tracking.ledger.unsaved {
		if err := g.tracking.ledger.save(ctx); err != nil {
			return err
		}
	}
	if later {
		return errLater
	}
	return nil
}

// onlyVaries reports whether a difference has no cause but that the rule gives another answer each time, as with a
// random password. A recheck leaves such objects as they are.
func (g *generation) onlyVaries(ctx context.Context) bool {
	return g.job.cause == rechecked && g.hasAll && g.isVarying(ctx)
}

func (g *generation) isVarying(ctx context.Context) bool {
	if g.varies == nil {
		env := g.newEvaluation().env()
		env.Now = muchLater
		again := g.evaluate(ctx, g.request, env)
		g.varies = new(again.Outcome != policy.Pass || !slices.EqualFunc(again.Detail.Generated, g.wanted, func(a, b policy.Generated) bool {
			return reflect.DeepEqual(a.Object, b.Object)
		}))
	}
	return *g.varies
}

func (g *generation) noteRepair() {
	if !g.job.isRepair() || g.repaired {
		return
	}
	g.repaired = true
	b := g.rule.repairs[g.job.uid]
	if b == nil || time.Since(b.Due) > repairMemory {
		b = &backoff.Retry{}
		g.rule.repairs[g.job.uid] = b
	}
	b.Fail(firstRetry, longestRepair)
}

// forgetRepairs drops the back-offs that have long been over. A change of a source leaves one for each trigger.
func (r *rule) forgetRepairs() {
	if len(r.repairs) == 0 || time.Since(r.repairsSwept) < longestRepair {
		return
	}
	recent := map[string]*backoff.Retry{}
	for uid, b := range r.repairs {
		if time.Since(b.Due) <= repairMemory {
			recent[uid] = b
		}
	}
	r.repairs, r.repairsSwept = recent, time.Now()
}
