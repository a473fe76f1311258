package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

const apiService = "plimsoll.policy.v1.PolicyService"

func TestQueryAPI(t *testing.T) {
	r := newAPIRig(t)
	r.load(t, strings.Join([]string{admissionNoHostPID("no-host-pid", "Enforce"), admissionNoHostIPC, admissionMutations}, "---\n"),
		&policyv1.PolicyRef{Kind: "ClusterPolicy", Name: "defaults"},
		&policyv1.PolicyRef{Kind: "ValidatingPolicy", Name: "no-host-ipc"}, &policyv1.PolicyRef{Kind: "MutatingPolicy", Name: "copy"})
	t.Run("grpcurl lists and calls it", r.grpcurl)
	t.Run("callers without credentials or rights get nothing", r.strangers)
	t.Run("it answers as the webhooks do", r.parity)
	t.Run("so it does for Rego", r.rego)
	t.Run("it authorizes as the webhook does", r.authorize)
	t.Run("the example client", r.example)
	t.Run("a tenant's CLI", r.cli)
	t.Run("a tenant lists and watches its own policies", r.policies)
	t.Run("lookups need the caller's rights", r.lookups)
	t.Run("a GlobalContextEntry's cache needs them too", r.globals)
}

func (r *apiRig) grpcurl(t *testing.T) {
	certFile, keyFile := apiUserFiles(t, "root", "system:masters")
	pod := admissionJSON(t, map[string]any{"change": map[string]any{
		"defaultNamespace": r.shop, "objectJson": admissionJSON(t, admissionPod("web", "hostPID")),
	}})
	for _, identity := range [][]string{
		{"-cert", certFile, "-key", keyFile},
		{"-H", "authorization: Bearer " + r.token(t, r.shop, "ci")},
		{"-H", "authorization: Bearer " + r.token(t, r.shop, "ci", "--audience=plimsoll.io")},
	} {
		run := func(args ...string) apiRun {
			return apiExec(t, "", env.Tool(t, "grpcurl"), slices.Concat([]string{"-cacert", r.caFile}, identity, args)...)
		}
		harness.Check(t, errors.Join(
			run(r.addr, "list").shows(0, apiService, "grpc.health.v1.Health"),
			run(r.addr, "describe", apiService).shows(0, "rpc EvaluateStream ( stream", "rpc WatchPolicies"),
			run(r.addr, "grpc.health.v1.Health/Check").shows(0, `"SERVING"`),
			run("-d", pod, r.addr, apiService+"/Evaluate").shows(0, "Host PID is not allowed", "EFFECT_DENY", `"revision"`),
			run("-d", `{"id": "a", "request": `+pod+`} {"id": "b"} {"id": "c", "request": `+pod+"}", r.addr, apiService+"/EvaluateStream").
				shows(0, `"id": "a", "response"`, `"id": "b", "failure": { "code": 3`, `"id": "c", "response"`),
		))
	}
}

func (r *apiRig) strangers(t *testing.T) {
	if run := apiExec(t, "", env.Tool(t, "grpcurl"), "-cacert", r.caFile, r.addr, "list"); run.stdout != "" || run.shows(1, "Unauthenticated") != nil {
		t.Errorf("without credentials grpcurl got %+v", run)
	}
	pod := apiCreate(r.shop, apiObject("Pod", "web"))
	for token, code := range map[string]codes.Code{
		"":            codes.Unauthenticated,
		"not-a-token": codes.Unauthenticated,
		r.token(t, r.shop, "ci", "--audience=another"): codes.Unauthenticated,
		r.token(t, r.shop, "nobody"):                   codes.PermissionDenied,
		r.token(t, r.bank, "ci"):                       codes.PermissionDenied,
	} {
		ctx := apiAs(t, token)
		_, evaluate := r.Evaluate(ctx, pod)
		_, authorize := r.Authorize(ctx, &policyv1.AuthorizeRequest{Access: &policyv1.AuthorizeRequest_Resource{
			Resource: &policyv1.ResourceAccess{Verb: "get", Resource: "pods", Namespace: r.shop},
		}})
		_, list := r.ListPolicies(ctx, &policyv1.ListPoliciesRequest{})
		_, get := r.GetPolicy(ctx, &policyv1.GetPolicyRequest{Ref: &policyv1.PolicyRef{Kind: "ClusterPolicy", Name: "defaults"}})
		_, missing := r.GetPolicy(ctx, &policyv1.GetPolicyRequest{Ref: &policyv1.PolicyRef{Kind: "ClusterPolicy", Name: "missing"}})
		_, state := r.GetStatus(ctx, &policyv1.GetStatusRequest{})
		stream, watch := r.WatchPolicies(ctx, &policyv1.WatchPoliciesRequest{})
		if watch == nil {
			_, watch = stream.Recv()
		}
		for _, err := range []error{evaluate, authorize, list, get, missing, state, watch} {
			apiRefused(t, err, code, "")
		}
	}
	_, err := r.Evaluate(apiAs(t, r.token(t, r.shop, "ci")), apiCreate(r.shop, apiObject("Namespace", r.shop)))
	apiRefused(t, err, codes.PermissionDenied, "may not create evaluations.plimsoll.io at the cluster scope")
}

func (r *apiRig) parity(t *testing.T) {
	ctx := apiAs(t, r.token(t, r.shop, "ci"))
	for _, flags := range [][]string{{}, {"hostPID"}, {"hostIPC"}, {"hostPID", "hostIPC"}} {
		pod := admissionPod("web", flags...)
		pod["metadata"].(map[string]any)["namespace"] = r.shop
		r.requireParity(ctx, t, "pods", admissionJSON(t, pod), len(flags) == 0, true)
	}
}

// requireParity compares both forms of Evaluate with the webhooks' own answers.
func (r *apiRig) requireParity(ctx context.Context, t *testing.T, resource, object string, allowed, patched bool) {
	t.Helper()
	var head metav1.PartialObjectMetadata
	harness.Check(t, json.Unmarshal([]byte(object), &head))
	review := func(object string) string {
		return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
			"namespace": %q, "name": %q, "kind": {"version": "v1", "kind": %q}, "resource": {"version": "v1", "resource": %q}, "object": %s}}`,
			head.Namespace, head.Name, head.Kind, resource, object)
	}
	for _, request := range []*policyv1.EvaluateRequest{apiCreate("", object), {Input: &policyv1.EvaluateRequest_ReviewJson{ReviewJson: review(object)}}} {
		request.IncludeObject = true
		got, err := r.Evaluate(ctx, request)
		harness.Check(t, err)
		mutation := r.webhook(t, "/mutate", review(object))
		verdict := mutation
		if mutation.Allowed {
			verdict = r.webhook(t, "/validate", review(got.GetObjectJson()))
		}
		if got.GetAllowed() != allowed || got.GetAllowed() != verdict.Allowed || got.GetMessage() != verdict.Status.Message ||
			got.GetPatchJson() != string(mutation.Patch) || (got.GetPatchJson() != "") != patched {
			t.Errorf("the API says %v\nthe webhooks say %+v with the patch %s", got, verdict, mutation.Patch)
		}
	}
}

type apiWebhookAnswer struct {
	Allowed bool
	Patch   []byte
	Status  struct{ Message string }
}

func (r *apiRig) webhook(t *testing.T, path, review string) apiWebhookAnswer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.admission.URL()+path, strings.NewReader(review))
	harness.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := env.HTTPClient(t).Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	var answer struct{ Response apiWebhookAnswer }
	harness.Check(t, json.NewDecoder(response.Body).Decode(&answer))
	return answer.Response
}

func (r *apiRig) rego(t *testing.T) {
	r.load(t, fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: rego, namespace: %s, labels: {openpolicyagent.org/policy: rego}}
data:
  quotas.rego: |
    package admission
    import data.k8s.matches
    deny[{"id": "named", "resource": {"kind": "resourcequotas", "namespace": ns, "name": "bad"}, "resolution": {"message": "not that name"}}] {
      matches[["resourcequotas", ns, "bad", request]]
    }
    deny[{"id": "labelled", "resource": {"kind": "resourcequotas", "namespace": ns, "name": "plain"}, "resolution": {"message": "label", "patches": [patch]}}] {
      matches[["resourcequotas", ns, "plain", request]]
      request.operation == "CREATE"
      not request.object.metadata.labels
      patch := {"op": "add", "path": "/metadata/labels", "value": {"by": "rego"}}
    }
`, r.bank), &policyv1.PolicyRef{Kind: "Rego", Name: "rego"})
	ctx := apiAs(t, r.token(t, r.shop, "ci"))
	quota := func(name string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": %q, "namespace": %q}}`, name, r.shop)
	}
	harness.Eventually(t, "the Rego to deny", func() error {
		answer, err := r.Evaluate(ctx, apiCreate("", quota("bad")))
		if err == nil && !strings.Contains(answer.GetMessage(), "not that name") {
			err = errors.New(answer.String())
		}
		return err
	})
	r.requireParity(ctx, t, "resourcequotas", quota("bad"), false, false)
	r.requireParity(ctx, t, "resourcequotas", quota("plain"), true, true)
}

func (r *apiRig) authorize(t *testing.T) {
	r.load(t, `apiVersion: plimsoll.io/v1
kind: AuthorizationPolicy
metadata: {name: no-exec}
spec: {rules: [{name: shell, match: {resources: [pods/exec]}, deny: "!('oncall' in request.groups)", message: only on call}]}
`, &policyv1.PolicyRef{Kind: "AuthorizationPolicy", Name: "no-exec"})
	r.grant(t, r.shop, "authorize", "{apiGroups: [plimsoll.io], resources: [authorizations], verbs: [create]}")
	ctx := apiAs(t, r.token(t, r.shop, "ci"))
	ask := func(user *policyv1.User, namespace string) (*policyv1.AuthorizeResponse, error) {
		return r.Authorize(ctx, &policyv1.AuthorizeRequest{User: user, Access: &policyv1.AuthorizeRequest_Resource{
			Resource: &policyv1.ResourceAccess{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: namespace, Name: "web"},
		}})
	}
	var own *policyv1.AuthorizeResponse
	harness.Eventually(t, "the right to ask", func() (err error) {
		own, err = ask(nil, r.shop)
		return err
	})
	if own.GetDecision() != policyv1.Decision_DECISION_DENY || own.GetReason() != "policy no-exec, rule shell: only on call" {
		t.Errorf("for the caller: %v", own)
	}
	if other, err := ask(&policyv1.User{Username: "ann", Groups: []string{"oncall"}}, r.shop); other.GetDecision() != policyv1.Decision_DECISION_NO_OPINION {
		t.Errorf("for someone on call: %v, %v", other, err)
	}
	_, err := ask(nil, r.bank)
	apiRefused(t, err, codes.PermissionDenied, "may not create authorizations.plimsoll.io")
}

func (r *apiRig) example(t *testing.T) {
	run := func(flags ...string) apiRun {
		return apiExec(t, admissionJSON(t, admissionPod("web", flags...)), env.Binary(t, "client-example"),
			r.addr, r.caFile, harness.WriteFile(t, "token", r.Config.BearerToken+"\n"))
	}
	harness.Check(t, errors.Join(run().shows(0, "allowed [", `"owner":"shop"`), run("hostIPC").shows(1, "denied: Policy no-host-ipc failed")))
}

func (r *apiRig) cli(t *testing.T) {
	token := harness.WriteFile(t, "token", "\ufeff"+r.token(t, r.shop, "ci")+"\r\n")
	run := func(pod map[string]any, args ...string) apiRun {
		return apiCLI(t, admissionJSON(t, pod), append([]string{"apply", "--server", r.addr, "--ca-file", r.caFile, "--token-file", token, "-r", "-"}, args...)...)
	}
	harness.Check(t, errors.Join(
		run(admissionPod("web", "hostPID"), "-n", r.shop).shows(1, "FAIL no-host-pid/host-pid", "you may not list some policies", "pass: 0, fail: 1"),
		run(admissionPod("web"), "-n", r.shop, "--mutated", "-").shows(0, "owner: shop", "namespace: "+r.shop),
		run(admissionPod("web"), "-n", r.bank).shows(2, "may not create evaluations.plimsoll.io in namespace"),
		apiCLI(t, "", "status", "--server", r.addr, "--ca-file", r.caFile, "--token-file", token).shows(0, "may not list subscriptions.plimsoll.io"),
		apiCLI(t, "", "status", "--server", r.addr, "--token-file", token).shows(2, "unknown CA; name that with --ca-file"),
	))
}

func (r *apiRig) policies(t *testing.T) {
	tenantPolicy := func(namespace, message string) string {
		return fmt.Sprintf(`apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: own, namespace: %s}
spec: {rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {message: %s, pattern: {metadata: {name: other}}}}]}
`, namespace, message)
	}
	r.grant(t, r.shop, "policies", "{apiGroups: [kyverno.io], resources: [policies], verbs: [get, list, watch]}")
	r.load(t, tenantPolicy(r.bank, "the bank's"), &policyv1.PolicyRef{Kind: "Policy", Namespace: r.bank, Name: "own"})
	ctx, filter := apiAs(t, r.token(t, r.shop, "ci")), &policyv1.PolicyFilter{Namespace: r.shop}
	harness.Eventually(t, "the right to list", func() error {
		_, err := r.ListPolicies(ctx, &policyv1.ListPoliciesRequest{Filter: filter})
		return err
	})
	stream, err := r.WatchPolicies(ctx, &policyv1.WatchPoliciesRequest{Filter: filter, IncludeDocuments: true})
	harness.Check(t, err)
	first, err := stream.Recv()
	if err != nil || !first.GetSynced() || len(first.GetChanged()) > 0 || !slices.Contains(first.GetWithheldKinds(), "ClusterPolicy.kyverno.io") {
		t.Fatalf("the first message is %v, %v", first, err)
	}
	next := func(part string) {
		t.Helper()
		for {
			message, err := stream.Recv()
			harness.Check(t, err)
			if len(message.GetChanged())+len(message.GetRemoved()) == 0 {
				continue
			}
			if text := message.String(); !strings.Contains(text, part) || strings.Contains(text, r.bank) {
				t.Fatalf("the watch sent %s, want %q", text, part)
			}
			return
		}
	}
	r.Apply(t, tenantPolicy(r.shop, "first"))
	next("first")
	r.Apply(t, tenantPolicy(r.shop, "second"))
	next("second")

	request := apiCreate(r.shop, admissionJSON(t, admissionPod("web")))
	request.Explain = true
	answer, err := r.Evaluate(ctx, request)
	harness.Check(t, err)
	if !answer.GetResultsWithheld() || !strings.Contains(answer.String(), "found at /metadata/name") ||
		slices.ContainsFunc(answer.GetResults(), func(result *policyv1.Result) bool { return result.GetPolicy().GetNamespace() != r.shop }) {
		t.Errorf("the explanation should be of the shop's own policy alone: %v", answer)
	}
	_, err = r.GetPolicy(ctx, &policyv1.GetPolicyRequest{Ref: &policyv1.PolicyRef{Kind: "Policy", Namespace: r.bank, Name: "own"}})
	apiRefused(t, err, codes.PermissionDenied, "may not get policies.kyverno.io")
	r.MustKubectl(t, "", "delete", "-n", r.shop, "policies.kyverno.io/own")
	next("removed")
}
