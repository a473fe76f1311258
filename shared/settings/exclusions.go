package settings

import (
	"context"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// exclusion is a list of names with wildcards, in which an entry after ! wins.
type exclusion struct{ out, in []string }

func parseExclusion(text string) exclusion {
	var e exclusion
	for _, entry := range commaList(text) {
		if name, found := strings.CutPrefix(entry, "!"); found {
			e.in = append(e.in, strings.TrimSpace(name))
		} else {
			e.out = append(e.out, entry)
		}
	}
	return e
}

func anyMatch(patterns []string, names ...string) bool {
	for _, pattern := range patterns {
		for _, name := range names {
			if wildcard.Match(pattern, name) {
				return true
			}
		}
	}
	return false
}

// UsesRoles reports whether Ignores needs to know a user's roles.
func (s *Settings) UsesRoles() bool {
	return len(s.roles.out)+len(s.roles.in)+len(s.clusterRoles.out)+len(s.clusterRoles.in) > 0
}

// Filters reports whether resourceFilters names the request's object.
func (s *Settings) Filters(request *policy.Request) bool { return s.filters.Matches(request) }

// Ignores reports whether policies leave a request alone. A user whose roles cannot be read is not excluded.
func (s *Settings) Ignores(ctx context.Context, request *policy.Request, bindings policy.Roles) bool {
	if s.Filters(request) || !s.hasFilters && isHousekeeping(request) {
		return true
	}
	user := request.User
	if anyMatch(s.usernames.in, user.Username) || anyMatch(s.groups.in, user.Groups...) {
		return false
	}
	excluded := anyMatch(s.usernames.out, user.Username) || anyMatch(s.groups.out, user.Groups...)
	if !s.UsesRoles() || excluded && len(s.roles.in)+len(s.clusterRoles.in) == 0 {
		return excluded
	}
	if bindings == nil {
		return false
	}
	bound, err := bindings.RolesOf(ctx, user)
	if err != nil || anyMatch(s.roles.in, bound.Roles...) || anyMatch(s.clusterRoles.in, bound.ClusterRolesAnywhere()...) {
		return false
	}
	return excluded || s.excludesRole(bound.Roles, request.Namespace) || anyMatch(s.clusterRoles.out, bound.ClusterRolesIn(request.Namespace)...)
}

// excludesRole counts a Role of another namespace than the request's only if a pattern spells that namespace out.
// Otherwise the admin of any namespace could meet *:admin by making a Role of that name.
func (s *Settings) excludesRole(roles []string, requestNamespace string) bool {
	for _, role := range roles {
		namespace, _, _ := strings.Cut(role, ":")
		for _, pattern := range s.roles.out {
			counts := namespace == requestNamespace || strings.HasPrefix(pattern, namespace+":")
			if counts && wildcard.Match(pattern, role) {
				return true
			}
		}
	}
	return false
}
