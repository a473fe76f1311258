package clusterpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// generates reports whether the rule is a generate rule. Kyverno's tools write an empty block in other rules.
func generates(w *kyverno.Rule) bool {
	return w.Generate != nil && (len(w.Generate.ForEach) > 0 || isSet(&w.Generate.Blueprint))
}

func hasTargets(w *kyverno.Rule) bool { return w.Mutate != nil && len(w.Mutate.Targets) > 0 }

// requestUseOf says whether a variable's path reads a part of the request that is not stored, such as the user.
func requestUseOf(path []string) policy.RequestUse {
	switch {
	case len(path) == 0:
		return policy.UsesNothing
	case path[0] == "serviceAccountName", path[0] == "serviceAccountNamespace", slices.Equal(path, []string{"request", "userInfo", "username"}):
		return policy.UsesUsername
	case path[0] == "request" && (len(path) == 1 || eval.OnlyInRequest(path[1]) || strings.Contains(path[1], template.Placeholder)),
		path[0] == template.Placeholder:
		return policy.UsesAnything
	}
	return policy.UsesNothing
}

func (c *compiler) noteRequestUse(expression *jmespath.Expression) {
	for _, path := range expression.Reads() {
		c.usesRequest = max(c.usesRequest, requestUseOf(path))
		// Below a field such as request.object.metadata.labels, a nested variable may give the key.
		c.noteObjectField(path[:min(len(path), 4)])
	}
}

// finishEffect completes a rule that writes other objects. It moves the rule's lookups, which start at
// readsBefore, from the program to the effect: they are made live, so no service subscribes to them.
func (c *compiler) finishEffect(r *rule, w *kyverno.Rule, readsBefore int) {
	r.operations = allButDelete()
	if slices.ContainsFunc(r.match.filters, func(f filter) bool { return slices.Contains(f.operations, policy.Delete) }) {
		r.operations = policy.Operations()
	}
	e := r.effect
	if e.Synchronize {
		noteEdits(e, w)
	}
	e.SeesOwnWrites = w.SkipBackgroundRequests != nil && !*w.SkipBackgroundRequests
	e.Uses = c.usesRequest
	if c.usesRoles {
		e.Uses = policy.UsesAnything
	}
	e.NeedsRequest = e.Uses != policy.UsesNothing || r.match.asksAboutUser() || r.exclude.asksAboutUser() || r.matchConditions != nil && r.matchConditions.UsesRequest()
	e.Reads = slices.Concat(e.Reads, eval.ReachesOf(c.program.Reads[readsBefore:]), c.liveReads)
	c.program.Reads = c.program.Reads[:readsBefore]
}

// MayApply implements eval.Triggered.
func (r *rule) MayApply(run *eval.Run) bool {
	applies, err := r.applies(run)
	return applies || err != nil
}

// refTemplate is an apiVersion, kind, namespace and name that may hold variables.
type refTemplate struct{ apiVersion, kind, namespace, name *template.Template }

// objectRef is a refTemplate after substitution.
type objectRef struct{ apiVersion, kind, namespace, name string }

func (c *compiler) refTemplate(w kyverno.ObjectName, path *field.Path) refTemplate {
	n := refTemplate{
		apiVersion: c.Template(w.APIVersion, path.Child("apiVersion")), kind: c.Template(w.Kind, path.Child("kind")),
		namespace: c.Template(w.Namespace, path.Child("namespace")), name: c.Template(w.Name, path.Child("name")),
	}
	for _, part := range []*template.Template{n.apiVersion, n.kind, n.namespace, n.name} {
		part.Guard(inName)
	}
	c.refuseOtherNamespace(exactText(n.namespace), path.Child("namespace"))
	return n
}

func (n refTemplate) resolve(s *scope) (out objectRef, err error) {
	parts := []*string{&out.apiVersion, &out.kind, &out.namespace, &out.name}
	for i, part := range []*template.Template{n.apiVersion, n.kind, n.namespace, n.name} {
		if *parts[i], err = part.String(s); err != nil {
			return out, fmt.Errorf("%s: %w", [...]string{"apiVersion", "kind", "namespace", "name"}[i], err)
		}
	}
	return out, nil
}

// reach returns the objects that the template can name, whatever values its variables take.
func (n refTemplate) reach() policy.Reach {
	reach := objectRef{apiVersion: constantText(n.apiVersion), kind: cmp.Or(constantText(n.kind), "*")}.kinds()
	reach.Namespace, reach.Name = exactText(n.namespace), exactText(n.name)
	return reach
}

func (n objectRef) kinds() policy.Reach {
	reach := policy.AnyKind()
	if version, err := schema.ParseGroupVersion(n.apiVersion); err == nil && !version.Empty() {
		reach.Group, reach.Version = version.Group, version.Version
	}
	reach.Kind, reach.Subresource, _ = strings.Cut(n.kind, "/")
	return reach
}

// exactText is empty for a template with variables or wildcards.
func exactText(t *template.Template) string { return exact(constantText(t)) }

func exact(text string) string {
	if wildcard.Has(text) {
		return ""
	}
	return text
}

// selectorTemplate compiles a label selector whose keys and values may hold variables.
func (c *compiler) selectorTemplate(written *metav1.LabelSelector, path *field.Path) *template.Template {
	value, err := runtime.DefaultUnstructuredConverter.ToUnstructured(cmp.Or(written, &metav1.LabelSelector{}))
	compiled := c.Template(value, path)
	if fixed, isFixed := compiled.Constant(); isFixed && err == nil {
		_, err = selectorText(fixed)
	}
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
	}
	return compiled
}

func resolveSelector(t *template.Template, s *scope) (string, error) {
	value, err := t.Resolve(s)
	if err == nil {
		value, err = s.run.TextFields(nil).Convert(value, nil, nil)
	}
	if err != nil {
		return "", fmt.Errorf("selector: %w", err)
	}
	return selectorText(value)
}

func selectorText(value any) (string, error) {
	var written metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(jsonvalue.Object(value), &written); err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}
