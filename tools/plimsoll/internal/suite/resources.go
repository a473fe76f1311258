package suite

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// resource is a resource under test, judged when an expectation first asks about it.
type resource struct {
	input.Resource
	subject  admit.Subject
	verdicts map[admit.Options]*admit.Verdict
	// isTarget marks an object that rules mutate for other resources.
	isTarget bool
}

// index keeps, as Kyverno's CLI does, only the first of the objects that share kind, namespace and name.
func (t *test) index(resources []input.Resource) {
	t.byName = map[string][]*resource{}
	seen := map[admit.Subject]bool{}
	for _, given := range resources {
		r := &resource{Resource: given, subject: t.chain.Subject(given), verdicts: map[admit.Options]*admit.Verdict{}}
		if given.Object.Name() != "" && seen[r.subject] {
			continue
		}
		seen[r.subject] = true
		if given.Payload != nil {
			if relative, err := filepath.Rel(t.reader.Dir, given.File); err == nil {
				r.subject.Name = filepath.ToSlash(relative)
			}
		}
		name := filepath.Base(r.subject.Name)
		t.resources, t.byName[name] = append(t.resources, r), append(t.byName[name], r)
	}
}

func (t *test) verdict(ctx context.Context, r *resource, options admit.Options) *admit.Verdict {
	switch {
	case r.verdicts[options] != nil:
	case r.isTarget:
		r.verdicts[options] = t.targetVerdict(ctx, r, options)
	default:
		r.verdicts[options] = t.chain.Run(ctx, r.Resource, options)
	}
	return r.verdicts[options]
}

// indexTargets lets expectations name the targets that are not resources under test themselves.
func (t *test) indexTargets(targets []input.Object) {
	for _, object := range targets {
		id := admit.Identify(t.cluster.InDefaultNamespace(object))
		if !slices.ContainsFunc(t.byName[id.Name], func(r *resource) bool { return r.subject == id }) {
			r := &resource{Resource: input.Resource{Object: object}, subject: id, verdicts: map[admit.Options]*admit.Verdict{}, isTarget: true}
			t.byName[id.Name] = append(t.byName[id.Name], r)
		}
	}
}

// targetVerdict gathers the results about a target, whichever resource triggered them.
func (t *test) targetVerdict(ctx context.Context, target *resource, options admit.Options) *admit.Verdict {
	v := &admit.Verdict{Resource: target.Resource, Request: t.cluster.Request(target.Object)}
	for _, trigger := range t.resources {
		for _, result := range t.verdict(ctx, trigger, options).Results {
			if object := admit.Target(result); object != nil && admit.Identify(object) == target.subject {
				v.Results = append(v.Results, result)
			}
		}
	}
	return v
}

// selection is the resources that one name in an expectation stands for.
type selection struct {
	name      string
	resources []*resource
}

// selections resolves the names in an expectation. As in Kyverno's CLI, kind selects nothing,
// and if no name matches then every resource is checked.
func (t *test) selections(e *expectation) []selection {
	var all []selection
	for _, name := range e.Resources {
		all = append(all, selection{string(name), t.named(string(name))})
	}
	for _, s := range e.ResourceSpecs {
		all = append(all, selection{admit.Subject{Namespace: s.Namespace, Name: s.Name}.String(), t.specified(s)})
	}
	if slices.ContainsFunc(all, func(s selection) bool { return len(s.resources) > 0 }) {
		return all
	}
	for _, r := range t.resources {
		all = append(all, selection{admit.Subject{Namespace: r.subject.Namespace, Name: r.subject.Name}.String(), []*resource{r}})
	}
	if len(all) == 0 {
		return []selection{{}}
	}
	return all
}

// named finds the resources called name or namespace/name, and payloads by their path.
func (t *test) named(name string) []*resource {
	namespace, _, qualified := strings.Cut(name, "/")
	return slices.DeleteFunc(slices.Clone(t.byName[filepath.Base(name)]), func(r *resource) bool {
		switch {
		case !qualified, r.subject.Name == filepath.ToSlash(filepath.Clean(name)):
			return false
		case r.Payload != nil:
			return true
		}
		// A cluster-scoped object is often named with the namespace that its file gives it.
		return r.subject.Namespace != namespace && r.Object.Namespace() != namespace
	})
}

func (t *test) specified(s resourceSpec) []*resource {
	differs := func(given, actual string) bool { return given != "" && given != actual }
	return slices.DeleteFunc(t.named(s.Name), func(r *resource) bool {
		kind := schema.FromAPIVersionAndKind(r.subject.APIVersion, r.subject.Kind)
		return differs(s.Group, kind.Group) || differs(s.Version, kind.Version) || differs(s.Kind, kind.Kind) || differs(s.Namespace, r.subject.Namespace)
	})
}
