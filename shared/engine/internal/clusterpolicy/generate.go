package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// generation is the body of a generate rule. If one object fails, it generates none.
type generation []generator

// generator makes the objects of one data, clone or cloneList block, which may be inside a foreach.
type generator struct {
	loop *loop
	// preconditions are the loop's.
	preconditions *condition.Conditions
	refTemplate
	data *template.Template
	// from is the source of a clone, or only the namespace of a cloneList.
	from     refTemplate
	clones   bool
	kinds    []*template.Template
	selector *template.Template
}

func (c *compiler) generation(r *rule, w *kyverno.Generation, shared settings, path *field.Path) {
	r.ruleType = policy.Generate
	r.effect = &policy.Effect{
		Synchronize: w.Synchronize, Orphan: w.OrphanDownstreamOnPolicyDelete,
		Existing: *cmp.Or(w.GenerateExisting, &shared.generateExisting), ServerSideApply: shared.serverSideApply,
	}
	if len(w.ForEach) == 0 {
		r.body = generation{c.generator(r.effect, &w.Blueprint, path)}
		return
	}
	if isSet(&w.Blueprint) {
		c.Refuse(field.Forbidden(path.Child("foreach"), "cannot be used together with an object beside it"))
	}
	body := make(generation, len(w.ForEach))
	for i := range w.ForEach {
		each, at := &w.ForEach[i], path.Child("foreach").Index(i)
		head, leave := c.loop(each.List, each.Context, each.Preconditions, at)
		body[i] = c.generator(r.effect, &each.Blueprint, at)
		body[i].loop, body[i].preconditions = &head, head.preconditions
		head.preconditions = nil
		leave()
	}
	r.body = body
}

func (c *compiler) generator(effect *policy.Effect, w *kyverno.Blueprint, path *field.Path) generator {
	g := generator{refTemplate: c.refTemplate(w.ObjectName, path), clones: w.Clone != kyverno.CloneSource{}}
	isList := isSet(&w.CloneList)
	if g.clones || isList {
		c.exactlyOne(path, choice{"data", w.Data.IsSet()}, choice{"clone", g.clones}, choice{"cloneList", isList})
	}
	if isList {
		c.cloneList(&g, effect, w, path)
		return g
	}
	c.require(w.APIVersion, path.Child("apiVersion"))
	c.require(w.Kind, path.Child("kind"))
	c.require(w.Name, path.Child("name"))
	effect.Writes = append(effect.Writes, g.reach())
	if g.clones {
		c.require(w.Clone.Name, path.Child("clone", "name"))
		g.from = c.refTemplate(kyverno.ObjectName{Namespace: w.Clone.Namespace, Name: w.Clone.Name}, path.Child("clone"))
		g.from.apiVersion, g.from.kind = g.apiVersion, g.kind
		effect.Reads = append(effect.Reads, g.from.reach())
	}
	g.data = c.Template(w.Data.Value(), path.Child("data"))
	if value, isFixed := g.data.Constant(); isFixed && value != nil && jsonvalue.Object(value) == nil {
		c.Refuse(field.TypeInvalid(path.Child("data"), field.OmitValueType{}, "expected an object"))
	}
	return g
}

func (c *compiler) cloneList(g *generator, effect *policy.Effect, w *kyverno.Blueprint, path *field.Path) {
	if w.Kind != "" || w.Name != "" {
		c.Ignore(path, "the copies of a cloneList keep their own kind and name")
	}
	path = path.Child("cloneList")
	if len(w.CloneList.Kinds) == 0 {
		c.Refuse(field.Required(path.Child("kinds"), ""))
	}
	g.from = c.refTemplate(kyverno.ObjectName{Namespace: w.CloneList.Namespace}, path)
	g.selector = c.selectorTemplate(w.CloneList.Selector, path.Child("selector"))
	for i, text := range w.CloneList.Kinds {
		kind, reach := c.Template(text, path.Child("kinds").Index(i)), policy.AnyKind()
		if _, isFixed := kind.Constant(); isFixed {
			var err error
			if reach, err = clonedKind(text); err != nil {
				c.Refuse(field.Invalid(path.Child("kinds").Index(i), text, err.Error()))
			}
		}
		source := reach
		reach.Namespace, source.Namespace = exactText(g.namespace), exactText(g.from.namespace)
		g.kinds, effect.Writes, effect.Reads = append(g.kinds, kind), append(effect.Writes, reach), append(effect.Reads, source)
	}
}

func clonedKind(text string) (policy.Reach, error) {
	kind, err := parseKind(text)
	if err == nil && !kind.IsWatchable() {
		err = errors.New("a kind to clone takes no wildcard and no subresource")
	}
	return policy.Reach{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}, err
}

func (generators generation) run(s *scope, _ []*exception) policy.Result {
	s.run.BeginGeneration()
	for i := range generators {
		if err := generators[i].run(s); err != nil {
			return errorResult("failed to generate", err)
		}
	}
	return s.run.Generated()
}

func (g *generator) run(s *scope) error {
	if g.loop == nil {
		return g.generate(s)
	}
	return g.loop.each(s, false, func(s *scope) error {
		switch holds, _, err := g.preconditions.Evaluate(s); {
		case err != nil:
			return err
		case holds:
			return g.generate(s)
		}
		if fails, _ := s.triggerFails(g.preconditions); !fails {
			s.run.PassOver()
		}
		return nil
	})
}

func (g *generator) generate(s *scope) error {
	to, err := g.resolve(s)
	switch {
	case err != nil:
		return err
	case g.clones:
		return g.clone(s, to)
	case len(g.kinds) > 0:
		return g.cloneAll(s, to)
	}
	data, err := g.data.Resolve(s)
	if err != nil {
		return err
	}
	content, isObject := data.(map[string]any)
	if !isObject && data != nil {
		return errors.New("data is not an object")
	}
	return s.run.Generate(to.applyTo(content), to.namespace, nil)
}

// applyTo returns a copy of content with this apiVersion, kind and name.
func (n objectRef) applyTo(content map[string]any) map[string]any {
	object := map[string]any{}
	maps.Copy(object, content)
	object["apiVersion"], object["kind"] = n.apiVersion, n.kind
	return jsonvalue.Object(jsonvalue.With(object, []string{"metadata", "name"}, n.name))
}

func (g *generator) clone(s *scope, to objectRef) error {
	from, err := g.from.resolve(s)
	if err != nil {
		return fmt.Errorf("clone.%w", err)
	}
	if from.name == "" {
		return errors.New("clone.name is empty")
	}
	found := false
	err = eachSource(s, from.kinds(), policy.Query{Namespace: from.namespace, Name: from.name}, func(source map[string]any) error {
		found = true
		return s.run.Generate(to.applyTo(source), to.namespace, source)
	})
	if err == nil && !found {
		return fmt.Errorf("the source %s %s/%s is %w", from.kind, from.namespace, from.name, policy.ErrNotFound)
	}
	return err
}

func (g *generator) cloneAll(s *scope, to objectRef) error {
	from, err := g.from.resolve(s)
	if err != nil {
		return fmt.Errorf("cloneList.%w", err)
	}
	query := policy.Query{Namespace: from.namespace}
	if query.LabelSelector, err = resolveSelector(g.selector, s); err != nil {
		return err
	}
	for _, kind := range g.kinds {
		text, err := kind.String(s)
		if err != nil {
			return err
		}
		reach, err := clonedKind(text)
		if err != nil {
			return err
		}
		if err := eachSource(s, reach, query, func(source map[string]any) error { return s.run.GenerateListed(source, to.namespace) }); err != nil {
			return err
		}
	}
	return nil
}

func eachSource(s *scope, kinds policy.Reach, query policy.Query, visit func(map[string]any) error) error {
	resources, err := s.run.Resources(kinds)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		// Without this, a tenant's object of the same name could be taken for the source.
		if resource.Namespaced && query.Namespace == "" && s.run.Policy.Namespace == "" {
			return fmt.Errorf("the source of a %s needs a namespace", resource.Kind)
		}
		if err := s.run.EachExisting(resource, query, "", visit); err != nil {
			return err
		}
	}
	return nil
}
