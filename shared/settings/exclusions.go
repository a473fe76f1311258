package settings

import (
	"context"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// exclusion is a list of names with wildcards. An entry that starts with ! is included, whatever else excludes it.
type exclusion struct{ excluded, included []string }

func parseExclusion(text string) exclusion {
	var e exclusion
	for _, entry := range commaList(text) {
		if name, found := strings.CutPrefix(entry, "!"); found {
			e.included = append(e.included, strings.TrimSpace(name))
		} else {
			e.excluded = append(e.excluded, entry)
		}
	}
	return e
}

func anyMatch(patterns []string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return wildcard.Any(patterns, name) })
}

// UsesRoles reports whether Ignores needs to know a user's roles.
func (s *Settings) UsesRoles() bool {
	return len(s.roles.excluded)+len(s.roles.included)+len(s.clusterRoles.excluded)+len(s.clusterRoles.included) > 0
}

// Filters reports whether resourceFilters names the request's object.
func (s *Settings) Filters(request *policy.Request) bool { return s.filters.Matches(request) }

// Ignores reports whether policies leave a request alone. A user whose roles cannot be read is not excluded.
func (s *Settings) Ignores(ctx context.Context, request *policy.Request, bindings policy.Roles) bool {
	if s.Filters(request) || !s.hasFilters && isHousekeeping(request) {
		return true
	}
	user := request.User
	if anyMatch(s.usernames.included, user.Username) || anyMatch(s.groups.included, user.Groups...) {
		return false
	}
	excluded := anyMatch(s.usernames.excluded, user.Username) || anyMatch(s.groups.excluded, user.Groups...)
	if !s.UsesRoles() || excluded && len(s.roles.included)+len(s.clusterRoles.included) == 0 {
		return excluded
	}
	if bindings == nil {
		return false
	}
	bound, err := bindings.RolesOf(ctx, user)
	if err != nil || anyMatch(s.roles.included, bound.Roles...) || anyMatch(s.clusterRoles.included, bound.ClusterRolesAnywhere()...) {
		return false
	}
	return excluded || s.excludesRole(bound.Roles, request.Namespace) || anyMatch(s.clusterRoles.excluded, bound.ClusterRolesIn(request.Namespace)...)
}

// excludesRole counts a Role of another namespace than the request's only if a pattern spells that namespace out.
// Otherwise the admin of any namespace could meet *:admin by making a Role of that name.
func (s *Settings) excludesRole(roles []string, requestNamespace string) bool {
	for _, role := range roles {
		namespace, _, _ := strings.Cut(role, ":")
		for _, pattern := range s.roles.excluded {
			counts := namespace == requestNamespace || strings.HasPrefix(pattern, namespace+":")
			if counts && wildcard.Match(pattern, role) {
				return true
			}
		}
	}
	return false
}
