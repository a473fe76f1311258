package policy

import (
	"context"
	"slices"
)

// Roles finds what is bound to a user.
type Roles interface {
	RolesOf(ctx context.Context, user User) (BoundRoles, error)
}

// BoundRoles is what RoleBindings and ClusterRoleBindings grant one user.
type BoundRoles struct {
	// Roles are written namespace:name.
	Roles []string
	// ClusterRoles are granted by ClusterRoleBindings, and hold everywhere.
	ClusterRoles []string
	// ByNamespace has the ClusterRoles that RoleBindings grant, which hold only in the binding's namespace.
	ByNamespace map[string][]string
}

// IsEmpty reports whether nothing is bound to the user.
func (b BoundRoles) IsEmpty() bool { return len(b.Roles)+len(b.ClusterRoles)+len(b.ByNamespace) == 0 }

// ClusterRolesIn returns the ClusterRoles that RBAC would apply to a request in a namespace, or outside all of them for "".
func (b BoundRoles) ClusterRolesIn(namespace string) []string {
	if len(b.ByNamespace[namespace]) == 0 {
		return b.ClusterRoles
	}
	return sortedSet(slices.Concat(b.ClusterRoles, b.ByNamespace[namespace]))
}

// ClusterRolesAnywhere returns every ClusterRole that is bound to the user. The admin of one namespace can add to
// these, so they may be a reason to refuse a request, but never to allow one.
func (b BoundRoles) ClusterRolesAnywhere() []string {
	if len(b.ByNamespace) == 0 {
		return b.ClusterRoles
	}
	all := slices.Clone(b.ClusterRoles)
	for _, names := range b.ByNamespace {
		all = append(all, names...)
	}
	return sortedSet(all)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
