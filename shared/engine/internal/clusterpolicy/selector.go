package clusterpolicy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// selector is a label selector whose matchLabels may hold wildcards.
type selector struct {
	// exact is the part without wildcards, which a webhook can take over.
	exact     *metav1.LabelSelector
	compiled  labels.Selector
	wildcards map[string]string
}

func (c *compiler) selector(written *metav1.LabelSelector, path *field.Path) *selector {
	if written == nil {
		return nil
	}
	s := &selector{exact: written.DeepCopy(), wildcards: map[string]string{}}
	for key, value := range written.MatchLabels {
		if wildcard.Has(key) || wildcard.Has(value) {
			s.wildcards[key] = value
			delete(s.exact.MatchLabels, key)
		}
	}
	var err error
	if s.compiled, err = metav1.LabelSelectorAsSelector(s.exact); err != nil {
		c.Refuse(eval.Invalid(path, err))
	}
	return s
}

func (c *compiler) namespaceSelector(written *metav1.LabelSelector, path *field.Path) *selector {
	if written != nil {
		c.reads(eval.NamespaceLabels())
	}
	return c.selector(written, path)
}

// narrows is false for a nil selector, and for one without terms.
func (s *selector) narrows() bool { return s != nil && (len(s.wildcards) > 0 || !s.compiled.Empty()) }

func (s *selector) matches(b *budget.Budget, set jsonvalue.Labels) bool {
	return s.compiled.Matches(set) && hasPairs(b, set, s.wildcards)
}

// hasPairs reports whether each wanted key and value, with wildcards, matches some pair.
func hasPairs(b *budget.Budget, pairs map[string]any, wanted map[string]string) bool {
wanted:
	for wantKey, wantValue := range wanted {
		for key, value := range pairs {
			if text, _ := value.(string); b.Match(wantKey, key) && b.Match(wantValue, text) {
				continue wanted
			}
		}
		return false
	}
	return true
}

// selectNamespaces lets a namespaceSelector in a rule's match select the Namespaces that it names by kind, since the
// rule could otherwise never apply to one. A wildcard kind means only what is inside the selected namespaces.
func (c *compiler) selectNamespaces(m *match, path *field.Path) {
	namesNamespace := func(f filter) bool {
		return slices.ContainsFunc(f.kinds, func(kind policy.Target) bool { return kind.Kind == "Namespace" && wildcard.Match(kind.Group, "") })
	}
	for _, group := range m.alternatives() {
		if !slices.ContainsFunc(group, namesNamespace) {
			continue
		}
		for i := range group {
			group[i].selectsNamespaces = group[i].namespaceSelector != nil
		}
	}
	if slices.ContainsFunc(m.filters, func(f filter) bool { return f.selectsNamespaces }) {
		c.NoteDifference(path, "namespaceSelector selects a Namespace by its own labels, and in Kyverno it selects none")
	}
}
