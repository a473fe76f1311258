package grpcapi

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

func TestAChangeBecomesTheAPIServersRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		echo := denies("Enforce", "<{{request.operation}} {{request.resource.resource}} [{{request.namespace || ''}}] {{who}}>")
		r := newRig(t).load(strings.Replace(onPods("echo", "context: [{name: who, variable: {jmesPath: request.userInfo.username}}]", echo), "{kinds: [Pod]}", "{kinds: ['*'], operations: [CREATE, UPDATE, DELETE]}", 1))
		object := func(apiVersion, kind, metadata string) string {
			return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": "x"%s}}`, apiVersion, kind, metadata)
		}
		for want, given := range map[string]*policyv1.Change{
			"<CREATE pods [shop] ann>":        {ObjectJson: pod, DefaultNamespace: "other"},
			"<UPDATE pods [shop] ann>":        {ObjectJson: pod, OldObjectJson: pod},
			"<DELETE pods [shop] bob>":        {OldObjectJson: pod, User: &policyv1.User{Username: "bob"}},
			"<CREATE secrets [default] ann>":  {ObjectJson: object("v1", "Secret", "")},
			"<CREATE nodes [] ann>":           {ObjectJson: object("v1", "Node", `, "namespace": "shop"`)},
			"<CREATE namespaces [x] ann>":     {ObjectJson: object("v1", "Namespace", "")},
			"<CREATE gateways [other] ann> ?": {ObjectJson: object("example.com/v1", "Gateway", ""), DefaultNamespace: "other"},
		} {
			got, err := r.Evaluate(r.as("ann"), change(given))
			r.check(err)
			message, unserved := strings.CutSuffix(want, " ?")
			if !strings.Contains(got.GetMessage(), message) || got.GetSubject().GetUnserved() != unserved {
				t.Errorf("want %s, got %v", want, got)
			}
		}
	})
}

func TestBadInputIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		for want, request := range map[string]*policyv1.EvaluateRequest{
			"give a change or a review_json":       {},
			"give an object_json":                  change(&policyv1.Change{}),
			"is not one JSON object":               create("kind: Pod"),
			"limit of 10000 deep":                  create(`{"a":` + strings.Repeat("[", 20000)),
			"needs a valid apiVersion and kind":    create("null"),
			"needs metadata":                       create(`{"apiVersion": "v1", "kind": "Pod"}`),
			"is a list":                            create(`{"apiVersion": "v1", "kind": "List", "items": []}`),
			"metadata.namespace is not a string":   create(strings.Replace(pod, `"shop"`, "7", 1)),
			`"Shop" is not a valid namespace name`: create(strings.Replace(pod, "shop", "Shop", 1)),
			"differ in":                            change(&policyv1.Change{ObjectJson: pod, OldObjectJson: strings.Replace(pod, "shop", "bank", 1)}),
			"review_json: expected kind":           {Input: &policyv1.EvaluateRequest_ReviewJson{ReviewJson: pod}},
		} {
			_, err := r.Evaluate(r.as("ann"), request)
			wantCode(t, err, codes.InvalidArgument, want)
		}
		_, err := r.Evaluate(r.as("ann"), create(strings.Repeat(" ", maxRequestBytes)))
		wantCode(t, err, codes.ResourceExhausted, "larger than max")
		dense := `{"a":[` + strings.Repeat(`{"":0},`, 300_000) + "0]}"
		_, err = r.Evaluate(r.as("ann"), create(dense))
		wantCode(t, err, codes.ResourceExhausted, "change.object_json is too large to decode")
		_, err = r.Evaluate(r.as("ann"), &policyv1.EvaluateRequest{Input: &policyv1.EvaluateRequest_ReviewJson{ReviewJson: dense}})
		wantCode(t, err, codes.ResourceExhausted, "review_json is too large to decode")
	})
}

func TestAReviewCannotMoveANodeIntoANamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		r.refuse("at the cluster scope")
		_, err := r.Evaluate(r.as("ann"), &policyv1.EvaluateRequest{Input: &policyv1.EvaluateRequest_ReviewJson{ReviewJson: `{
  "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE", "namespace": "shop",
  "kind": {"version": "v1", "kind": "Node"}, "resource": {"version": "v1", "resource": "nodes"}, "object": {}}}`}})
		wantCode(t, err, codes.PermissionDenied, "create evaluations.plimsoll.io at the cluster scope")
	})
}

func TestResultsShowOnlyWhatTheCallerMayList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load(
			onPods("audits", denies("Audit", "for auditors")),
			onPods("enforces", denies("Enforce", "for {{request.name}}")),
			onPods("excepted", denies("Enforce", "never")),
			onPods("labels", "mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}"),
			`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: theirs, namespace: bank},
  spec: {rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}]}}`,
			`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: waiver, namespace: trusted},
  spec: {exceptions: [{policyName: excepted, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}}}`,
		)
		const mutation = `labels MUTATE mutated Pod/web in namespace shop [{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`
		for refused, want := range map[string][]string{
			"nothing":          {mutation, "audits AUDIT for auditors", `enforces DENY for web "web"`, "excepted NONE rule is skipped due to policy exception trusted/waiver trusted/waiver"},
			"policyexceptions": {mutation, "audits AUDIT for auditors", `enforces DENY for web "web"`, "excepted NONE a policy exception applies"},
			"clusterpolicies":  {"enforces DENY for web"},
		} {
			r.refuse(refused)
			request := create(pod)
			request.Explain = true
			answer, err := r.Evaluate(r.as("ann"), request)
			r.check(err)
			var got []string
			for _, result := range answer.GetResults() {
				line := []string{result.GetPolicy().GetName(), strings.TrimPrefix(result.GetEffect().String(), "EFFECT_"), result.GetMessage(), result.GetExplanation().GetPatchJson()}
				for _, value := range result.GetExplanation().GetValues() {
					line = append(line, value.GetJson())
				}
				if !result.GetRule().GetAutogen() {
					got = append(got, strings.Join(strings.Fields(strings.Join(append(line, result.GetExceptions()...), " ")), " "))
				}
			}
			if diff := cmp.Diff(want, got); diff != "" || answer.GetResultsWithheld() != (refused != "nothing") || answer.GetAllowed() || answer.GetPatchJson() == "" {
				t.Errorf("refused %s: %v\n%s", refused, answer, diff)
			}
		}
	})
}

func TestAnExplanationIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load(onPods("big", `validate: {deny: {conditions: {all: [{key: "{{request.object}}", operator: Equals, value: a}]}}}`))
		request := create(strings.Replace(pod, "web", strings.Repeat("w", 2*maxValueBytes), 1))
		request.Explain = true
		answer, err := r.Evaluate(r.as("ann"), request)
		r.check(err)
		got := answer.GetResults()[0].GetExplanation()
		if !got.GetTruncated() || got.GetValues()[0].GetExpression() != "request.object" || got.GetValues()[0].GetJson() != "" {
			t.Errorf("got %.200v", got)
		}
	})
}

func TestAuthorizePassesSelectorsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load(`{apiVersion: plimsoll.io/v1, kind: AuthorizationPolicy, metadata: {name: p}, spec: {rules: [{name: r, message: select,
  match: {resources: [pods]}, deny: "!request.resourceAttributes.labelSelector.requirements.exists(r, r.operator == 'In') ||
    !request.resourceAttributes.fieldSelector.requirements.exists(r, r.operator == 'NotIn')"}]}}`)
		ask := func(verb, labels, fields string) (*policyv1.AuthorizeResponse, error) {
			return r.Authorize(r.as("ann"), &policyv1.AuthorizeRequest{Access: &policyv1.AuthorizeRequest_Resource{
				Resource: &policyv1.ResourceAccess{Verb: verb, Resource: "pods", LabelSelector: labels, FieldSelector: fields},
			}})
		}
		if got, err := ask("list", "a=b", "c!=d"); got.GetDecision() != policyv1.Decision_DECISION_NO_OPINION {
			t.Errorf("with selectors: %v, %v", got, err)
		}
		if got, err := ask("list", "a", ""); got.GetDecision() != policyv1.Decision_DECISION_DENY || got.GetEvaluationError() != "" {
			t.Errorf("without: %v, %v", got, err)
		}
		_, err := ask("list", "a b", "")
		wantCode(t, err, codes.InvalidArgument, "label_selector")
		_, err = ask("", "", "")
		wantCode(t, err, codes.InvalidArgument, "verb")
	})
}
