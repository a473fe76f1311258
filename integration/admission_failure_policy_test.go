package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestALargePodIsJudgedByAPolicyThatFailsOpen(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce", "failurePolicy: Ignore", "webhookTimeoutSeconds: 30"))
	create := func(hostPID bool) error {
		// In the review each < takes six bytes.
		pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "large"}, "spec": {"hostPID": %t, "containers": [{"name": "a", "image": "a", "args": ["%s"]}]}}`,
			hostPID, strings.Repeat("<", 1_450_000))
		_, err := r.Client.Raw(context.Background(), http.MethodPost, "/api/v1/namespaces/"+r.namespace+"/pods?dryRun=All", []byte(pod), 16<<20)
		return err
	}
	harness.Check(t, admissionRefusal(create(true), "Host PID is not allowed"))
	harness.Check(t, create(false))

	// The API server takes this one, but inside a review it is nested too deep.
	r.enforce(t, strings.Replace(admissionNoHostPID("revisions", "Enforce", "failurePolicy: Ignore"), "[Pod]", "[ControllerRevision]", 1))
	deep := `{"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": {"name": "deep"}, "data": {"a": ` + strings.Repeat("[", 9998) + strings.Repeat("]", 9998) + "}}"
	_, err := r.Client.Raw(context.Background(), http.MethodPost, "/apis/apps/v1/namespaces/"+r.namespace+"/controllerrevisions?dryRun=All", []byte(deep), 16<<20)
	harness.Check(t, admissionRefusal(err, "denied the request: the request cannot be judged"))
}

func TestMatchConditionsHoldWhileAdmissionIsDown(t *testing.T) {
	r := startAdmissionRig(t, env.Cluster(t))
	const conditions = `matchConditions: [{name: on-call, expression: "!('on-call' in request.userInfo.groups)"},
		{name: dns, expression: "object.metadata.?labels[?'k8s-app'].orValue('') != 'kube-dns'"}]`
	oneLine := strings.ReplaceAll(conditions, "\n\t\t", " ")
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce", "webhookConfiguration: {"+oneLine+"}")+
		"---\n"+admissionNoHostIPC+"  "+oneLine+"\n"+mutationMarks("marks", "Never")+"  "+oneLine+"\n"+
		// This one shares a webhook with the first two, and its condition fails for most objects.
		"---\n"+strings.NewReplacer("no-host-ipc", "audit", "[pods]", "[configmaps]").Replace(admissionNoHostIPC)+
		"  validationActions: [Audit]\n  matchConditions: [{name: tier, expression: \"object.data.tier == 'a'\"}]\n")
	try := func(refusal, object string, as ...string) {
		t.Helper()
		r.expectKubectl(t, refusal, "---\n"+object, append(as, "create", "--dry-run=server", "--namespace="+r.namespace, "--filename=-")...)
	}
	pod := func(app string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {k8s-app: " + app + "}}, spec: {hostPID: true, containers: [{name: a, image: a}]}}"
	}
	try("Host PID is not allowed", pod("web"))
	try("", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")

	r.admission.Kill(t)
	try("failed calling webhook", pod("web"))
	try("", pod("kube-dns"))
	try("", pod("web"), "--as=someone", "--as-group=on-call", "--as-group=system:masters")
	try("", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {tier: b}}")
	try("failed calling webhook", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {tier: a}}")
}
