package clusterpolicy

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// mutation is the body of a mutate rule. An error leaves the object as the rule found it.
type mutation struct{ edit edit }

// edit returns a changed copy of object, which may already differ from the scope's.
type edit interface {
	apply(s *scope, object map[string]any) (map[string]any, error)
}

func (c *compiler) mutation(r *rule, w *kyverno.Mutation, path *field.Path) {
	r.ruleType, r.action = policy.Mutate, failureAction{base: enforce}
	r.operations = allButDelete()
	body := mutation{c.edit(w.PatchStrategicMerge, w.PatchesJSON6902, w.ForEach, path)}
	r.body = body
	c.program.Reinvocation = max(c.program.Reinvocation, reinvocationOf(body.edit, fmt.Sprint(w.PatchStrategicMerge, w.ForEach)))
}

func (c *compiler) edit(merge kyverno.JSON, jsonPatch string, loops []kyverno.MutateForEach, path *field.Path) edit {
	switch c.exactlyOne(path, choice{"patchStrategicMerge", merge.IsSet()}, choice{"patchesJson6902", jsonPatch != ""}, choice{"foreach", len(loops) > 0}) {
	case "patchStrategicMerge":
		overlay := c.Template(merge.Value(), path.Child("patchStrategicMerge"))
		if value, isFixed := overlay.Constant(); isFixed && value != nil && jsonvalue.Object(value) == nil {
			c.Refuse(field.TypeInvalid(path.Child("patchStrategicMerge"), field.OmitValueType{}, "expected an object"))
		}
		return mergeEdit{overlay, overlay.DeferringInLists()}
	case "patchesJson6902":
		return c.patchEdit(jsonPatch, path.Child("patchesJson6902"))
	case "foreach":
		return c.loopEdits(loops, path.Child("foreach"))
	default:
		return nil
	}
}

func (m mutation) run(s *scope, _ []*exception) policy.Result {
	after, err := s.edited(m.edit)
	if err == nil && !jsonops.Same(s.object, after) {
		// Later rules and the patch have to read all of it, and variables can make it huge.
		err = jsonops.Charge(s.run.Budget, after)
	}
	if err == nil {
		after, err = s.withText(m.edit, s.object, after)
	}
	switch {
	case err != nil:
		return errorResult("failed to mutate", err)
	case patch.Equal(s.object, after):
		return policy.Result{Outcome: policy.Skip, Message: "no patches applied"}
	}
	s.run.SetObject(after)
	message := fmt.Sprintf("mutated %s/%s", s.run.Request.Kind.Kind, jsonvalue.String(after, "metadata", "name"))
	if s.run.Request.IsNamespaced() {
		message += " in namespace " + s.run.Request.Namespace
	}
	return policy.Result{Outcome: policy.Pass, Message: message, Detail: &policy.Detail{Before: s.object, After: after}}
}

type mergeEdit struct {
	overlay *template.Template
	// perElement is the overlay with {{ @ }} inside lists left for the merge to resolve.
	perElement *template.Template
}

func (m mergeEdit) apply(s *scope, object map[string]any) (map[string]any, error) {
	source, options := m.perElement, patch.Options{Schema: s.mergeSchema, AsKyverno: s.run.Env.KyvernoMerges}
	if options.AsKyverno {
		source = m.overlay
	}
	overlay, err := source.Resolve(s)
	if err != nil {
		return nil, err
	}
	return patch.StrategicMerge(s.run.Budget, object, overlay, options)
}

// mergeSchema returns nil for a kind that has none. If it cannot be read, replacing a list could lose elements, so that is an error.
func (s *scope) mergeSchema(kind schema.GroupVersionKind) (*typed.TypedValue, error) {
	if s.run.Env.Schemas == nil {
		return nil, nil
	}
	converter, err := s.run.Env.Schemas.ConverterFor(s.run.Context, kind)
	if errors.Is(err, policy.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("finding the merge schema of %s: %w", kind.Kind, err)
	}
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	return converter.ObjectToTyped(empty)
}

type patchEdit struct{ operations *template.Template }

var errNotOperations = errors.New("expected a list of operations, each with op and path")

func (c *compiler) patchEdit(text string, path *field.Path) edit {
	operations, err := template.CompileYAML(text)
	if templateErr, ok := errors.AsType[*template.Error](err); ok {
		// The location is inside the YAML string, so it is not a field of the policy.
		err = templateErr.Err
	}
	operations = c.checked(operations, err, path)
	if value, isFixed := operations.Constant(); isFixed && err == nil && !isOperations(value) {
		c.Refuse(field.Invalid(path, field.OmitValueType{}, errNotOperations.Error()))
	}
	return patchEdit{operations}
}

func isOperations(value any) bool {
	list, isList := value.([]any)
	return isList && !slices.ContainsFunc(list, func(operation any) bool {
		known := []string{"add", "remove", "replace", "move", "copy", "test"}
		return !slices.Contains(known, jsonvalue.String(operation, "op")) || jsonvalue.Get(operation, "path") == nil
	})
}

func (p patchEdit) apply(s *scope, object map[string]any) (map[string]any, error) {
	operations, err := p.resolve(s, object)
	if err != nil {
		return nil, err
	}
	if !isOperations(operations) {
		return nil, errNotOperations
	}
	return patch.ApplyOperations(s.run.Budget, object, jsonvalue.List(operations), true)
}

// loopEdits is mutate.foreach. Each loop sees in request.object what the loops before it did,
// but not what its own earlier elements did.
type loopEdits []loopEdit

type loopEdit struct {
	loop
	descending bool
	body       edit
}

func (c *compiler) loopEdits(written []kyverno.MutateForEach, path *field.Path) loopEdits {
	loops := make(loopEdits, len(written))
	for i := range written {
		w, at := &written[i], path.Index(i)
		head, leave := c.loop(w.List, w.Context, w.Preconditions, at)
		order := c.oneOf(w.Order, at.Child("order"), "Ascending", "Descending")
		loops[i] = loopEdit{
			loop: head,
			// A merge puts a new element at the front, so going backwards adds them in the order of the list.
			descending: order == "Descending" || order == "" && w.PatchStrategicMerge.IsSet(),
			body:       c.edit(w.PatchStrategicMerge, w.PatchesJSON6902, w.ForEach, at),
		}
		leave()
	}
	return loops
}

func (loops loopEdits) apply(s *scope, object map[string]any) (_ map[string]any, err error) {
	for i := range loops {
		switch {
		case i == 0:
		case s.target != nil:
			s = s.withEvaluation(func(changed *evaluation) { changed.target = object })
		case !jsonops.Same(s.object, object):
			s = s.withEvaluation(func(changed *evaluation) { changed.object = object })
		}
		if object, err = loops[i].apply(s, object); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func (l *loopEdit) apply(s *scope, object map[string]any) (map[string]any, error) {
	err := l.each(s, l.descending, func(inner *scope) (err error) {
		object, err = l.body.apply(inner, object)
		return err
	})
	return object, err
}
