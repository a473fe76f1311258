package engine_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAnOlderObjectCanLoseItsFinalizers(t *testing.T) {
	const (
		needsOwner = `has(object.metadata.labels)`
		keepsHold  = `'a/hold' in object.metadata.finalizers`
		onlyAdmins = `request.operation != 'UPDATE' || request.userInfo.username == 'admin'`
		collector  = "system:serviceaccounts:kube-system"
	)
	object := func(kind, metadata string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: web, namespace: shop, deletionTimestamp: "2026-01-01T00:00:00Z", %s}}`, kind, metadata)
	}
	for name, c := range map[string]struct {
		expression, kind, metadata, group string
		allowed                           bool
	}{
		"a Pod":                          {needsOwner, "Pod", "finalizers: [a/other]", "", true},
		"a Pod that is also edited":      {needsOwner, "Pod", "finalizers: [a/other], annotations: {a: b}", "", false},
		"a Pod that gains a finalizer":   {needsOwner, "Pod", "finalizers: [a/new]", "", false},
		"a Pod that keeps them all":      {needsOwner, "Pod", "finalizers: [a/hold, a/other]", "", false},
		"a rule about the finalizer":     {keepsHold, "Pod", "finalizers: [a/other]", collector, false},
		"a rule about updates":           {onlyAdmins, "Pod", "finalizers: [a/other]", "", false},
		"a rule that cannot be judged":   {`object.lost`, "Pod", "finalizers: [a/other]", "", false},
		"another kind, by a user":        {needsOwner, "Service", "finalizers: [a/other]", "", false},
		"another kind, by the collector": {needsOwner, "Service", "finalizers: [a/other]", collector, true},
	} {
		set := enginetest.Set(t, `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: v}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods, services], operations: [CREATE, UPDATE]}]},
			validations: [{expression: "`+c.expression+`"}]}}`)
		request := enginetest.Update(t, object(c.kind, "finalizers: [a/hold, a/other]"), object(c.kind, c.metadata))
		request.User.Groups = []string{c.group}
		if got := engine.Decide(request, set.Validate(t.Context(), request, &policy.Env{})); got.Allowed != c.allowed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
