package status

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// check finds what the services lack for one policy.
type check struct {
	config *Config
	info   *policy.Info
	apis   *discovery.Index
	may    func(user authorcheck.User, verb string, ref kube.Ref) bool
}

func readyForReporting() metav1.Condition {
	return holds(typePermissions, reasonSucceeded, "Policy is ready for reporting.")
}

// reporting has Kyverno's meaning and wording: whether the resources that a policy validates, as it spells them, may be read
// for reports. So it is false for a subresource that no scan would read, and says nothing about enforcement.
func (c *check) reporting() metav1.Condition {
	accounts := c.config.Background
	var missing []string
	for _, ref := range c.validated() {
		if accounts == nil || c.may(accounts.Service, "get", ref) && c.may(accounts.Service, "list", ref) {
			continue
		}
		name := ref.Resource
		name.Resource = strings.TrimSuffix(name.Resource+"/"+ref.Subresource, "/")
		for _, r := range []right{{accounts.Service, "get", ref}, {accounts.Service, "list", ref}, {accounts.Store, "watch", ref}} {
			if !c.may(r.user, r.verb, ref) {
				missing = append(missing, fmt.Sprintf("%s %s: ", r.verb, name))
			}
		}
	}
	if len(missing) == 0 {
		return readyForReporting()
	}
	return fails(typePermissions, reasonFailed, "Policy is not ready for reporting, missing permissions: "+strings.Join(missing, "; ")+".")
}

// validated leaves out wildcards, for which a scan reads what it may.
func (c *check) validated() (refs []kube.Ref) {
	for _, rule := range c.info.Rules {
		if rule.Type != policy.Validate || rule.Autogen {
			continue
		}
		for _, t := range rule.Targets {
			ref := kube.Ref{Resource: schema.GroupVersionResource{Group: t.Group, Version: t.Version, Resource: t.Resource}, Subresource: t.Subresource, Namespace: c.info.Namespace}
			if t.Resource != "" && !wildcard.Has(t.Group+t.Resource+t.Subresource) && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
