package webhook

import (
	"encoding/json"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// vet refuses a policy that compiles for the slips that this write adds, unless it only loosens the policy.
func (c call) vet(document []byte) answer {
	var stored []byte
	isUpdate := c.request.Operation == policy.Update
	if isUpdate {
		stored, _ = json.Marshal(c.request.OldObject) // It came from JSON.
	}
	findings := c.snapshot.Compiler.Vet(document, stored, c.scopeOf)
	verdict := allow()
	switch {
	case len(findings.Refusals) == 0:
	case isUpdate && engine.OnlyLoosens(c.request.OldObject, c.request.Object):
		for _, slip := range findings.Refusals {
			verdict.warn("accepted only because the edit loosens the policy: " + slip.Field + ": " + slip.Detail)
		}
	default:
		verdict = refuseFields(c.request, findings.Refusals)
	}
	verdict.warn(findings.Warnings...)
	return verdict
}

// scopeOf returns the scope that all served kinds of that name share.
func (c call) scopeOf(kind policy.Target) policy.Scope {
	matching := c.snapshot.APIs.Matching(&kind)
	for _, resource := range matching {
		if resource.Namespaced != matching[0].Namespaced {
			return policy.AnyScope
		}
	}
	switch {
	case len(matching) == 0:
		return policy.AnyScope
	case matching[0].Namespaced:
		return policy.Namespaced
	}
	return policy.Cluster
}
