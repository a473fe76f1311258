package webhookplan

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	namespaceNameLabel = "kubernetes.io/metadata.name"
	// Past these a selector is left to the engine, so that no policy can outgrow the configuration.
	maxTerms  = 16
	maxValues = 256
)

type term = metav1.LabelSelectorRequirement

// filter is what a webhook's selectors can say. It never holds a term that the API server would
// refuse, since one policy could then stop the registration of all.
type filter struct {
	// only is nil for all namespaces. If it is not, except is empty.
	only, except      sets.Set[string]
	namespace, object []term
}

func filterOf(target *policy.Target, policyNamespace string) filter {
	f := filter{
		only:      namespaceSet(target.Namespaces),
		except:    namespaceSet(target.ExceptNamespaces),
		namespace: Terms(target.NamespaceSelector),
		object:    Terms(target.ObjectSelector),
	}
	if policyNamespace != "" {
		f.only = namespaceSet([]string{policyNamespace})
	}
	if f.only != nil {
		if rest := f.only.Difference(f.except); len(rest) > 0 {
			f.only = rest
		}
		f.except = nil
	}
	for _, terms := range []*[]term{&f.namespace, &f.object} {
		*terms = slices.DeleteFunc(*terms, func(t term) bool { return len(t.Values) > maxValues })
		*terms = (*terms)[:min(len(*terms), maxTerms)]
	}
	return f
}

func namespaceSet(names []string) sets.Set[string] {
	if len(names) == 0 || len(names) > maxValues {
		return nil
	}
	set := sets.New[string]()
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) == 0 {
			set.Insert(name)
		}
	}
	if len(set) == 0 {
		return nil
	}
	return set
}

// Terms returns the valid terms of a selector as sorted expressions.
func Terms(selector *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	if selector == nil {
		return nil
	}
	var terms []term
	for key, value := range selector.MatchLabels {
		terms = append(terms, term{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	for _, t := range selector.MatchExpressions {
		t.Values = slices.Compact(slices.Sorted(slices.Values(t.Values)))
		terms = append(terms, t)
	}
	terms = slices.DeleteFunc(terms, func(t term) bool {
		return len(metavalidation.ValidateLabelSelectorRequirement(t, metavalidation.LabelSelectorValidationOptions{}, nil)) > 0
	})
	slices.SortFunc(terms, compareTerms)
	return slices.CompactFunc(terms, sameTerm)
}

func compareTerms(a, b term) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Operator, b.Operator), slices.Compare(a.Values, b.Values))
}

func sameTerm(a, b term) bool { return compareTerms(a, b) == 0 }

func sameTerms(a, b []term) bool { return slices.EqualFunc(a, b, sameTerm) }

func commonTerms(a, b []term) []term {
	var common []term
	for _, t := range a {
		if slices.ContainsFunc(b, func(other term) bool { return sameTerm(t, other) }) {
			common = append(common, t)
		}
	}
	return common
}

func (f filter) clone() filter {
	f.only, f.except = maps.Clone(f.only), maps.Clone(f.except)
	return f
}

func (f filter) admits(namespace string) bool {
	return !f.except.Has(namespace) && (f.only == nil || f.only.Has(namespace))
}

// meets reports whether some namespace can pass both filters.
func (f filter) meets(other filter) bool {
	if other.only == nil {
		f, other = other, f
	}
	for namespace := range other.only {
		if f.admits(namespace) {
			return true
		}
	}
	return other.only == nil
}

// covers reports whether f passes whatever other passes.
func (f filter) covers(other filter) bool {
	if !sameTerms(f.object, commonTerms(f.object, other.object)) || !sameTerms(f.namespace, commonTerms(f.namespace, other.namespace)) {
		return false
	}
	if other.only == nil {
		return f.only == nil && other.except.IsSuperset(f.except)
	}
	for namespace := range other.only {
		if !f.admits(namespace) {
			return false
		}
	}
	return true
}

// widen makes f pass whatever other passes. It changes f's sets in place.
func (f *filter) widen(other filter) {
	f.object = commonTerms(f.object, other.object)
	f.namespace = commonTerms(f.namespace, other.namespace)
	if f.only != nil && other.only != nil {
		maps.Copy(f.only, other.only)
		return
	}
	except := f.except.Union(other.except)
	maps.DeleteFunc(except, func(namespace string, _ sets.Empty) bool { return f.admits(namespace) || other.admits(namespace) })
	f.only, f.except = nil, except
}

func (f filter) namespaceTerms(exempt []string) []term {
	var terms []term
	if except := f.except.Union(sets.New(exempt...)); len(except) > 0 {
		terms = append(terms, term{Key: namespaceNameLabel, Operator: metav1.LabelSelectorOpNotIn, Values: sets.List(except)})
	}
	if f.only != nil {
		terms = append(terms, term{Key: namespaceNameLabel, Operator: metav1.LabelSelectorOpIn, Values: sets.List(f.only)})
	}
	return append(terms, f.namespace...)
}
