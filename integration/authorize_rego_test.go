package integration

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// regoRule is a module with one rule, whose body must bind message.
func regoRule(pkg, kind, body string) string {
	return fmt.Sprintf(`package %s
import data.k8s.matches
deny[{"id": "rule", "resource": {"kind": %s, "namespace": namespace, "name": name}, "resolution": {"message": message}}] {
	matches[[%[2]s, namespace, name, it]]
	%s
}
`, pkg, kind, body)
}

// accessReview is about a URL if resource starts with a slash. Each user is in a group of the same name.
func accessReview(t *testing.T, version, user, verb, resource, namespace, name string) string {
	spec := map[string]any{"user": user, map[string]string{"v1": "groups", "v1beta1": "group"}[version]: []string{user}}
	if plural, subresource, _ := strings.Cut(resource, "/"); plural == "" {
		spec["nonResourceAttributes"] = authorizationv1.NonResourceAttributes{Verb: verb, Path: resource}
	} else {
		spec["resourceAttributes"] = authorizationv1.ResourceAttributes{Verb: verb, Resource: plural, Subresource: subresource, Namespace: namespace, Name: name}
	}
	return admissionJSON(t, map[string]any{"apiVersion": "authorization.k8s.io/" + version, "kind": "SubjectAccessReview", "spec": spec})
}

func (f admissionFolder) authorize(t *testing.T, review string) authorizationv1.SubjectAccessReviewStatus {
	t.Helper()
	status, reply, err := f.post(t, "/v1/authorize", review)
	harness.Check(t, err)
	var answer authorizationv1.SubjectAccessReview
	if status != http.StatusOK || json.Unmarshal([]byte(reply), &answer) != nil || answer.Status.Allowed {
		t.Fatalf("got %d %s", status, reply)
	}
	return answer.Status
}

func (f admissionFolder) audit(t *testing.T, token string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, f.URL()+"/v1/audit", http.NoBody)
	harness.Check(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := f.client.Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	return response.StatusCode, string(text)
}

func regoReview(t *testing.T, resource, namespace, name, object string) string {
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
		"kind": {"version": "v1", "kind": "Any"}, "resource": {"version": "v1", "resource": %q}, "namespace": %s, "name": %s, "object": %s}}`,
		resource, admissionJSON(t, namespace), admissionJSON(t, name), object)
}

// startRelay runs admission with only the flags of kubernetes-policy-controller, but for its own health port.
func startRelay(t *testing.T, args ...string) admissionFolder {
	certs := env.IdentityDir(t, "admission")
	s := &harness.Service{Addr: env.Addr(t), OpsAddr: env.Addr(t)}
	s.Process = harness.StartProcess(t, env.Binary(t, "plimsoll-admission"), slices.Concat([]string{
		"--ops-addr=" + s.OpsAddr, "--addr=https://" + s.Addr, "--log-level=fatal",
		"--tls-cert-file=" + filepath.Join(certs, "tls.crt"), "--tls-private-key-file=" + filepath.Join(certs, "tls.key"),
	}, args)...)
	s.WaitReady(t)
	return admissionFolder{Service: s, client: env.HTTPClient(t)}
}

func TestRegoAnswersAlikeInProcessAndThroughOPA(t *testing.T) {
	modules := map[string]string{
		"hosts.rego": deployed(t, "examples", "rego", "unique-ingress-hosts.rego"),
		"pull.rego":  deployed(t, "examples", "rego", "always-pull.rego"),
		"proxy.rego": deployed(t, "examples", "rego", "no-node-proxy.rego"),
		"echo.rego":  regoRule("admission", `"configmaps"`, `it.operation; message := concat("|", [namespace, name])`),
		"input.rego": regoRule("admission", `"services"`, `input[_]; message := "there is input"`),
		"ns.rego":    regoRule("admission", `"namespaces"`, `it.operation; not it.object.metadata.labels.team; message := sprintf("%v needs a team", [name])`),
		"tier.rego":  regoRule("authorization", "kind", `data.kubernetes.namespaces[namespace].metadata.labels.tier == "sealed"; message := it.spec.resourceAttributes.verb`),
		"logs.rego":  regoRule("authorization", `"None"`, `startswith(name, "/logs"); message := name`),
		"twin.rego": `package admission
			deny[{"id": id, "resource": {"kind": "secrets", "namespace": ns, "name": n}, "resolution": {"patches": [{"op": "add", "path": "/a", "value": 1}]}}] {
				data.kubernetes.secrets[ns][n].operation; id := ["x", "y"][_]
			}`,
	}
	ingress := func(namespace string) string {
		return `{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"namespace": "` + namespace + `", "name": "web"}, "spec": {"rules": [{"host": "a"}]}}`
	}
	const vault = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "vault", "labels": {"tier": "sealed"}}}`

	files, data := maps.Clone(modules), fmt.Sprintf(`{"kubernetes": {"namespaces": {"vault": %s}, "ingresses": {"shop": {"web": %s}, "lab": {"web": %s}}}}`, vault, ingress("shop"), ingress("lab"))
	files["objects.json"] = vault + ingress("shop") + ingress("lab")
	paths := []string{harness.WriteFile(t, "data.json", data)}
	for name, source := range modules {
		paths = append(paths, harness.WriteFile(t, name, source))
	}
	opa := env.StartOPA(t, paths...)
	caFile, master := regoAuditor(t)
	inProcess, relay := startAdmissionFolder(t, files, "--api-client-ca-file="+caFile), startRelay(t, append(opa.Flags, "--api-client-ca-file="+caFile, "--opa-timeout=1m")...)

	const hostile = "a\"] as {} with input as \\ `${x}` #\n😀"
	const latest = `{"spec": {"containers": [{"image": "a:1"}, {"image": "b:latest"}]}}`
	const patch = `[{"op":"add","path":"/spec/containers/1/imagePullPolicy","value":"Always"}]`
	for _, c := range []struct{ path, review, want string }{
		{"/v1/admit", regoReview(t, "pods", "shop", "web", `{}`), "true valid based on configured policies"},
		{"/v1/admit", regoReview(t, "pods", "shop", "", latest), "true applying patches" + patch},
		{"/v1/admit", regoReview(t, "ingresses", "new", "web", ingress("new")), `false ["the host a belongs to lab/web","the host a belongs to shop/web"]`},
		{"/v1/admit", regoReview(t, "ingresses", "shop", "web", `{"spec": {"rules": [{"host": "b"}]}}`), "true valid based on configured policies"},
		{"/v1/admit", regoReview(t, "namespaces", "lab", "lab", `{}`), `false ["lab needs a team"]`},
		{"/v1/admit", regoReview(t, "ConfigMaps", "", " Web", `{}`), `false ["default|web"]`},
		{"/v1/admit", regoReview(t, "configmaps", hostile, hostile, `{}`), "false " + admissionJSON(t, []string{hostile + "|" + hostile})},
		{"/v1/admit", regoReview(t, "services", "shop", "web", `{}`), "true valid based on configured policies"},
		{"/v1/admit", regoReview(t, "secrets", "shop", "web", `{}`), "false conflicting patches caused denied request: x and y both patch /a"},
		{"/mutate", regoReview(t, "pods", "shop", "web", latest), "true " + patch},
		{"/validate", regoReview(t, "pods", "shop", "web", latest), "true "},
		{"/validate", regoReview(t, "namespaces", "lab", "lab", `{}`), "false Policy rego failed: rule: lab needs a team"},
	} {
		for where, f := range map[string]admissionFolder{"in process": inProcess, "through OPA": relay} {
			if got := f.ask(t, c.path, c.review); fmt.Sprint(got.Allowed, " ", got.Status.Message, string(got.Patch)) != c.want {
				t.Errorf("%s, %s %s:\n got %t %s%s\nwant %s", where, c.path, c.review, got.Allowed, got.Status.Message, got.Patch, c.want)
			}
		}
	}
	for review, want := range map[string]string{
		accessReview(t, "v1", "contractors", "get", "nodes/proxy", "", "a"):      `["contractors may not reach a kubelet"]`,
		accessReview(t, "v1beta1", "contractors", "get", "nodes/proxy", "", "a"): `["contractors may not reach a kubelet"]`,
		accessReview(t, "v1", "ann", "get", "nodes/proxy", "", "a"):              "",
		accessReview(t, "v1", "ann", "list", "pods", "vault", ""):                `["list"]`,
		accessReview(t, "v1", "ann", "get", "pods", hostile, hostile):            "",
		accessReview(t, "v1", "ann", "get", "/logs/"+hostile, "", ""):            admissionJSON(t, []string{"/logs/" + hostile}),
		accessReview(t, "v1", "ann", "get", "/version", "", ""):                  "",
	} {
		for where, f := range map[string]admissionFolder{"in process": inProcess, "through OPA": relay} {
			if got := f.authorize(t, review); got != (authorizationv1.SubjectAccessReviewStatus{Denied: want != "", Reason: want}) {
				t.Errorf("%s, %s:\n got %+v\nwant %s", where, review, got, want)
			}
		}
	}
	const violation = `{"id":"unique-ingress-hosts","resource":{"kind":"ingresses","name":"web","namespace":"%s"},"resolution":{"message":"the host a belongs to %s/web"}}`
	for _, f := range []admissionFolder{inProcess, relay} {
		if status, _ := f.audit(t, ""); status != http.StatusUnauthorized {
			t.Errorf("an audit without credentials got %d", status)
		}
		f.client = master
		_, got := f.audit(t, "")
		for _, want := range []string{"total violations:2", fmt.Sprintf(violation, "lab", "shop"), fmt.Sprintf(violation, "shop", "lab")} {
			if !strings.Contains(got, want) {
				t.Errorf("the audit lacks %s: %s", want, got)
			}
		}
	}

	t.Run("OPA fails", func(t *testing.T) {
		const short = "--opa-timeout=200ms"
		closed := startRelay(t, append(opa.Flags, short)...)
		open := startRelay(t, append(opa.Flags, short, "--rego-admission-failure=Allow", "--rego-authorization-failure=NoOpinion")...)
		expect := func(cause string, f admissionFolder, denied bool) {
			t.Helper()
			if got := f.authorize(t, accessReview(t, "v1", "ann", "get", "pods", "a", "b")); got.Denied != denied || !strings.Contains(got.EvaluationError, cause) {
				t.Errorf("%s: got %+v", cause, got)
			}
			for _, path := range []string{"/v1/admit", "/validate", "/mutate"} {
				if got := f.ask(t, path, regoReview(t, "pods", "a", "b", `{}`)); got.Allowed == denied {
					t.Errorf("%s, %s: got %+v", cause, path, got)
				}
			}
		}
		expect("401 Unauthorized", startRelay(t, opa.Flags[0], opa.Flags[1], "--opa-timeout=1m"), true)
		expect("certificate", startRelay(t, opa.Flags[0], opa.Flags[2], "--opa-timeout=1m"), true)
		opa.Signal(t, syscall.SIGSTOP)
		expect("OPA does not answer", closed, true)
		expect("OPA does not answer", open, false)
		opa.Kill(t)
		expect("OPA does not answer", closed, true)
		expect("OPA does not answer", open, false)
	})
}

func TestSlowAndAbandonedClientsKeepNobodyOut(t *testing.T) {
	plain := env.Addr(t)
	f := startAdmissionFolder(t, map[string]string{"exec.yaml": deployed(t, "examples", "authorization", "no-exec-in-kube-system.yaml")}, "--addr=http://"+plain)
	const head = "POST /v1/authorize HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n"
	for i := range 800 {
		c, err := new(net.Dialer).DialContext(t.Context(), "tcp", plain)
		harness.Check(t, err)
		t.Cleanup(func() { _ = c.Close() })
		_, err = io.WriteString(c, []string{"", "POST /v1/auth", head + "{", head + "{}"}[i%4])
		harness.Check(t, err)
	}
	harness.Eventually(t, "slow clients to be displaced", func() error {
		if displaced := f.Metric(t, "plimsoll_admission_displaced_connections_total"); displaced == 0 {
			return fmt.Errorf("%v were", displaced)
		}
		return nil
	})
	review := accessReview(t, "v1", "ann", "create", "pods/exec", "kube-system", "web")
	// A loaded machine can make this client slow enough to be displaced too.
	harness.Eventually(t, "a new client to be answered", func() error {
		status, reply, err := f.post(t, "/v1/authorize", review)
		if status == http.StatusTooManyRequests {
			return fmt.Errorf("got %s", reply)
		}
		return err
	})
	if got := f.authorize(t, review); !got.Denied {
		t.Errorf("got %+v", got)
	}
}

// regoAuditor returns a CA's file, and a client whose certificate from it is in the group system:masters.
func regoAuditor(t *testing.T) (caFile string, client *http.Client) {
	certificate, key, err := env.CA(t).IssueUser("auditor", "system:masters")
	harness.Check(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	harness.Check(t, err)
	client = env.HTTPClient(t)
	client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{pair}
	return harness.WriteFile(t, "ca.crt", string(env.CA(t).PEM())), client
}
