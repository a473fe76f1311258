package webhook

import (
	"encoding/json"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// vet refuses a policy that compiles for the slips that this write adds, unless it only loosens the policy.
func (c call) vet(document []byte, scopeOf func(policy.Target) policy.Scope) answer {
	var stored []byte
	isUpdate := c.request.Operation == policy.Update
	if isUpdate {
		stored, _ = json.Marshal(c.request.OldObject) // It came from JSON.
	}
	findings := c.snapshot.Compiler.Vet(document, stored, scopeOf)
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
