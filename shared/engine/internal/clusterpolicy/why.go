package clusterpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// whyNot says, for each filter that does not hold, what the deciding field wants and what it got.
func (m *match) whyNot(c *candidate, ignoreUser bool) string {
	var reasons []string
	for i := range m.filters {
		if part, _ := m.filters[i].mismatch(c, ignoreUser); part != "" {
			reasons = append(reasons, fmt.Sprintf("%s%s wants %s, got %s", m.entry(i), part, m.filters[i].wanted(part), cmp.Or(c.actual(part), "none")))
		}
	}
	return strings.Join(reasons, "; ")
}

// why gives the fields of the filters that hold.
func (m *match) why(c *candidate) string {
	parts := []string{"kinds", "operations", "namespaces", "names", "annotations", "selector", "subjects", "roles", "clusterRoles", "namespaceSelector"}
	var reasons []string
	for i := range m.filters {
		if part, err := m.filters[i].mismatch(c, false); part != "" || err != nil {
			continue
		}
		var fields []string
		for _, part := range parts {
			if wanted := m.filters[i].wanted(part); wanted != "" {
				fields = append(fields, part+" "+wanted)
			}
		}
		reasons = append(reasons, m.entry(i)+strings.Join(fields, " and "))
	}
	return strings.Join(reasons, "; ")
}

func (m *match) entry(i int) string {
	switch {
	case len(m.filters) == 1:
		return ""
	case m.all:
		return fmt.Sprintf("all[%d] ", i)
	default:
		return fmt.Sprintf("any[%d] ", i)
	}
}

// wanted describes one field of the filter, and is empty if it is not set.
func (f *filter) wanted(part string) string {
	switch part {
	case "kinds":
		return listed(kindNames(f.kinds))
	case "operations":
		return listed(f.operations)
	case "namespaces":
		return listed(f.namespaces)
	case "names":
		return listed(f.names)
	case "annotations":
		return listed(pairs(f.annotations))
	case "selector":
		return f.selector.String()
	case "namespaceSelector":
		return f.namespaceSelector.String()
	case "subjects":
		return describeUsers(f.usernames, f.groups)
	case "roles":
		return listed(f.roles)
	default:
		return listed(f.clusterRoles)
	}
}

// actual describes what a field of a filter is compared with.
func (c *candidate) actual(part string) string {
	request := c.run.Request
	switch part {
	case "kinds":
		return path.Join(c.shape.Resource.Group, c.shape.Resource.Version, cmp.Or(c.shape.Kind, c.shape.Resource.Resource), c.shape.Subresource)
	case "operations":
		return string(c.shape.Operation)
	case "namespaces":
		return c.namespace()
	case "names":
		return c.name()
	case "annotations":
		// Their values can be pages long.
		return labelled("the keys ", slices.Sorted(maps.Keys(jsonvalue.Object(c.object, "metadata", "annotations"))))
	case "selector":
		return listed(pairs(jsonvalue.LabelsOf(c.object)))
	case "namespaceSelector":
		if request.IsNamespace() {
			return "a Namespace, whose own labels only selector sees"
		}
		labels, _ := c.run.NamespaceLabels()
		return listed(pairs(labels))
	case "subjects":
		return describeUsers(slices.DeleteFunc([]string{request.User.Username}, func(name string) bool { return name == "" }), request.User.Groups)
	case "roles":
		bound, _ := c.run.Roles()
		return listed(bound.Roles)
	default:
		bound, _ := c.run.Roles()
		return listed(bound.ClusterRolesIn(request.Namespace))
	}
}

// String is empty for a nil selector.
func (s *selector) String() string {
	if s == nil {
		return ""
	}
	requirements := pairs(s.wildcards)
	if !s.compiled.Empty() {
		requirements = append(requirements, metav1.FormatLabelSelector(s.exact))
	}
	return "[" + strings.Join(requirements, ", ") + "]"
}

func kindNames(kinds []policy.Target) (names []string) {
	for i, kind := range kinds {
		if implied := i > 0 && kind.Subresource == ephemeralContainers && kinds[i-1].Subresource == ""; !implied {
			names = append(names, strings.TrimPrefix(strings.TrimPrefix(path.Join(kind.Group, kind.Version, kind.Kind, kind.Subresource), "*/"), "*/"))
		}
	}
	return names
}

func describeUsers(usernames, groups []string) string {
	return strings.TrimSpace(labelled("users ", usernames) + labelled(" groups ", groups))
}

func pairs[M ~map[string]V, V any](m M) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		all = append(all, fmt.Sprintf("%s=%v", key, m[key]))
	}
	return all
}

func labelled(label string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return label + listed(items)
}

// listed is empty for no items.
func listed[S ~string](items []S) string {
	if len(items) == 0 {
		return ""
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
