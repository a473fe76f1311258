package integration

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

func TestQueryAPIWithAnExternalOPA(t *testing.T) {
	opa := env.StartOPA(t,
		harness.WriteFile(t, "data.json", `{"figure": "nine million"}`),
		harness.WriteFile(t, "quotas.rego", regoRule("admission", `"resourcequotas"`, `name == "bad"; message := data.figure`)),
		harness.WriteFile(t, "secrets.rego", regoRule("authorization", `"secrets"`, "message := data.figure")))
	r := newAPIRig(t, append(opa.Flags, "--opa-resources=resourcequotas", "--opa-timeout=20s", "--anonymous-lookups")...)
	r.grant(t, r.shop, "authorize", "{apiGroups: [plimsoll.io], resources: [authorizations], verbs: [create]}")
	ctx := apiAs(t, r.token(t, r.shop, "ci"))
	quota := func(name string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": %q, "namespace": %q}}`, name, r.shop)
	}
	read := &policyv1.AuthorizeRequest{Access: &policyv1.AuthorizeRequest_Resource{
		Resource: &policyv1.ResourceAccess{Verb: "get", Resource: "secrets", Namespace: r.shop, Name: "key"},
	}}

	const missing = "may not create evaluations.plimsoll.io/external"
	harness.Eventually(t, "the right to ask", func() error {
		if answer, err := r.Authorize(ctx, read); !strings.Contains(fmt.Sprint(err), missing) {
			return fmt.Errorf("got %v, %v", answer, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	_, err := r.Evaluate(ctx, apiCreate("", quota("bad")))
	apiRefused(t, err, codes.PermissionDenied, missing)
	r.requireParity(ctx, t, "services", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a", "namespace": %q}}`, r.shop), true, false)

	r.grant(t, r.shop, "external", "{apiGroups: [plimsoll.io], resources: [evaluations/external], verbs: [create]}")
	harness.Eventually(t, "OPA's denial", func() error {
		answer, err := r.Authorize(ctx, read)
		if err == nil && answer.GetReason() != `["nine million"]` {
			err = fmt.Errorf("got %v", answer)
		}
		return err
	})
	r.requireParity(ctx, t, "resourcequotas", quota("bad"), false, false)
	r.requireParity(ctx, t, "resourcequotas", quota("good"), true, false)

	opa.Kill(t)
	if answer, err := r.Evaluate(ctx, apiCreate("", quota("good"))); err != nil || answer.GetAllowed() {
		t.Errorf("with OPA down, Evaluate gave %v, %v", answer, err)
	}
	if answer, err := r.Authorize(ctx, read); answer.GetDecision() != policyv1.Decision_DECISION_DENY || answer.GetEvaluationError() != "a policy could not be evaluated" {
		t.Errorf("with OPA down, Authorize gave %v, %v", answer, err)
	}
}
