package clusterpolicy

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// maxCompared bounds the pairs of a match and an exclude entry that are compared in one rule.
const maxCompared = 400

// eachFilter yields the entries of any and all or, if there are none, the filter that is written in place.
func eachFilter(m *kyverno.Match, path *field.Path) iter.Seq2[*kyverno.Filter, *field.Path] {
	return func(yield func(*kyverno.Filter, *field.Path) bool) {
		if len(m.Any)+len(m.All) == 0 && !yield(&m.Filter, path) {
			return
		}
		for i := range m.Any {
			if !yield(&m.Any[i], path.Child("any").Index(i)) {
				return
			}
		}
		for i := range m.All {
			if !yield(&m.All[i], path.Child("all").Index(i)) {
				return
			}
		}
	}
}

// userField names a field of the filter that asks about the user, or is empty.
func userField(f *kyverno.Filter) string {
	switch {
	case len(f.Subjects) > 0:
		return "subjects"
	case len(f.Roles) > 0:
		return "roles"
	case len(f.ClusterRoles) > 0:
		return "clusterRoles"
	}
	return ""
}

const scansHaveNoUser = "a background scan has no user, so set spec.background to false"

func (v vetter) noUserFilters(m *kyverno.Match, path *field.Path) {
	for f, at := range eachFilter(m, path) {
		if name := userField(f); name != "" {
			v.Refuse(at.Child(name), "invalid variable used: %s", scansHaveNoUser)
		}
	}
}

func (v vetter) selection(w *kyverno.Rule, path *field.Path) {
	v.filters(&w.Match, path.Child("match"))
	v.filters(&w.Exclude, path.Child("exclude"))
	for f, at := range eachFilter(&w.Match, path.Child("match")) {
		for i, text := range f.Resources.Kinds {
			kind, _ := parseKind(text)
			v.withinReach(kind, at.Child("resources", "kinds").Index(i))
		}
	}
	if excludesAll(&w.Match, &w.Exclude) {
		v.Refuse(path.Child("exclude"), "the rule is matching an empty set: it excludes all that it matches")
	}
}

// filters refuses the parts of a match or exclude block that cannot select what they seem to.
func (v vetter) filters(m *kyverno.Match, path *field.Path) {
	if name := userField(&m.Filter); name != "" && len(m.Any)+len(m.All) > 0 {
		v.Refuse(path.Child(name), "it would be ignored beside any or all; move it into an entry")
	}
	for f, at := range eachFilter(m, path) {
		for i, text := range f.Resources.Kinds {
			kind, err := parseKind(text)
			if meant := celpolicy.CommonKindLike(kind); err == nil && meant != "" && meant != kind.Kind {
				v.misspelt(at.Child("resources", "kinds").Index(i), text, meant)
			}
		}
		if f.Resources.Selector != nil && !hasTerms(f.Resources.Selector) {
			v.Refuse(at.Child("resources", "selector"), "an empty selector selects every object; give it a requirement, or leave it out")
		}
		for i, role := range f.Roles {
			if !strings.Contains(role, ":") {
				v.Refuse(at.Child("roles").Index(i), "%.64q matches nobody: write a role as namespace:name", role)
			}
		}
		if slices.ContainsFunc(slices.Concat(f.Roles, f.ClusterRoles), wildcard.Has) {
			v.Refuse(at, "roles and clusterRoles take no wildcards, so one would match nobody")
		}
		if hasVariable(fmt.Sprint(f.Subjects, f.Roles, f.ClusterRoles, f.Resources.Kinds)) {
			v.Refuse(at, "kinds, subjects and roles take no variables; use preconditions")
		}
	}
}

func (v vetter) misspelt(path *field.Path, kind, meant string) {
	problem := fmt.Sprintf("%.64q matches nothing; the kind is spelt %s (write a custom kind with its group)", kind, meant)
	if v.isException {
		// It exempts nothing, so no policy enforces less for it.
		v.Warn("%s: %s", path, problem)
	} else {
		v.Refuse(path, "%s", problem)
	}
}

func hasTerms(s *metav1.LabelSelector) bool {
	return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
}

// excludesAll reports whether the text alone shows that exclude selects whatever match does.
func excludesAll(match, exclude *kyverno.Match) bool {
	matched, excluded := entriesOf(match), entriesOf(exclude)
	if len(matched) == 0 || len(excluded) == 0 || len(matched)*len(excluded) > maxCompared {
		return false
	}
	if len(match.All) > 0 {
		return holdsFor(excluded, len(exclude.All) > 0, func(e *kyverno.Filter) bool {
			return slices.ContainsFunc(matched, func(m *kyverno.Filter) bool { return coversFilter(e, m) })
		})
	}
	return holdsFor(matched, true, func(m *kyverno.Filter) bool {
		return holdsFor(excluded, len(exclude.All) > 0, func(e *kyverno.Filter) bool { return coversFilter(e, m) })
	})
}

// holdsFor reports whether test holds for every filter or, if every is false, for one.
func holdsFor(filters []*kyverno.Filter, every bool, test func(*kyverno.Filter) bool) bool {
	return slices.ContainsFunc(filters, func(f *kyverno.Filter) bool { return test(f) != every }) != every
}

// entriesOf leaves out the empty filters, which select nothing.
func entriesOf(m *kyverno.Match) (entries []*kyverno.Filter) {
	for f := range eachFilter(m, nil) {
		r := &f.Resources
		if len(r.Kinds)+len(r.Operations)+len(namesOf(r))+len(r.Namespaces)+len(r.Annotations) > 0 || r.Selector != nil || r.NamespaceSelector != nil || userField(f) != "" {
			entries = append(entries, f)
		}
	}
	return entries
}

func namesOf(r *kyverno.Resources) []string {
	if r.Name != "" {
		return []string{r.Name}
	}
	return r.Names
}

// coversFilter reports whether wide asks for nothing that narrow does not.
func coversFilter(wide, narrow *kyverno.Filter) bool {
	w, n := &wide.Resources, &narrow.Resources
	includes := func(wide, narrow []string) bool {
		return len(wide) == 0 || len(narrow) > 0 && sets.New(wide...).HasAll(narrow...)
	}
	selects := func(wide, narrow *metav1.LabelSelector) bool {
		return !hasTerms(wide) || reflect.DeepEqual(wide, narrow)
	}
	return (includes(w.Kinds, n.Kinds) || coversKinds(w.Kinds, n.Kinds)) && includes(w.Operations, n.Operations) &&
		(includes(namesOf(w), namesOf(n)) || slices.Contains(namesOf(w), "*")) &&
		(includes(w.Namespaces, n.Namespaces) || slices.Contains(w.Namespaces, "*")) &&
		includes(wide.Roles, narrow.Roles) && includes(wide.ClusterRoles, narrow.ClusterRoles) &&
		selects(w.Selector, n.Selector) && selects(w.NamespaceSelector, n.NamespaceSelector) &&
		(len(w.Annotations) == 0 || maps.Equal(w.Annotations, n.Annotations)) &&
		(len(wide.Subjects) == 0 || slices.Equal(wide.Subjects, narrow.Subjects))
}

// coversKinds reports whether wide names each kind of narrow, however the two spell it.
func coversKinds(wide, narrow []string) bool {
	if len(narrow) == 0 {
		return slices.Contains(wide, "*")
	}
	covers := func(wide, narrow string) bool {
		prefix, isOpen := strings.CutSuffix(wide, "*")
		return wide == narrow || isOpen && strings.HasPrefix(narrow, prefix)
	}
	return len(wide)*len(narrow) <= maxCompared && !slices.ContainsFunc(narrow, func(text string) bool {
		n, err := parseKind(text)
		n = celpolicy.Qualified(n)
		return err != nil || !slices.ContainsFunc(wide, func(text string) bool {
			w, err := parseKind(text)
			return err == nil && covers(w.Group, n.Group) && covers(w.Version, n.Version) && covers(w.Kind, n.Kind) && covers(w.Subresource, n.Subresource)
		})
	})
}
