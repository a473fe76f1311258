package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// filter is one [kind,namespace,name] of resourceFilters. Every field may hold wildcards.
type filter struct {
	group, version, kind, subresource string
	namespace, name                   string
}

// Filters is the value of resourceFilters. It is immutable.
type Filters []filter

// Matches reports whether some filter covers the request.
func (l Filters) Matches(request *policy.Request) bool {
	return slices.ContainsFunc(l, func(f filter) bool { return f.matches(request) })
}

// ParseFilters reads a run of [kind,namespace,name]. With the first error it returns every filter that can be read.
func ParseFilters(text string) (filters Filters, firstErr error) {
	for text = strings.TrimSpace(text); text != ""; {
		// An entry ends where the next starts, so that one slip costs one filter.
		end := len(text)
		if next := strings.IndexByte(text[1:], '['); next >= 0 {
			end = 1 + next
		}
		if closing := strings.IndexByte(text[:end], ']'); closing >= 0 {
			end = closing + 1
		}
		f, err := parseFilter(text[:end])
		if err == nil {
			filters = append(filters, f)
		}
		firstErr = cmp.Or(firstErr, err)
		text = strings.TrimLeftFunc(text[end:], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	}
	return filters, firstErr
}

func parseFilter(entry string) (filter, error) {
	inner, opened := strings.CutPrefix(entry, "[")
	inner, closed := strings.CutSuffix(inner, "]")
	parts := strings.Split(inner, ",")
	if !opened || !closed || len(parts) > 3 {
		return filter{}, fmt.Errorf("expected [kind,namespace,name] at %.40q", entry)
	}
	// A part that is left out matches only what has no such name.
	parts = append(parts, "", "")
	f, ok := parseKind(strings.TrimSpace(parts[0]))
	if !ok {
		return filter{}, fmt.Errorf("expected [[group/]version/]Kind[/subresource], got %.64q", parts[0])
	}
	f.namespace, f.name = strings.TrimSpace(parts[1]), strings.TrimSpace(parts[2])
	return f, nil
}

// parseKind tells the parts apart by the Kind, which alone starts with a capital.
func parseKind(text string) (filter, bool) {
	parts := strings.Split(text, "/")
	last := len(parts) - 1
	if kind, subresource, found := strings.Cut(parts[last], "."); found {
		parts = append(parts[:last], kind, subresource)
		last++
	}
	f := filter{group: "*", version: "*"}
	if last > 0 && (last == 3 || isKind(parts[last-1]) || parts[last-1] == "*" && !isKind(parts[last]) && (last == 1 || parts[last] != "*")) {
		f.subresource, last = parts[last], last-1
	}
	f.kind = parts[last]
	if last >= 1 {
		f.version = parts[last-1]
	}
	if last >= 2 {
		f.group = parts[last-2]
	}
	return f, f.kind != "" && last <= 2
}

func isKind(part string) bool { return part != "" && unicode.IsUpper(rune(part[0])) }

func (f filter) matches(request *policy.Request) bool {
	kind := cmp.Or(request.ParentKind, request.Kind.Kind)
	inNamespace := wildcard.Match(f.namespace, request.Namespace)
	if request.IsNamespace() {
		inNamespace = f.namespace == "" || wildcard.Match(f.namespace, request.Name)
	}
	return inNamespace &&
		wildcard.Match(f.kind, kind) &&
		wildcard.Match(f.subresource, request.Subresource) &&
		wildcard.Match(f.name, request.Name) &&
		wildcard.Match(f.group, request.Resource.Group) &&
		wildcard.Match(f.version, request.Resource.Version)
}

// IgnoredNamespaces returns the namespaces in which resourceFilters ignores everything.
func (s *Settings) IgnoredNamespaces() []string {
	var names []string
	for _, f := range s.filters {
		if f == (filter{"*", "*", "*", "*", f.namespace, "*"}) && len(validation.IsDNS1123Label(f.namespace)) == 0 {
			names = append(names, f.namespace)
		}
	}
	return names
}

// WholeKinds returns the filters that hold whatever the namespace and the name.
func (l Filters) WholeKinds() Filters {
	return slices.DeleteFunc(slices.Clone(l), func(f filter) bool { return f.namespace != "*" || f.name != "*" })
}
