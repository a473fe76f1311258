package app

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
)

// cleanupChecks returns nil if admission does not host the cleanup service's checks.
func (a *admission) cleanupChecks() *authorcheck.Cleanup {
	if a.cleanupAccount == "" || a.standalone {
		return nil
	}
	checker := &authorcheck.Cleanup{Authorizer: a.cluster, Protected: a.protectedNamespaces()}
	if !a.sharedCredentials {
		checker.Service, checker.Store = authorcheck.ServiceAccount(a.rt.Namespace, a.cleanupAccount), authorcheck.ServiceAccount(a.rt.Namespace, "plimsoll-store")
	}
	return checker
}

// protectedNamespaces are those in which the cleanup service deletes nothing.
func (a *admission) protectedNamespaces() []string {
	return slices.Concat(a.cleanupProtected, []string{a.rt.Namespace})
}
