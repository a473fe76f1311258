package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// storedItems answers every list.
type storedItems []string

func (s storedItems) Scan(_ context.Context, _ kube.Ref, _ metav1.ListOptions, _ bool, each func([]byte) error) (err error) {
	for i := 0; i < len(s) && err == nil; i++ {
		err = each([]byte(s[i]))
	}
	return err
}

func TestANamespaceCannotGrowPastItsQuota(t *testing.T) {
	policyOf := func(namespace, name string, padding int, more string) string {
		return yamlToJSON(t, fmt.Sprintf("{apiVersion: kyverno.io/v1, kind: Policy, metadata: {namespace: %s, name: %s}, spec: {rules: [{name: r, "+
			"match: {resources: {kinds: [Service]}}, validate: {message: m%s, deny: {}}}], %s}}", namespace, name, strings.Repeat("m", padding), more))
	}
	cleanup := yamlToJSON(t, "{apiVersion: kyverno.io/v2, kind: CleanupPolicy, metadata: {namespace: shop, name: c}, spec: {schedule: '* * * * *', match: {any: [{resources: {kinds: [Pod]}}]}}}")
	exception := yamlToJSON(t, "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {namespace: shop, name: e}, spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}}}")
	a, b, next := policyOf("shop", "a", 9, ""), policyOf("shop", "b", 0, ""), policyOf("shop", "c", 0, "")
	var decoded map[string]any
	if err := json.Unmarshal([]byte(next), &decoded); err != nil {
		t.Fatal(err)
	}
	r, all := newRig(t, a, b, exception), len(a)+len(b)+streamedBytes(decoded)
	r.config.Objects = storedItems{strings.Replace(cleanup, `"c"`, `"d"`, 1)}
	for name, c := range map[string]struct {
		count, bytes    int
		old, next, want string
	}{
		"the last that fits":  {3, all, "", next, "allowed"},
		"one too many":        {2, all, "", next, "namespace shop has its quota of 2 policies. Delete some, or have an administrator raise --flag"},
		"a byte too many":     {3, all - 1, "", next, fmt.Sprintf("would pass their quota of %d bytes", all-1)},
		"another namespace":   {1, all, "", policyOf("till", "c", 0, ""), "allowed"},
		"an edit that fits":   {1, all, a, policyOf("shop", "a", 10, ""), "allowed"},
		"an edit that grows":  {1, 1, a, policyOf("shop", "a", 10, ""), "would pass their quota"},
		"one that shrinks":    {1, 1, a, policyOf("shop", "a", 8, ""), "allowed"},
		"one that loosens":    {1, 1, a, policyOf("shop", "a", 9, "failurePolicy: Ignore"), "allowed"},
		"an exception":        {1, all, "", strings.Replace(exception, `"e"`, `"f"`, 1), "its quota of 1 policyexceptions"},
		"a kind that is read": {1, all, "", cleanup, "its quota of 1 cleanuppolicies"},
	} {
		quota := catalog.Quota{Count: c.count, Bytes: c.bytes, Flags: "--flag"}
		r.config.Quotas = catalog.Quotas{Policies: quota, Exceptions: quota}
		review := reviewOf("CREATE", "Policy", c.next)
		if c.old != "" {
			review = reviewOf("UPDATE", "Policy", c.next, `"oldObject":`+c.old)
		}
		if got := outcomeOf(r.ask(webhookplan.CheckPath, review)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
