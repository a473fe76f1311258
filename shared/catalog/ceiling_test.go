package catalog

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const tenantPolicies = "policies.kyverno.io"

func newQuotaRig(t *testing.T, quota Quota) *rig {
	r := newRig(t, false)
	config := r.catalog.config
	config.Quotas.Policies = quota
	clear(r.views)
	r.catalog = newDocuments(t.Context(), config, r.catalog.subscribe, func() {})
	return r
}

// naming is a Policy that counts for 64 bytes with each kind.
func naming(key string, kinds int) string {
	namespace, name, _ := strings.Cut(key, "/")
	return fmt.Sprintf("---\n{apiVersion: kyverno.io/v1, kind: Policy, metadata: {namespace: %s, name: %s}, spec: {rules: [{name: r, match: {resources: {kinds: [%s]}}, validate: {deny: {}}}]}}\n",
		namespace, name, strings.Repeat("A,", kinds))
}

func overQuota(namespace string) string {
	return fmt.Sprintf(`level=ERROR msg="a namespace is over its quota" kind=Policy namespace=%s error="namespace %[1]s has more than twice its quota of `+
		`1 policies.kyverno.io or 3200 bytes, so none of them is in force. Delete some, or have an administrator raise it"`, namespace)
}

func TestANamespaceIsLoadedUpToTwiceItsQuota(t *testing.T) {
	r := newQuotaRig(t, Quota{Count: 1, Bytes: 3200, Flags: "it"})
	if got := r.views[tenantPolicies].subscription.NamespaceLimit; got != (storeclient.NamespaceLimit{Objects: 2, Bytes: 6400}) {
		t.Errorf("the store is asked for %+v", got)
	}
	r.set(tenantPolicies, naming("a/one", 50)+naming("a/two", 50)+naming("b/other", 1))
	r.expect("one/0 two/0 other/0")
	r.set(tenantPolicies, naming("a/one", 50)+naming("a/two", 51)+naming("b/other", 1))
	r.expect("one/0(stand-in) two/0(off) other/0", overQuota("a"))
	r.views[tenantPolicies].notify(storeclient.Update[*Entry]{})
	r.expect("one/0(stand-in) two/0(off) other/0")
	r.set(tenantPolicies, naming("a/two", 51)+naming("b/other", 1))
	r.expect("two/0 other/0")
}

func TestAWithheldNamespaceRefusesAllButItsRepair(t *testing.T) {
	r := newQuotaRig(t, Quota{Count: 1, Bytes: 3200, Flags: "it"})
	view := r.views[tenantPolicies]
	withhold := func(namespace, name, ignored string) {
		key := storeclient.Key{Namespace: namespace, Name: name}
		object := storeclient.Object{Key: key, Withheld: true, JSON: fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, policy.IgnoreLabel, ignored)}
		view.items = append(view.items, storeclient.Item[*Entry]{Key: key, Value: view.decode(object)})
	}
	withhold("full", "a", "true")
	withhold("full", "b", "true")
	withhold("ignored", "a", "true")
	withhold("large", "a", "")
	entries, err := r.catalog.read(t.Context(), r.apis)
	if err != nil {
		t.Fatal(err)
	}
	var policies []*engine.Policy
	for _, entry := range entries {
		if entry.Runs() {
			policies = append(policies, entry.Policy)
		}
	}
	for _, c := range []struct {
		namespace, group, kind, subresource string
		allowed                             bool
	}{
		{"large", "", "Pod", "", false},
		{"large", "", "Pod", "ephemeralcontainers", false},
		{"large", "", "Pod", "status", true},
		{"large", "kyverno.io", "Policy", "", true},
		{"large", "wgpolicyk8s.io", "PolicyReport", "", true},
		{"large", "openreports.io", "Report", "", true},
		{"full", "apps", "Deployment", "", false},
		{"ignored", "", "Pod", "", true},
		{"other", "", "Pod", "", true},
	} {
		request := &policy.Request{
			Operation: policy.Update, Namespace: c.namespace, Subresource: c.subresource, ParentKind: c.kind, Object: map[string]any{},
			Kind: schema.GroupVersionKind{Group: c.group, Version: "v1", Kind: c.kind}, Resource: schema.GroupVersionResource{Group: c.group, Version: "v1"},
		}
		if got := engine.Decide(request, engine.NewSet(policies).Validate(t.Context(), request, &policy.Env{})); got.Allowed != c.allowed {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestWritesPauseWhileHonouredExceptionsAreWithheld(t *testing.T) {
	r := newRig(t, false)
	config := r.catalog.config
	config.Writes, config.Quotas.Exceptions = true, Quota{Count: 1, Bytes: 1000}
	clear(r.views)
	c := &Catalog{
		config: config, loaded: make(chan struct{}), settings: followSettings(t.Context(), config, func() {}),
		documents: newDocuments(t.Context(), config, r.catalog.subscribe, func() {}),
	}
	c.apis.Store(r.apis)
	view := r.views["policyexceptions.kyverno.io"]
	for _, namespace := range []string{"trusted", "other"} {
		key := storeclient.Key{Namespace: namespace, Name: "e"}
		view.items = []storeclient.Item[*Entry]{{Key: key, Value: view.decode(storeclient.Object{Key: key, Withheld: true, JSON: []byte("{}")})}}
		view.notify(storeclient.Update[*Entry]{})
		if err := c.gather(t.Context(), func(State) {}); err != nil || c.Fresh() != (namespace == "other") {
			t.Errorf("with the exceptions of %s withheld, fresh is %t: %v", namespace, c.Fresh(), err)
		}
	}
}
