package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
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
	return holds(typePermissions, "Policy is ready for reporting.")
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

// validated leaves out wildcards, for which a scan reads what it may, and names that no API group serves.
// A resource in the wrong group stays, since its missing rights are how Kyverno shows that mistake.
func (c *check) validated() (refs []kube.Ref) {
	seen := map[kube.Ref]bool{}
	for _, rule := range c.info.Rules {
		if rule.Type != policy.Validate || rule.Autogen {
			continue
		}
		for _, t := range rule.Targets {
			ref := kube.Ref{Resource: schema.GroupVersionResource{Group: t.Group, Version: t.Version, Resource: t.Resource}, Subresource: t.Subresource, Namespace: c.info.Namespace}
			if len(c.apis.Named(t.Resource)) > 0 && !wildcard.Has(t.Group+t.Subresource) && !seen[ref] {
				seen[ref], refs = true, append(refs, ref)
			}
		}
	}
	return refs
}

// lookups returns a condition if what the policy looks up can be neither cached nor read live.
func (c *check) lookups(inAdmission bool) []metav1.Condition {
	reader := service{name: "admission"}
	if !inAdmission {
		if c.config.Background == nil || !objectscan.Uses(c.info) {
			return nil
		}
		reader = c.background()
	}
	return forbidden(typeCached, c.firstMissing(reads(reader, c.info.Lookups)))
}

// permitted returns a condition if the policy lacks an allowlist entry, the image verifier, or a right for a rule that writes other objects.
// The background service reports on its own allowlists, and on scans.
func (c *check) permitted(inAdmission bool) []metav1.Condition {
	if err := c.config.CheckCalls(c.info.Calls); err != nil && (inAdmission || errors.Is(err, policy.ErrImageVerifierDown)) {
		return []metav1.Condition{fails(typePermitted, policystatus.ReasonOfCall(err), "admission "+err.Error())}
	}
	var needs []need
	for _, rule := range c.info.Rules {
		switch {
		case rule.Effect == nil:
		case c.config.Background == nil:
			return []metav1.Condition{fails(typePermitted, policystatus.ReasonNotInstalled, "without the background service, nothing is generated and no existing object is mutated")}
		default:
			needs = append(needs, c.needsOf(rule)...)
		}
	}
	return forbidden(typePermitted, c.firstMissing(needs))
}

func forbidden(conditionType, missing string) []metav1.Condition {
	if missing == "" {
		return nil
	}
	return []metav1.Condition{fails(conditionType, reasonForbidden, missing)}
}

type service struct {
	name string
	user authorcheck.User
}

func (c *check) background() service {
	return service{"the background service", c.config.Background.Service}
}

// need is met by any one of its verbs.
type need struct {
	service service
	verbs   []string
	reach   policy.Reach
}

// reads accepts either verb without a name, since the name may be worked out when the policy runs.
func reads(reader service, reaches []policy.Reach) (needs []need) {
	for _, reach := range reaches {
		verbs := []string{"list", "get"}
		if reach.Name != "" {
			verbs = verbs[1:]
		}
		needs = append(needs, need{reader, verbs, reach})
	}
	return needs
}

func (c *check) needsOf(rule policy.Rule) (needs []need) {
	background, store := c.background(), service{"the store", c.config.Background.Store}
	for _, t := range rule.Targets {
		onlyDeletions := !slices.Contains(t.Operations, policy.Create) && !slices.Contains(t.Operations, policy.Update)
		if rule.Effect.NeedsRequest || !t.IsWatchable() || onlyDeletions {
			// Admission forwards these triggers.
			continue
		}
		reach := policy.Reach{Group: t.Group, Version: t.Version, Kind: t.Kind, Resource: t.Resource}
		if len(t.Namespaces) > 0 {
			reach.Namespace = t.Namespaces[0]
		}
		needs = append(needs, need{background, []string{"list"}, reach}, need{store, []string{"watch"}, reach})
	}
	for _, reach := range rule.Effect.Writes {
		change := need{background, []string{"update", "patch"}, reach}
		if rule.Type == policy.MutateExisting {
			needs = append(needs, change)
			continue
		}
		// RBAC cannot limit a creation by name.
		unnamed := reach
		unnamed.Name = ""
		needs = append(needs, need{background, []string{"create"}, unnamed})
		if rule.Effect.Synchronize {
			needs = append(needs, change, need{background, []string{"delete"}, reach})
		}
	}
	return append(needs, reads(background, slices.Concat(rule.Effect.Writes, rule.Effect.Reads))...)
}

// firstMissing describes the first need that is not met, or returns nothing.
func (c *check) firstMissing(needs []need) string {
	for _, n := range needs {
		refs := c.refsOf(n.reach)
		// A kind without a group can be several resources, and a policy's author usually means only one.
		met := len(refs) == 0 || slices.ContainsFunc(refs, func(ref kube.Ref) bool {
			return slices.ContainsFunc(n.verbs, func(verb string) bool { return c.may(n.service.user, verb, ref) })
		})
		if !met {
			ref := refs[0]
			what := policy.Reach{Group: ref.Resource.Group, Resource: ref.Resource.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name}
			return fmt.Sprintf("%s may not %s %s", n.service.name, n.verbs[0], what)
		}
	}
	return ""
}

// refsOf returns nothing for a kind that is not served, or that is not known until the policy runs.
func (c *check) refsOf(reach policy.Reach) (refs []kube.Ref) {
	if wildcard.Has(reach.Kind + reach.Resource + reach.Subresource) {
		return nil
	}
	target := reach.Target()
	for _, resource := range c.apis.Preferred(&target) {
		ref := kube.Ref{Resource: schema.GroupVersionResource{Group: resource.Group, Resource: resource.Plural}, Subresource: reach.Subresource, Name: reach.Name}
		if resource.Namespaced {
			ref.Namespace = cmp.Or(c.info.Namespace, reach.Namespace)
		}
		refs = append(refs, ref)
	}
	return refs
}
