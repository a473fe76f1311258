package clusterpolicy

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/deletion"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// maxCleanupName is Kyverno's limit.
const maxCleanupName = 63

// Cleanup is the front end for ClusterCleanupPolicy and CleanupPolicy. One that does not compile
// has no stand-in, and so deletes nothing.
func Cleanup() eval.FrontEnd { return eval.FrontEnd{Compile: compileCleanup, Vet: vetCleanup} }

// cleanupRule is a rule without a body: its preconditions decide whether to delete.
type cleanupRule struct{ rule }

func compileCleanup(source eval.Source) field.ErrorList {
	var spec kyverno.CleanupSpec
	if problems := eval.DecodeSpec(source, &spec); len(problems) > 0 {
		return problems
	}
	program, c, path := source.Program, &compiler{program: source.Program}, field.NewPath("spec")
	if len(program.Name) > maxCleanupName {
		c.Refuse(field.TooLong(field.NewPath("metadata", "name"), program.Name, maxCleanupName))
	}
	c.refuseAll(deletion.Compile(source, spec.Schedule, spec.DeletionPropagationPolicy))
	r := &cleanupRule{rule{ruleType: policy.Cleanup, operations: policy.Operations()}}
	c.cleanupSelection(&r.rule, &spec, path)
	c.defined = []string{"target"}
	r.context = c.cleanupContext(spec.Context, path.Child("context"))
	r.preconditions = c.cleanupConditions(spec.Conditions.Value(), path.Child("conditions"))
	if len(c.problems) > 0 {
		return c.problems
	}
	program.Deletion.MetadataOnly = !c.readsContent
	targets := slices.DeleteFunc(r.targets(program.Namespace), func(t policy.Target) bool { return t.Subresource != "" })
	if slices.ContainsFunc(targets, func(t policy.Target) bool { return wildcard.Has(t.Kind) }) {
		// A wildcard would also cover kinds installed later, which the author may have no right to delete.
		return field.ErrorList{field.Forbidden(path.Child("match"), "a policy that deletes names its kinds exactly, without wildcards")}
	}
	program.AddRule(policy.Rule{Type: policy.Cleanup, Targets: targets}, r)
	return nil
}

func (c *compiler) cleanupSelection(r *rule, spec *kyverno.CleanupSpec, path *field.Path) {
	before := len(c.problems)
	r.match, r.exclude = c.cleanupMatch(&spec.Match, path.Child("match")), c.cleanupMatch(&spec.Exclude, path.Child("exclude"))
	for _, f := range r.exclude.filters {
		// An object is the same in every version, so an exclusion holds for the one that is listed.
		for i := range f.kinds {
			f.kinds[i].Version = "*"
		}
	}
	if len(c.problems) == before && !r.match.namesKinds() {
		c.Refuse(field.Required(path.Child("match"), "name the kinds to delete"))
	}
	for i, entry := range spec.Match.Any {
		if slices.ContainsFunc(spec.Exclude.Any, func(other kyverno.Filter) bool { return reflect.DeepEqual(entry, other) }) {
			c.Refuse(field.Forbidden(path.Child("match", "any").Index(i), "CleanupPolicy is matching an empty set: exclude has the same entry"))
		}
	}
}

func (c *compiler) cleanupMatch(written *kyverno.CleanupMatch, path *field.Path) match {
	for i := range written.Any {
		c.checkCleanupFilter(&written.Any[i], path.Child("any").Index(i))
	}
	for i := range written.All {
		c.checkCleanupFilter(&written.All[i], path.Child("all").Index(i))
	}
	return c.match(&kyverno.Match{Any: written.Any, All: written.All}, path)
}

// checkCleanupFilter also drops operations, which mean nothing without a request.
func (c *compiler) checkCleanupFilter(f *kyverno.Filter, path *field.Path) {
	if len(f.Resources.Operations) > 0 && reflect.DeepEqual(f.Resources, kyverno.Resources{Operations: f.Resources.Operations}) {
		// Dropping the operations would leave an empty entry, which in exclude would protect no object.
		c.Refuse(field.Forbidden(path.Child("resources", "operations"), "operations alone select nothing, since nobody makes a request"))
	}
	f.Resources.Operations = nil
	if len(f.Subjects)+len(f.Roles)+len(f.ClusterRoles) > 0 {
		c.Refuse(field.Forbidden(path, "subjects, roles and clusterRoles cannot be used, since nobody makes a request"))
	}
	for i, text := range f.Resources.Kinds {
		switch kind, err := parseKind(text); {
		case err != nil:
			// The filter's compiler reports it.
		case kind.Subresource != "":
			c.Refuse(field.Invalid(path.Child("resources", "kinds").Index(i), text, "a subresource cannot be deleted"))
		case !startsUpper(kind.Kind) && !wildcard.Has(kind.Kind):
			c.Refuse(field.Invalid(path.Child("resources", "kinds").Index(i), text, "a kind starts with a capital letter"))
		}
	}
}

func (c *compiler) cleanupContext(written []kyverno.ContextEntry, path *field.Path) []contextEntry {
	for i, entry := range written {
		switch {
		case entry.ConfigMap != nil:
			c.Refuse(field.Forbidden(path.Index(i).Child("configMap"), "ConfigMap is not allowed in CleanUp Policy"))
		case entry.ImageRegistry != nil:
			c.Refuse(field.Forbidden(path.Index(i).Child("imageRegistry"), "ImageRegistry is not allowed in CleanUp Policy"))
		case entry.Name == "target":
			c.Refuse(field.Invalid(path.Index(i).Child("name"), entry.Name, "the name is taken by a built-in variable"))
		}
	}
	return c.context(written, path)
}

func (c *compiler) cleanupConditions(written any, path *field.Path) *condition.Conditions {
	block, isBlock := written.(map[string]any)
	if written != nil && !isBlock {
		c.Refuse(field.TypeInvalid(path, field.OmitValueType{}, "expected any and all"))
		return nil
	}
	// Unlike in a ClusterPolicy, an empty any holds.
	if list, isList := block["any"].([]any); isList && len(list) == 0 {
		c.warn("%s is empty, and so holds for every object", path.Child("any"))
		delete(block, "any")
	}
	for _, name := range []string{"any", "all"} {
		for i, item := range jsonvalue.List(block, name) {
			operator := jsonvalue.String(item, "operator")
			if slices.Contains([]string{"equal", "notequal", "in", "notin"}, strings.ToLower(operator)) {
				c.Refuse(field.Invalid(path.Child(name).Index(i).Child("operator"), operator, "use Equals, NotEquals, AnyIn, AllIn, AnyNotIn or AllNotIn"))
			}
		}
	}
	return condition.Compile(c, written, path)
}

// exactNames returns the only names that a group of filters can select, if that is known.
func exactNames(group []filter) []string {
	for i := range group {
		if names := group[i].names; len(names) > 0 && !slices.ContainsFunc(names, wildcard.Has) {
			return names
		}
	}
	return nil
}

// Evaluate passes if the object is to be deleted.
func (r *cleanupRule) Evaluate(run *eval.Run) {
	run.Missing = nil
	c := candidateOf(run)
	c.ownLabels = true
	// In doubt an object is kept, so a cluster-scoped one fails a test of its namespace in match, but not in exclude.
	toMatch := c
	toMatch.outsideNamespaces = deletion.IsOutsideNamespaces(run.Request)
	matched, matchErr := r.match.selects(&toMatch, false)
	if matchErr == nil && !matched {
		if run.Env.Explain {
			run.NoMatch("not selected by match: %s", r.match.whyNot(&toMatch, false))
		}
		return
	}
	switch excluded, err := r.exclude.selects(&c, false); {
	case err == nil && excluded:
		run.NoMatch("selected by exclude")
	case matchErr != nil:
		run.Report(errorResult("failed to evaluate match", matchErr))
	case err != nil:
		run.Report(errorResult("failed to evaluate exclude", err))
	default:
		run.Report(r.decide(run, c.object))
	}
}

func (r *cleanupRule) decide(run *eval.Run, object map[string]any) policy.Result {
	// There is no request, so a policy that reads request.object must find nothing, as in Kyverno.
	request := map[string]any{"namespace": jsonvalue.String(object, "metadata", "namespace")}
	s := (&scope{evaluation: &evaluation{run: run, rule: &r.rule, object: object}}).bind("request", request).bind("target", object)
	if run.Env.Values != nil {
		s.given = run.Env.Values(&run.Policy.Info, "")
		s = s.withValues(s.given.Variables)
	}
	s = s.define(r.context)
	switch holds, messages, err := r.preconditions.Evaluate(s); {
	case err != nil:
		return errorResult("failed to evaluate conditions", err)
	case !holds:
		return policy.Result{Outcome: policy.Fail, Message: joinMessages(s, "conditions not met", messages)}
	default:
		return deletion.Select(run)
	}
}

func (s *scope) bind(name string, value any) *scope {
	return &scope{evaluation: s.evaluation, parent: s, name: name, loaded: true, found: true, value: value}
}
