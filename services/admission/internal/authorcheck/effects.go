package authorcheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

const (
	// maxNeeds keeps the access reviews within the webhook's timeout.
	maxNeeds  = 500
	rbacGroup = "rbac.authorization.k8s.io"
)

// needCollector gathers the rights that a policy's rules use.
type needCollector struct {
	info   *policy.Info
	author string
	apis   *discovery.Index
	rule   *policy.Rule
	needs  []Need
}

// MayCauseEffects returns nil if the author of a policy could do by hand what it generates or mutates.
func MayCauseEffects(ctx context.Context, cluster Authorizer, request *policy.Request, info *policy.Info, apis *discovery.Index) error {
	c := &needCollector{info: info, author: request.User.Username, apis: apis}
	for i := range info.Rules {
		c.rule = &info.Rules[i]
		if c.rule.Effect != nil {
			c.addRule()
		}
	}
	if len(c.needs) > maxNeeds {
		c.needs = nil
		c.add(policy.AnyKind(), "*")
	}
	return Require(ctx, cluster, authorOf(request), c.needs...)
}

func (c *needCollector) addRule() {
	effect, verbs := c.rule.Effect, []string{"create"}
	switch {
	case c.rule.Type == policy.MutateExisting && effect.NamesTTL:
		verbs = []string{"update", "delete"}
	case c.rule.Type == policy.MutateExisting:
		verbs = []string{"update"}
	case effect.Synchronize:
		verbs = []string{"create", "update", "delete"}
	}
	for _, reach := range effect.Writes {
		c.add(reach, verbs...)
	}
	// Whatever a rule reads, it can copy to where its author may look.
	for _, reach := range effect.Reads {
		c.add(reach, "get")
		if reach.Name == "" {
			c.add(reach, "list")
		}
	}
	for _, t := range c.rule.Targets {
		c.add(policy.Reach{Group: t.Group, Version: t.Version, Kind: t.Kind, Resource: t.Resource, Namespace: soleName(t.Namespaces)}, "get")
	}
}

func soleName(names []string) string {
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func (c *needCollector) add(reach policy.Reach, verbs ...string) {
	for _, ref := range c.refsOf(reach) {
		for _, verb := range verbs {
			c.need(verb, ref)
		}
		if verbs[0] == "get" || verbs[0] == "list" || ref.Resource.Group != rbacGroup && ref.Resource.Group != "*" {
			continue
		}
		// The API server checks the writer of a role or binding, which here is the background service.
		for _, roles := range []string{"roles", "clusterroles"} {
			role := kube.Ref{Resource: schema.GroupVersionResource{Group: rbacGroup, Resource: roles}, Namespace: ref.Namespace}
			if written := ref.Resource.Resource; written == "*" || written == roles {
				c.need("escalate", role)
			}
			if written := ref.Resource.Resource; written == "*" || strings.HasSuffix(written, "bindings") {
				c.need("bind", role)
			}
		}
	}
}

// refsOf widens what is not known yet: a kind that is not served may be served tomorrow.
func (c *needCollector) refsOf(reach policy.Reach) (refs []kube.Ref) {
	ref := kube.Ref{Namespace: cmp.Or(c.info.Namespace, reach.Namespace), Name: reach.Name, Subresource: reach.Subresource}
	target := reach.Target()
	target.Version, target.Subresource = "*", ""
	matching := c.apis.Matching(&target)
	if wildcard.Has(reach.Kind+reach.Resource) || len(matching) == 0 {
		ref.Resource = schema.GroupVersionResource{Group: rbacName(reach.Group), Resource: rbacName(cmp.Or(reach.Resource, builtin.Plural(reach.Kind)))}
		ref.Namespace = c.info.Namespace
		if ref.Resource.Resource == "*" {
			ref.Name = ""
		}
		return []kube.Ref{ref}
	}
	for _, resource := range matching {
		if !resource.Namespaced && c.info.Namespace != "" {
			// The engine lets a namespaced policy reach none of these.
			continue
		}
		next := ref
		next.Resource = schema.GroupVersionResource{Group: resource.Group, Resource: resource.Plural}
		if !resource.Namespaced {
			next.Namespace = ""
		}
		refs = append(refs, next)
	}
	return refs
}

// rbacName turns a pattern into *, which is the only wildcard that RBAC has.
func rbacName(name string) string {
	if wildcard.Has(name) {
		return "*"
	}
	return name
}

func (c *needCollector) need(verb string, ref kube.Ref) {
	if verb == "create" {
		// RBAC cannot limit a creation by name.
		ref.Name = ""
	}
	if len(c.needs) > maxNeeds || slices.ContainsFunc(c.needs, func(n Need) bool { return n.Verb == verb && n.Ref == ref }) {
		return
	}
	what := policy.Reach{Group: ref.Resource.Group, Resource: ref.Resource.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name}.String()
	if ref.Namespace == "" {
		what += " across the cluster"
	}
	c.needs = append(c.needs, Need{
		Verb: verb, Ref: ref,
		Refusal: fmt.Sprintf("%q may not %s %s, as %s would", c.author, verb, what, strings.TrimSpace("the rule "+c.rule.Name)),
	})
}
