package reads

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/library"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Lookups holds the lookups of one expression by the ID of their call.
type Lookups map[int64]*library.Lookup

// site is one lookup.
type site struct {
	lookup *library.Lookup
	// query has no Resource if that is not known until the policy runs.
	query policy.Query
	// paths are read in each object. An empty one is the whole object.
	paths [][]string
}

func (w walker) addSite(call ast.Expr, args []value, isList bool) *site {
	s := &site{lookup: &library.Lookup{}}
	w.lookups[call.ID()], w.sites = s.lookup, append(w.sites, s)
	// With a resource from ToGVR, the first argument is not a constant.
	if args[0].constant == nil || args[1].constant == nil {
		return s
	}
	s.query.Resource, _ = library.Resource(*args[0].constant, *args[1].constant)
	rest := args[2:]
	// A namespace or name that is not constant is left empty, which matches anything in a Query.
	if !w.Namespaced {
		s.query.Namespace, rest = ptr.Deref(rest[0].constant, ""), rest[1:]
	}
	switch operands := call.AsCall().Args(); {
	case !isList:
		s.query.Name = ptr.Deref(rest[0].constant, "")
	case len(rest) > 0:
		s.query.LabelSelector = constantSelector(operands[len(operands)-1])
		if s.query.LabelSelector == "" {
			s.paths = append(s.paths, []string{"metadata", "labels"})
		}
	}
	return s
}

func constantSelector(e ast.Expr) string {
	set := map[string]string{}
	for _, item := range e.AsMap().Entries() {
		key, keyIsText := item.AsMapEntry().Key().AsLiteral().(types.String)
		text, valueIsText := item.AsMapEntry().Value().AsLiteral().(types.String)
		if !keyIsText || !valueIsText {
			return ""
		}
		set[string(key)] = string(text)
	}
	selector, _ := library.Selector(set)
	return selector
}

// Finish tells each lookup its fields, and returns a query for each whose resource is known.
func (a *Analysis) Finish() []policy.Query {
	if a.allVariables {
		for _, v := range a.variables {
			v.use()
		}
	}
	var queries []policy.Query
	for _, s := range a.sites {
		s.lookup.Fields = shortest(s.paths)
		s.query.Fields = s.lookup.Fields
		if s.isKnown() {
			queries = append(queries, s.query)
		}
	}
	return queries
}

func (s *site) isKnown() bool {
	return s.query.Resource.Version != "" && s.query.Resource.Resource != ""
}

// ReadsAnyKind reports whether Finish leaves out a lookup.
func (a *Analysis) ReadsAnyKind() bool {
	return slices.ContainsFunc(a.sites, func(s *site) bool { return !s.isKnown() })
}

// shortest drops the paths that lie under another. It returns nil for the whole object.
func shortest(paths [][]string) [][]string {
	if len(paths) == 0 {
		return [][]string{{"metadata", "name"}}
	}
	slices.SortFunc(paths, slices.Compare)
	if len(paths[0]) == 0 {
		return nil
	}
	kept := [][]string{paths[0]}
	for _, path := range paths[1:] {
		if !jsonvalue.HasPrefix(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}
