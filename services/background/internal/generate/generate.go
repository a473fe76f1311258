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
	// varies is known once it has been asked.
	varies   *bool
	repaired bool
	// named counts the objects whose generateName has been completed.
	named int
}

func (g *generation) run(ctx context.Context, requests []*policy.Request) error {
	if b := g.rule.repairs[g.job.uid]; g.job.isRepair() && b != nil && b.Wait > freeRepairs && !b.IsDue() {
		// Another controller wants the object otherwise, and the two would take turns at full speed.
		g.job.retry.Due = b.Due
		return errLater
	}
	g.evaluation = g.newEvaluation()
	var result policy.Result
	for _, request := range requests {
		next := g.evaluate(ctx, request, g.evaluation.env())
		if next.Outcome != "" {
			result, g.request = next, request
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
		t := g.job.trigger
		t.request = ""
		g.tracking.watches.watchSources(ctx, g.rules.snapshot.APIs, g.rule, t, sources)
	}
	switch {
	case result.Outcome == "":
		return g.pruneUnwanted(ctx, nil, g.job.request == nil && !g.otherVersion)
	case result.Outcome == policy.Pass && isExcepted(result):
		return nil
	case g.lacksRequest && !isExcepted(result) && len(g.tracking.watches.ownedBy(g.rule, g.job.uid)) > 0 && g.rule.synchronizes():
		return g.resume(ctx, requests)
	case g.lacksRequest && (result.Outcome != policy.Pass || !g.rule.Effect.Existing || len(g.tracking.watches.ownedBy(g.rule, g.job.uid)) > 0):
		return g.pruneUnwanted(ctx, nil, false)
	case result.Outcome == policy.Pass:
		g.wanted = result.Detail.Generated
		return g.rememberAndProvide(ctx)
	case result.Outcome == policy.Skip:
		// Match conditions are part of matching. Preconditions and exceptions are not, nor is a verdict on one request.
		return g.pruneUnwanted(ctx, nil, g.rule.isCEL() && !g.rule.Effect.NeedsRequest && !isExcepted(result))
	}
	return cmp.Or(g.pruneUnwanted(ctx, nil, false), g.evaluation.errorOf(g.request, result))
}

func isExcepted(result policy.Result) bool {
	return result.Detail != nil && len(result.Detail.Exceptions) > 0
}

// rememberAndProvide makes the objects even if their request cannot be kept.
func (g *generation) rememberAndProvide(ctx context.Context) error {
	var unkept error
	if g.rule.remembers() && g.at.Name != "" && (g.job.request != nil || g.lacksRequest) {
		unkept = g.remember(ctx, nil)
	}
	if err := g.provide(ctx); err != nil {
		return err
	}
	if g.job.request != nil && errors.Is(unkept, secretmap.ErrFull) {
		// The request has been carried out. A job for its trigger reports what is missing.
		g.rule.place(g.job.uid, swept)
		return nil
	}
	return unkept
}

func (g *generation) evaluate(ctx context.Context, request *policy.Request, env *policy.Env) (result policy.Result) {
	ctx, cancel := context.WithTimeout(ctx, evaluationTime)
	defer cancel()
	if !g.rules.set.Effect(ctx, g.rule.Rule, request, env, func(r policy.Result) { result = r }) {
		g.evaluation.incomplete = true
	}
	return result
}

// provide makes every object that it can, and then deletes those that are no longer wanted.
func (g *generation) provide(ctx context.Context) (failure error) {
	g.rule.progress.acted = g.rule.progress.acted || len(g.wanted) > 0 && g.job.problem == nil
	if err := g.track(ctx); err != nil {
		return err
	}
	g.hasAll = len(g.tracking.watches.ownedBy(g.rule, g.job.uid)) >= len(g.wanted)
	refs, nameless := make([]kube.Ref, len(g.wanted)), false
	for i, generated := range g.wanted {
		object := unstructured.Unstructured{Object: generated.Object}
		refs[i] = kube.Ref{Resource: generated.Resource, Namespace: object.GetNamespace(), Name: object.GetName()}
		nameless = nameless || refs[i].Name == ""
		if err := g.ensure(ctx, refs[i], generated); errors.Is(err, errPaused) {
			return err
		} else if failure == nil {
			failure = err
		}
	}
	// An object whose successor is missing stays, and so does one whose name cannot be told again.
	return cmp.Or(failure, g.pruneUnwanted(ctx, refs, failure == nil && !nameless && (g.varies == nil || !*g.varies)))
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
		f := g.tracking.watches.feed(ctx, objectwatch.Spec{Resource: resource, Generated: true})
		g.rule.generated[f], later = true, later || isLoading(f)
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
// random password. A sweep leaves such objects as they are.
func (g *generation) onlyVaries(ctx context.Context) bool {
	return g.job.cause == swept && g.hasAll && g.isVarying(ctx)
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
	if b == nil || time.Since(b.Due) > 2*time.Second {
		b = &backoff.Retry{}
		g.rule.repairs[g.job.uid] = b
	}
	b.Fail(firstRetry, longestRepair)
}
