package webhook

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const (
	denyEverything = `{apiVersion: plimsoll.io/v1, kind: AuthorizationPolicy, metadata: {name: all}, spec: {rules: [
		{name: objects, match: {resources: ["*"]}, deny: "true"}, {name: urls, match: {nonResourceURLs: ["*"]}, deny: "true"}]}}`
	noInterns = `{apiVersion: plimsoll.io/v1, kind: AuthorizationPolicy, metadata: {name: p}, spec: {mode: Enforce, rules: [
		{name: r, match: {resources: [secrets]}, deny: "'interns' in request.groups || request.user == 'odd' && request.extra.a == []", message: no interns}]}}`
	secretRead = `"resourceAttributes":{"verb":"get","resource":"secrets","namespace":"shop","name":"key"}`
)

func accessOf(version, spec string) string {
	return `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/` + version + `","spec":{` + spec + `}}`
}

func (r *rig) status(body string) string {
	r.t.Helper()
	got := r.send(post(authorizePath, body))
	_, status, found := strings.Cut(got.Body.String(), `,"status":{`)
	if !found {
		return fmt.Sprint(got.Code)
	}
	return strings.TrimSuffix(status, "}}\n")
}

const noOpinion = `"allowed":false`

func TestAuthorizeAnswersInTheVersionReceived(t *testing.T) {
	r := newRig(t, noInterns)
	for version, key := range map[string]string{"v1": "groups", "v1beta1": "group"} {
		review := accessOf(version, `"user":"ann","`+key+`":["interns"],`+secretRead)
		want := strings.TrimSuffix(review, "}") + `,"status":{"allowed":false,"denied":true,"reason":"policy p, rule r: no interns"}}` + "\n"
		if got := r.send(post(authorizePath, review)).Body.String(); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

func TestAuthorizeNeverAllows(t *testing.T) {
	r := newRig(t, noInterns)
	const malformed = `"allowed":false,"denied":true,"evaluationError":"`
	for body, want := range map[string]string{
		accessOf("v1", `"user":"ann",`+secretRead):                noOpinion,
		`{"spec":{` + secretRead + `},"status":{"allowed":true}}`: noOpinion,
		accessOf("v1", `"user":"odd",`+secretRead): `"allowed":false,"denied":true,"reason":"policy p, rule r could not be evaluated",` +
			`"evaluationError":"policy p, rule r: spec.rules[0].deny: no such key: a"`,
		accessOf("v1", `"user":"ann"`):            malformed + `spec needs exactly one of resourceAttributes and nonResourceAttributes"`,
		accessOf("v1", `"resourceAttributes":{}`): malformed + `spec.resourceAttributes.resource is missing"`,
		accessOf("v2", secretRead): malformed + `the body is not a SubjectAccessReview of authorization.k8s.io/v1 or authorization.k8s.io/v1beta1: ` +
			`it is of kind \"SubjectAccessReview\" of \"authorization.k8s.io/v2\""`,
		`{"spec":`: malformed + `the body is not a SubjectAccessReview of authorization.k8s.io/v1 or authorization.k8s.io/v1beta1: unexpected end of JSON input"`,
		"":         "400",
	} {
		if got := r.status(body); got != want {
			t.Errorf("%.200s:\n got %s\nwant %s", body, got, want)
		}
	}
}

func TestLargeAccessReviewsGetASmallVerdict(t *testing.T) {
	r := newRig(t, noInterns)
	const oversized = "the access review is larger than the limit of 1 MiB"
	for size, reason := range map[int]string{smallBodyBytes: "policy p, rule r: no interns", maxAccessBytes: oversized, maxBodyBytes: oversized} {
		for _, version := range []string{"v1", "v1beta1"} {
			body := accessOf(version, `"groups":["interns"],"user":"`+strings.Repeat("a", size)+`",`+secretRead)
			want := `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/` + version + `","status":{"allowed":false,"denied":true,"reason":"` + reason + "\"}}\n"
			for _, request := range []*http.Request{post(authorizePath, body), chunked(post(authorizePath, body))} {
				got := r.send(request).Body.String()
				if unread, _ := io.ReadAll(request.Body); got != want || len(unread) > 0 {
					t.Errorf("%d bytes, of which %d were not read: got %.300s", size, len(unread), got)
				}
			}
		}
	}
}

func TestAuditModeOnlyReports(t *testing.T) {
	r := newRig(t, strings.Replace(noInterns, "Enforce", "Audit", 1))
	got := r.status(accessOf("v1", `"user":"ann","groups":["interns"],`+secretRead))
	if want := []string{"AuthorizationPolicy p: PolicyViolation: ann: get secrets shop/key: [r] fail; no interns"}; got != noOpinion || !slices.Equal(r.events, want) {
		t.Errorf("got %s and %q", got, r.events)
	}
}

func TestExemptRequestsPassWhateverHappens(t *testing.T) {
	const controller = `"groups":["system:serviceaccounts:kube-system"],`
	cases := map[string]bool{
		`"user":"system:serviceaccount:plimsoll:plimsoll-store",` + secretRead:                                        true,
		`"user":"system:serviceaccount:plimsoll:default",` + secretRead:                                               false,
		`"user":"system:serviceaccount:shop:plimsoll-store",` + secretRead:                                            false,
		`"user":"plimsoll:plimsoll-store",` + secretRead:                                                              false,
		`"user":"system:serviceaccount:kube-system:bootstrap-signer",` + secretRead:                                   true,
		`"user":"system:kube-scheduler",` + secretRead:                                                                true,
		`"groups":["system:nodes"],` + secretRead:                                                                     true,
		`"groups":["system:bootstrappers"],` + secretRead:                                                             true,
		`"groups":["break-glass"],` + secretRead:                                                                      true,
		controller + secretRead:                                                                                       false,
		controller + `"resourceAttributes":{"group":"certificates.k8s.io","resource":"signers"}`:                      true,
		controller + `"resourceAttributes":{"resource":"nodes","subresource":"proxy"}`:                                false,
		`"nonResourceAttributes":{"verb":"get","path":"/livez"}`:                                                      true,
		`"nonResourceAttributes":{"verb":"get","path":"/metrics"}`:                                                    false,
		`"resourceAttributes":{"verb":"get","resource":"configmaps","namespace":"kube-public","name":"cluster-info"}`: true,
	}
	r := newRig(t, denyEverything)
	for spec, exempt := range cases {
		if got := r.status(accessOf("v1", spec)); (got == noOpinion) != exempt {
			t.Errorf("%s: got %s", spec, got)
		}
	}
	r.current = nil
	r.takeEveryTurn()
	for spec, exempt := range cases {
		if got := r.status(accessOf("v1", spec)); exempt && got != noOpinion || !exempt && got != "503" {
			t.Errorf("without policies, %s: got %s", spec, got)
		}
	}
}

func TestAdmitWithoutRego(t *testing.T) {
	r := newRig(t)
	const beta = `{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","response":{"uid":`
	for body, want := range map[string]string{
		`{}`:                       beta + `"","allowed":true}}`,
		`{"request":{"uid":"u"}}`:  beta + `"u","allowed":false,`,
		`{"request":{"uid":true}}`: beta + `"","allowed":false,`,
		`[`:                        beta + `"","allowed":false,`,
		reviewOf("CREATE", "Pod", plainPod): strings.Replace(beta, "beta1", "", 1) +
			`"u","allowed":true,"status":{"metadata":{},"message":"valid based on configured policies"}}}`,
	} {
		if got := r.send(post(admitPath, body)); got.Code != http.StatusOK || !strings.HasPrefix(got.Body.String(), want) {
			t.Errorf("%s: got %d %s", body, got.Code, got.Body)
		}
	}
	expectRefusal(t, r, post(admitPath, ""), 400, "the body is empty; expected an AdmissionReview")
	expectRefusal(t, r, post(auditPath, ""), 405, "the method is POST; use GET")
}
