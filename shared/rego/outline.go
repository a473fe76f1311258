package rego

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// AnyKind stands in an Outline for a rule whose kind is not written out in its head.
const AnyKind = "*"

// Outline is what can be told of modules without running them. Kinds are plural resource names.
type Outline struct {
	// Denies holds the kinds that each package can have a violation for.
	Denies map[Package]sets.Set[string]
	// Reads are the kinds of which rules look at other objects than the request. A kind that is
	// missed here is still read, but from the API server.
	Reads sets.Set[string]
	// FirstReader names, for each of them, the first module that reads it.
	FirstReader map[string]string
	// Operations are CREATE, UPDATE, and any other that a module spells out.
	Operations sets.Set[policy.Operation]
	// Patches and Subresources are set if a module mentions them.
	Patches, Subresources bool
}

// Judges reports whether a package has a rule for a kind.
func (o *Outline) Judges(pkg Package, kind string) bool { return o.Denies[pkg].HasAny(kind, AnyKind) }

func outline(modules map[string]*ast.Module) (o Outline, warnings []ModuleError) {
	o = Outline{
		Denies: map[Package]sets.Set[string]{Admission: {}, Authorization: {}},
		Reads:  sets.Set[string]{}, FirstReader: map[string]string{}, Operations: sets.New(policy.Create, policy.Update),
	}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		pkg := Package(strings.TrimPrefix(modules[name].Package.Path.String(), "data."))
		for _, rule := range modules[name].Rules {
			var own subject
			if rule.Head.Ref()[0].Equal(ast.VarTerm("deny")) {
				var warning string
				own, warning = subjectOf(pkg, rule)
				if warning != "" {
					warnings = append(warnings, ModuleError{name, rule.Location.Row, warning})
				} else {
					o.Denies[pkg].Insert(own.kind)
				}
			}
			if pkg != "k8s" || !rule.Head.Ref()[0].Equal(ast.VarTerm("policymatches")) {
				o.noteReads(rule, own)
			}
			if pkg != Authorization {
				ast.WalkTerms(rule, o.noteWord)
			}
		}
	}
	return o, warnings
}

// subject is the "resource" in the head of a deny rule.
type subject struct {
	kind string
	name *ast.Term
}

func subjectOf(pkg Package, rule *ast.Rule) (own subject, warning string) {
	if pkg != Admission && pkg != Authorization {
		return own, "deny decides only in the packages admission and authorization"
	}
	own.kind = AnyKind
	if rule.Head.Key == nil {
		return own, ""
	}
	switch head := rule.Head.Key.Value.(type) {
	case ast.Var, ast.Ref, ast.Call:
		return own, ""
	case ast.Object:
		if !hasKeys(head, "id", "resource", "resolution") {
			break
		}
		resource, written := head.Get(ast.StringTerm("resource")).Value.(ast.Object)
		if !written {
			return own, ""
		}
		if !hasKeys(resource, "kind", "namespace", "name") && !hasKeys(resource, "kind", "name") {
			return own, "the rule never applies: its resource must have exactly the keys kind, namespace and name"
		}
		own.name = resource.Get(ast.StringTerm("name"))
		if kind, written := resource.Get(ast.StringTerm("kind")).Value.(ast.String); written {
			own.kind = string(kind)
			if own.kind != fold(own.kind) && own.kind != nonResourceKind {
				return own, "the rule never applies: its kind must be a lower-case plural, such as pods"
			}
		}
		return own, ""
	}
	return own, "the rule never applies: it must give an object with exactly the keys id, resource and resolution"
}

func hasKeys(object ast.Object, keys ...string) bool {
	return object.Len() == len(keys) && !slices.ContainsFunc(keys, func(key string) bool { return object.Get(ast.StringTerm(key)) == nil })
}

func (o *Outline) noteReads(rule *ast.Rule, own subject) {
	objects, matches, policies := ast.MustParseRef("data.kubernetes"), ast.MustParseRef("data.k8s.matches"), ast.MustParseRef("data.k8s.policymatches")
	read := func(kind string) {
		if !o.Reads.Has(kind) {
			o.Reads.Insert(kind)
			o.FirstReader[kind] = rule.Location.File
		}
	}
	note := func(keys []*ast.Term) {
		kind, written := keys[0].Value.(ast.String)
		isRequest := slices.ContainsFunc(keys[1:min(len(keys), 3)], func(key *ast.Term) bool {
			return own.name != nil && key.Equal(own.name) && (own.kind == string(kind) || own.kind == AnyKind)
		})
		// A function is taken to be called with the request's name, so that it does not have every Pod cached.
		isArgument := len(keys) > 2 && slices.ContainsFunc(rule.Head.Args, keys[2].Equal) && kind != "namespaces"
		if written && !isRequest && !isArgument && kind != nonResourceKind {
			read(string(kind))
		}
	}
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		switch {
		case ref.HasPrefix(objects) && len(ref) > len(objects):
			note(ref[len(objects):])
		case ref.HasPrefix(policies):
			read("policies")
		case ref.HasPrefix(matches) && len(ref) > len(matches):
			if tuple, ok := ref[len(matches)].Value.(*ast.Array); ok && tuple.Len() == 4 {
				note([]*ast.Term{tuple.Elem(0), tuple.Elem(1), tuple.Elem(2)})
			}
		}
		return false
	})
}

func (o *Outline) noteWord(term *ast.Term) bool {
	switch word, _ := term.Value.(ast.String); word {
	case ast.String(policy.Delete):
		o.Operations.Insert(policy.Delete)
	case ast.String(policy.Connect):
		o.Operations.Insert(policy.Connect)
		o.Subresources = true
	case "subResource":
		o.Subresources = true
	case "patches":
		o.Patches = true
	}
	return false
}
