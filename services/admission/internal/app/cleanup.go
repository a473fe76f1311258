package app

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/janitor"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/rights"
)

// cleanupChecks returns nil if admission does not host the cleanup service's checks.
func (a *admission) cleanupChecks() *janitor.Checker {
	if a.cleanupAccount == "" || a.standalone {
		return nil
	}
	checker := &janitor.Checker{Authorizer: a.cluster, Protected: a.protectedNamespaces()}
	if !a.sharedCredentials {
		checker.Service, checker.Store = rights.ServiceAccount(a.rt.Namespace, a.cleanupAccount), rights.ServiceAccount(a.rt.Namespace, "plimsoll-store")
	}
	return checker
}

// protectedNamespaces are those in which the cleanup service deletes nothing.
func (a *admission) protectedNamespaces() []string {
	return slices.Concat(a.cleanupProtected, []string{a.rt.Namespace})
}
