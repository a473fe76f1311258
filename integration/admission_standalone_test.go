package integration

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

type admissionFolder struct {
	*harness.Service
	dir    string
	client *http.Client
}

func startAdmissionFolder(t *testing.T, files map[string]string, args ...string) admissionFolder {
	f := admissionFolder{dir: t.TempDir(), client: env.HTTPClient(t)}
	for name, text := range files {
		f.save(t, name, text)
	}
	f.Service = env.StartAdmission(t, nil, []*harness.Service{env.StartStore(t, nil, "--policies="+f.dir)}, args...)
	return f
}

func (f admissionFolder) save(t *testing.T, name, text string) {
	draft := filepath.Join(f.dir, name+".draft")
	harness.Check(t, os.WriteFile(draft, []byte(text), 0o600))
	harness.Check(t, os.Rename(draft, filepath.Join(f.dir, name)))
}

func (f admissionFolder) post(t *testing.T, path, body string) (status int, reply string, err error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL()+path, strings.NewReader(body))
	harness.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := f.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

type admissionResponse struct {
	Allowed  bool
	Status   struct{ Message string }
	Patch    []byte
	Warnings []string
}

func admissionDecode(t *testing.T, text string) admissionResponse {
	t.Helper()
	var review struct{ Response *admissionResponse }
	if err := json.Unmarshal([]byte(text), &review); err != nil || review.Response == nil {
		t.Fatalf("not an answer to a review: %s", text)
	}
	return *review.Response
}

func (f admissionFolder) ask(t *testing.T, path, review string) admissionResponse {
	t.Helper()
	_, reply, err := f.post(t, path, review)
	harness.Check(t, err)
	return admissionDecode(t, reply)
}

// admissionReview is in kube-system, which the direct routes do not exempt.
func admissionReview(t *testing.T, flags ...string) string {
	return `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE",
		"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"namespace": "kube-system", "name": "web", "object": ` + admissionJSON(t, admissionPod("web", flags...)) + "}}"
}

func TestAdmissionRefusesBadReviews(t *testing.T) {
	f := startAdmissionFolder(t, map[string]string{"pid.yaml": admissionNoHostPID("no-host-pid", "Enforce")})
	good := admissionReview(t)
	for body, want := range map[string]string{
		"":                          "400 the body is empty; expected an AdmissionReview",
		good[:len(good)/2]:          "400 the body is not a valid AdmissionReview",
		"{}":                        "400 expected kind AdmissionReview of admission.k8s.io/v1",
		strings.Repeat("[", 1<<20):  "400 the body is not a valid AdmissionReview",
		strings.Repeat(" ", 41<<20): "413 the body is larger than the limit of 40 MiB",
	} {
		status, reply, err := f.post(t, "/validate", body)
		var refusal struct{ Message string }
		err = errors.Join(err, json.Unmarshal([]byte(reply), &refusal))
		if got := fmt.Sprint(status, " ", refusal.Message); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%.40q: got %.200s (%v), want %s", body, got, err, want)
		}
	}
	if !f.ask(t, "/validate", good).Allowed || f.ask(t, "/validate", admissionReview(t, "hostPID")).Allowed {
		t.Error("the verdicts are wrong after bad reviews")
	}
}

func TestAdmissionReportsABrokenFileAndKeepsTheRest(t *testing.T) {
	pid := admissionNoHostPID("no-host-pid", "Enforce")
	f := startAdmissionFolder(t, map[string]string{"pid.yaml": pid, "ipc.yaml": admissionNoHostIPC})

	f.save(t, "pid.yaml", strings.Replace(pid, "pattern:", "patern:", 1))
	admissionAwaitLog(t, f.Service, "the previous version stays in force", "field=spec.rules[0].validate.patern", "pid.yaml:11")
	f.save(t, "new.yaml", "# A comment.\n"+admissionNoHostPID("new", "Refuse"))
	admissionAwaitLog(t, f.Service, "refused an invalid document", "field=spec.validationFailureAction", "new.yaml:6")
	f.save(t, "images.yaml", "apiVersion: policies.kyverno.io/v1\nkind: ImageValidatingPolicy\nmetadata: {name: signed}\n")
	admissionAwaitLog(t, f.Service, "refused an invalid document", "field=spec", "images.yaml")

	for flag, allowed := range map[string]bool{"hostPID": false, "hostIPC": false, "hostUsers": true} {
		if got := f.ask(t, "/validate", admissionReview(t, flag)); got.Allowed != allowed {
			t.Errorf("%s: got %+v", flag, got)
		}
	}

	f.save(t, "pid.yaml", admissionNoHostPID("no-host-pid", "Audit"))
	harness.Eventually(t, "the mended file to take effect", func() error {
		if got := f.ask(t, "/validate", admissionReview(t, "hostPID")); !got.Allowed {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
}

func TestAdmissionAgreesWithTheCLI(t *testing.T) {
	// The files are not in the order that the policies run in.
	first, second, _ := strings.Cut(admissionMutations, "---\n")
	f := startAdmissionFolder(t, map[string]string{
		"a.yaml": second, "b.yaml": first, "ipc.yaml": admissionNoHostIPC, "pid.yaml": admissionNoHostPID("no-host-pid", "Enforce"),
	})
	for _, flags := range [][]string{nil, {"hostPID"}, {"hostPID", "hostIPC"}} {
		review := admissionReview(t, flags...)
		want := f.ask(t, "/validate", review)
		want.Patch = f.ask(t, "/mutate", review).Patch
		if want.Allowed != (flags == nil) || !strings.Contains(string(want.Patch), `"owner":"shop"`) {
			t.Fatalf("%v: the webhooks answered %+v", flags, want)
		}
		out, err := exec.CommandContext(t.Context(), env.Binary(t, "plimsoll"), "apply", f.dir, "-r", harness.WriteFile(t, "review.json", review), "-o", "review").Output()
		if got := admissionDecode(t, string(out)); !reflect.DeepEqual(got, want) || (err == nil) != want.Allowed {
			t.Errorf("%v: the CLI answered (%v)\n%+v with the patch %s\nand the webhooks\n%+v with the patch %s", flags, err, got, got.Patch, want, want.Patch)
		}
	}
}

func TestAdmissionCanRequireAClientCertificate(t *testing.T) {
	ca, err := pki.NewCA("clients", harness.Patience*10)
	harness.Check(t, err)
	f := startAdmissionFolder(t, nil, "--client-ca-file="+harness.WriteFile(t, "ca.crt", string(ca.PEM())), "--client-names=plimsoll-wanted")

	for name, test := range map[string]struct {
		issuer   *pki.CA
		service  string
		accepted bool
	}{
		"no certificate": {},
		"another CA":     {issuer: env.CA(t), service: "wanted"},
		"another name":   {issuer: ca, service: "other"},
		"the right one":  {issuer: ca, service: "wanted", accepted: true},
	} {
		f.client = env.HTTPClient(t)
		if test.issuer != nil {
			cert, key, err := test.issuer.Issue(test.service, harness.Patience)
			harness.Check(t, err)
			pair, err := tls.X509KeyPair(cert, key)
			harness.Check(t, err)
			f.client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{pair}
		}
		if status, _, err := f.post(t, "/validate", admissionReview(t)); (status == http.StatusOK) != test.accepted {
			t.Errorf("%s: got %d (%v)", name, status, err)
		}
	}
}
