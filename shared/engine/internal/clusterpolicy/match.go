package clusterpolicy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
)

// match is a match or exclude block. Without filters it selects nothing.
type match struct {
	filters []filter
	// all is set if every filter must hold, rather than one.
	all bool
}

func (c *compiler) match(written *kyverno.Match, path *field.Path) match {
	if len(written.Any)+len(written.All) == 0 {
		if !isSet(&written.Filter) {
			return match{}
		}
		return c.filters(match{}, []kyverno.Filter{written.Filter}, func(int) *field.Path { return path })
	}
	name := c.exactlyOne(path, choice{"any", len(written.Any) > 0}, choice{"all", len(written.All) > 0})
	if c.filter(&kyverno.Filter{Resources: written.Resources}, path).hasCriteria() {
		c.Refuse(field.Forbidden(path.Child(name), "cannot be used together with resources beside it"))
	}
	if len(written.Subjects)+len(written.Roles)+len(written.ClusterRoles) > 0 {
		c.Ignore(path, "subjects, roles and clusterRoles belong inside an entry of "+name)
	}
	return c.filters(match{all: name == "all"}, slices.Concat(written.Any, written.All), path.Child(name).Index)
}

// filters drops an empty entry of any, which selects nothing. It refuses one in all, where the whole block would select nothing.
func (c *compiler) filters(m match, written []kyverno.Filter, pathOf func(int) *field.Path) match {
	for i := range written {
		f := c.filter(&written[i], pathOf(i))
		switch {
		case f.hasCriteria():
			m.filters = append(m.filters, f)
		case m.all:
			c.Refuse(field.Required(pathOf(i), "an entry must select something"))
		}
	}
	return m
}

func (f filter) hasCriteria() bool {
	return len(f.kinds)+len(f.operations)+len(f.names)+len(f.namespaces)+len(f.annotations) > 0 ||
		f.selector != nil || f.namespaceSelector != nil || f.isSet()
}

// selects reports whether the block selects the request. A filter whose data cannot be read
// is an error only if the others do not settle the answer.
func (m *match) selects(c *candidate, ignoreUser bool) (bool, error) {
	var lastErr error
	for i := range m.filters {
		part, err := m.filters[i].mismatch(c, ignoreUser)
		if err != nil {
			lastErr = err
		} else if holds := part == ""; holds != m.all {
			return holds, c.run.Budget.Err()
		}
	}
	return m.all && len(m.filters) > 0, cmp.Or(lastErr, c.run.Budget.Err())
}

func (m *match) asksAboutUser() bool {
	for i := range m.filters {
		if m.filters[i].isSet() {
			return true
		}
	}
	return false
}

func (m *match) namesKinds() bool {
	return slices.ContainsFunc(m.filters, func(f filter) bool { return len(f.kinds) > 0 })
}
