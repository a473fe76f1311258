package clusterpolicy

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// triggerNamespace is, in a Policy, always the policy's own namespace.
var triggerNamespace = regexp.MustCompile(`^\{\{\s*request\.(object\.metadata\.)?namespace\s*\}\}$`)

func (v vetter) generation(w *kyverno.Generation, path *field.Path) {
	if len(w.ForEach) == 0 {
		v.blueprint(&w.Blueprint, path)
	}
	for i := range w.ForEach {
		v.blueprint(&w.ForEach[i].Blueprint, path.Child("foreach").Index(i))
	}
}

// blueprint checks that the namespaces fit the scope of what is generated.
func (v vetter) blueprint(w *kyverno.Blueprint, path *field.Path) {
	if len(w.CloneList.Kinds) > 0 {
		v.cloneList(w, path)
		return
	}
	kind := kindNamed(w.ObjectName)
	if !v.withinReach(kind, path.Child("kind")) {
		return
	}
	scope := v.scopeOf(kind)
	v.namespace(w.Namespace, scope, path.Child("namespace"))
	if w.Clone.Name != "" && scope != policy.Cluster {
		v.namespace(w.Clone.Namespace, scope, path.Child("clone", "namespace"))
	}
}

func (v vetter) cloneList(w *kyverno.Blueprint, path *field.Path) {
	scope, at := policy.AnyScope, path.Child("cloneList")
	for i, text := range w.CloneList.Kinds {
		kind, _ := parseKind(text)
		switch own := v.scopeOf(kind); {
		case !v.withinReach(kind, at.Child("kinds").Index(i)):
			return
		case own == policy.AnyScope:
		case scope != policy.AnyScope && own != scope:
			v.Refuse(at.Child("kinds"), "namespaced and cluster-scoped kinds cannot share a list")
			return
		default:
			scope = own
		}
	}
	v.namespace(w.CloneList.Namespace, scope, at.Child("namespace"))
	if scope != policy.Cluster {
		v.namespace(w.Namespace, scope, path.Child("namespace"))
	}
}

func (v vetter) namespace(written string, scope policy.Scope, path *field.Path) {
	inPolicy := v.Program.Namespace != ""
	switch {
	case scope == policy.Cluster && written != "":
		v.Refuse(path, "the kind is cluster-scoped, so it takes no namespace")
	case written == "" && inPolicy:
		v.Refuse(path, "a Policy must name its own namespace here")
	case written == "" && scope == policy.Namespaced:
		v.Refuse(path, "the kind is namespaced, so it needs a namespace")
	case inPolicy && hasVariable(written) && !triggerNamespace.MatchString(written):
		v.Refuse(path, "%v, so write its name or {{ request.namespace }}", eval.ErrConfined)
	}
}

// vetGenerateEdits protects what a rule has generated. A synchronized rule deletes its objects when it is renamed
// or stops matching their triggers, which the author of such an edit seldom means.
func vetGenerateEdits(draft *eval.Draft, stored []byte) {
	before, after := readLoosely[kyverno.PolicySpec](stored).Rules, readLoosely[kyverno.PolicySpec](draft.Spec).Rules
	kept := sets.New[string]()
	for i := range after {
		kept.Insert(after[i].Name)
	}
	// A renamed rule is known by what it generates.
	byName, removed := map[string]*kyverno.Rule{}, map[string]*kyverno.Rule{}
	for i := range before {
		if old := &before[i]; generates(old) {
			byName[old.Name] = old
			if !kept.Has(old.Name) {
				removed[productsOf(old.Generate)] = old
			}
		}
	}
	for i := range after {
		next, path := &after[i], field.NewPath("spec", "rules").Index(i)
		if !generates(next) {
			continue
		}
		products := productsOf(next.Generate)
		old := cmp.Or(byName[next.Name], removed[products])
		if old == nil {
			continue
		}
		if productsOf(old.Generate) != products {
			draft.Warn("no synchronization will be performed to the old target resource upon policy updates: %s names other objects or sources now, "+
				"and a synchronized rule may delete those that it no longer asks for", path.Child("generate"))
		}
		if changed := changedTrigger(old, next); changed != "" && old.Generate.Synchronize && next.Generate.Synchronize {
			draft.Refuse(path.Child(changed), "the field is immutable in a synchronized generate rule, since a change can delete what the rule generated; "+
				"add another rule, or turn synchronize off for this edit")
		}
	}
}

// productsOf is the same for two rules that name the same objects and sources, whatever their data.
func productsOf(w *kyverno.Generation) string {
	var text strings.Builder
	add := func(b *kyverno.Blueprint) {
		fmt.Fprintf(&text, "%q %q %q %q %s\n", b.ObjectName, b.Clone, b.CloneList.Namespace, b.CloneList.Kinds, b.CloneList.Selector)
	}
	add(&w.Blueprint)
	for i := range w.ForEach {
		add(&w.ForEach[i].Blueprint)
	}
	return text.String()
}

// changedTrigger names a changed field that says which objects belong to the rule, or is empty.
func changedTrigger(old, next *kyverno.Rule) string {
	switch {
	case old.Name != next.Name && !old.Generate.OrphanDownstreamOnPolicyDelete && !next.Generate.OrphanDownstreamOnPolicyDelete:
		return "name"
	case !equality.Semantic.DeepEqual(old.Match, next.Match):
		return "match"
	case !equality.Semantic.DeepEqual(old.Exclude, next.Exclude):
		return "exclude"
	case !reflect.DeepEqual(old.Preconditions.Value(), next.Preconditions.Value()):
		return "preconditions"
	}
	return ""
}
