package clusterpolicy

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// filter is one entry of match or exclude. Every part that is set must hold.
type filter struct {
	kinds             []policy.Target
	operations        []policy.Operation
	names             []string
	namespaces        []string
	annotations       map[string]string
	selector          *selector
	namespaceSelector *selector
	// selectsNamespaces compares namespaceSelector with a Namespace's own labels.
	selectsNamespaces bool
	requester
}

// requester is the part of a filter that is about the user. Only users and groups take wildcards.
type requester struct {
	usernames, groups   []string
	roles, clusterRoles []string
	// inAnyNamespace lets clusterRoles match through a RoleBinding outside the request's namespace.
	inAnyNamespace bool
}

// clusterRolesOf returns the user's ClusterRoles that count for this request.
func (r *requester) clusterRolesOf(bound policy.BoundRoles, request *policy.Request) []string {
	if r.inAnyNamespace {
		return bound.ClusterRolesAnywhere()
	}
	return bound.ClusterRolesIn(request.Namespace)
}

func (r *requester) isSet() bool {
	return len(r.usernames)+len(r.groups)+len(r.roles)+len(r.clusterRoles) > 0
}

func (c *compiler) filter(written *kyverno.Filter, path *field.Path) filter {
	resources, at := &written.Resources, path.Child("resources")
	f := filter{
		names:             resources.Names,
		namespaces:        resources.Namespaces,
		annotations:       resources.Annotations,
		selector:          c.selector(resources.Selector, at.Child("selector")),
		namespaceSelector: c.namespaceSelector(resources.NamespaceSelector, at.Child("namespaceSelector")),
		requester:         c.requester(written, path),
	}
	if resources.Name != "" {
		f.names = []string{resources.Name}
		if len(resources.Names) > 0 {
			c.Refuse(field.Forbidden(at.Child("name"), "cannot be used together with names"))
		}
	}
	if slices.ContainsFunc(slices.Concat(f.names, f.namespaces), func(name string) bool { return strings.Contains(name, "{{") }) {
		c.Refuse(field.Forbidden(at, "names and namespaces take no variables; use preconditions"))
	}
	c.program.KindsNamed += len(resources.Kinds)
	for i, text := range resources.Kinds {
		kind, err := parseKind(text)
		if err != nil {
			c.Refuse(field.Invalid(at.Child("kinds").Index(i), text, err.Error()))
			continue
		}
		if !startsUpper(kind.Kind) && !wildcard.Has(kind.Kind) {
			c.warn("%s: %q matches nothing, since kinds start with a capital letter", at.Child("kinds").Index(i), text)
		}
		f.kinds = append(f.kinds, withEphemeralContainers(kind)...)
	}
	for i, text := range resources.Operations {
		f.operations = append(f.operations, policy.Operation(text))
		if !slices.Contains(policy.Operations(), f.operations[i]) {
			c.Refuse(field.NotSupported(at.Child("operations").Index(i), text, policy.Operations()))
		}
	}
	return f
}

func (c *compiler) requester(written *kyverno.Filter, path *field.Path) requester {
	r := requester{roles: written.Roles, clusterRoles: written.ClusterRoles}
	if len(r.roles)+len(r.clusterRoles) > 0 {
		c.program.UsesRoles = true
	}
	if slices.ContainsFunc(slices.Concat(r.roles, r.clusterRoles), wildcard.Has) {
		c.warn("%s: roles and clusterRoles take no wildcards", path)
	}
	if slices.ContainsFunc(r.roles, func(role string) bool { return !strings.Contains(role, ":") }) {
		c.warn("%s: a role matches only if it is written namespace:name", path.Child("roles"))
	}
	for i, subject := range written.Subjects {
		at := path.Child("subjects").Index(i)
		c.require(subject.Name, at.Child("name"))
		switch subject.Kind {
		case "User":
			r.usernames = append(r.usernames, subject.Name)
		case "Group":
			r.groups = append(r.groups, subject.Name)
		case "ServiceAccount":
			if subject.Namespace == "" {
				c.Refuse(field.Required(at.Child("namespace"), "a ServiceAccount has a namespace"))
			}
			r.usernames = append(r.usernames, serviceAccountPrefix+subject.Namespace+":"+subject.Name)
		default:
			c.Refuse(field.NotSupported(at.Child("kind"), subject.Kind, []string{"User", "Group", "ServiceAccount"}))
		}
	}
	return r
}

// candidate is a request as filters see it.
type candidate struct {
	run    *eval.Run
	shape  eval.Shape
	object map[string]any
	// ownLabels lets a namespaceSelector select a Namespace by its own labels.
	ownLabels bool
	// outsideNamespaces keeps a cluster-scoped object from meeting a filter that asks about its namespace.
	outsideNamespaces bool
	// unknownUser makes every filter that asks about the user fail.
	unknownUser bool
}

func candidateOf(run *eval.Run) candidate {
	return candidate{run: run, shape: eval.ShapeOf(run.Request), object: run.Request.Subject()}
}

func (c *candidate) name() string {
	return cmp.Or(jsonvalue.String(c.object, "metadata", "name"), jsonvalue.String(c.object, "metadata", "generateName"), c.run.Request.Name)
}

// namespace returns the request's namespace or, for a Namespace, its own name.
func (c *candidate) namespace() string {
	if c.run.Request.IsNamespace() {
		return c.name()
	}
	return c.run.Request.Namespace
}

// mismatch names the first field that does not hold, and is empty if all do. Fields that need
// cluster data come last, so that a failed read matters only when it would decide.
func (f *filter) mismatch(c *candidate, ignoreUser bool) (string, error) {
	b := c.run.Budget
	switch {
	case len(f.kinds) > 0 && !f.hasKind(&c.shape):
		return "kinds", nil
	case len(f.operations) > 0 && !slices.Contains(f.operations, c.shape.Operation):
		return "operations", nil
	case len(f.namespaces) > 0 && (c.outsideNamespaces || !b.MatchAny(f.namespaces, c.namespace())):
		return "namespaces", nil
	case c.outsideNamespaces && f.namespaceSelector.narrows():
		return "namespaceSelector", nil
	case len(f.names) > 0 && !b.MatchAny(f.names, c.name()):
		return "names", nil
	case len(f.annotations) > 0 && !hasPairs(b, jsonvalue.Object(c.object, "metadata", "annotations"), f.annotations):
		return "annotations", nil
	case f.selector != nil && !f.selector.matches(b, jsonvalue.LabelsOf(c.object)):
		return "selector", nil
	case f.isSet() && c.unknownUser:
		return "subjects", nil
	}
	if f.isSet() && !ignoreUser {
		if part, err := f.requester.mismatch(c.run); part != "" || err != nil {
			return part, err
		}
	}
	if f.namespaceSelector == nil {
		return "", nil
	}
	// A Namespace is in no namespace, so a namespaceSelector selects it only where that is plainly meant.
	set, err := c.run.NamespaceLabels()
	if c.run.Request.IsNamespace() && !c.ownLabels && !f.selectsNamespaces || !f.namespaceSelector.matches(b, set) {
		return "namespaceSelector", err
	}
	return "", err
}

func (f *filter) hasKind(shape *eval.Shape) bool {
	for i := range f.kinds {
		if shape.IsOf(&f.kinds[i]) {
			return true
		}
	}
	return false
}

func (r *requester) mismatch(run *eval.Run) (string, error) {
	user := run.Request.User
	inGroup := func(group string) bool { return run.Budget.MatchAny(r.groups, group) }
	isUser := user.Username != "" && run.Budget.MatchAny(r.usernames, user.Username)
	if len(r.usernames)+len(r.groups) > 0 && !isUser && !slices.ContainsFunc(user.Groups, inGroup) {
		return "subjects", nil
	}
	if len(r.roles)+len(r.clusterRoles) == 0 {
		return "", nil
	}
	bound, err := run.Roles()
	holds := func(wanted, held []string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(held, func(role string) bool { return slices.Contains(wanted, role) })
	}
	switch {
	case err != nil:
		return "", err
	case !holds(r.roles, bound.Roles):
		return "roles", nil
	case !holds(r.clusterRoles, r.clusterRolesOf(bound, run.Request)):
		return "clusterRoles", nil
	default:
		return "", nil
	}
}

// hasNoUser is true for a file or a background scan, and never for a request to an API server.
func hasNoUser(run *eval.Run) bool {
	if user := run.Request.User; user.Username != "" || len(user.Groups) > 0 {
		return false
	}
	bound, _ := run.Roles()
	return bound.IsEmpty()
}
