package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// lookupNoneOf refuses a Pod while a ConfigMap exists that its label "wants" names. It reads three, each three times.
const lookupNoneOf = `
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: none-of}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  matchConditions: [{name: here, expression: "request.namespace == '%s'"}]
  validations:
    - expression: >-
        ['a', 'b', 'c', 'a', 'b', 'c', 'a', 'b', 'c'].all(suffix,
          resource.Get('v1', 'configmaps', request.namespace, object.metadata.labels.wants + '-' + suffix) == null)
      message: it is taken
`

func TestLookupsThatHaveToWait(t *testing.T) {
	answer := make(chan struct{})
	letAnswer := sync.OnceFunc(func() { close(answer) })
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/slow" {
			<-answer
		}
		fmt.Fprint(w, `["slow", "prompt"]`)
	}))
	defer service.Close()
	defer letAnswer()
	r := startLookupRig(t, env.Cluster(t), "--lookup-allow-http="+service.Listener.Addr().String())

	t.Run("an Audit rule is judged after the answer", func(t *testing.T) {
		namespace := r.NewNamespace(t)
		entry := fmt.Sprintf(`apiCall: {service: {url: "%s/{{ request.object.metadata.labels.wants }}"}}`, service.URL)
		r.Apply(t, strings.Replace(lookupPolicy{name: "audits", namespace: namespace, entry: entry}.yaml(), "Enforce", "Audit", 1))
		results := func(outcome string) float64 {
			return r.admission.Metric(t, "plimsoll_admission_policy_results_total", `policy="audits"`, `result="`+outcome+`"`)
		}
		harness.Eventually(t, "the policy to be in force", func() error {
			harness.Check(t, r.tryPod(namespace, "prompt"))
			if results("fail") == 0 {
				return fmt.Errorf("it has %v errors and no failure", results("error"))
			}
			return nil
		})

		// The service answers only once the Pod is stored, so a rule that held up the answer would have an error.
		r.MustKubectl(t, "", "run", "slow", "--image=app", "--labels=wants=slow", "--namespace", namespace)
		letAnswer()
		harness.Eventually(t, "an Event on the Pod", func() error {
			reasons, err := r.Kubectl("", "get", "events", "--namespace", namespace, "--output=jsonpath={.items[*].reason}")
			if err == nil && reasons != "PolicyViolation" {
				return fmt.Errorf("the reasons are %q", reasons)
			}
			return err
		})
	})

	t.Run("absence", func(t *testing.T) {
		const pods = 20
		namespace := r.NewNamespace(t)
		create := func(name string) {
			ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Namespace: namespace}
			harness.Check(t, r.Client.Create(t.Context(), ref, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, name), nil))
		}
		create("old-a")
		r.Apply(t, fmt.Sprintf(lookupNoneOf, namespace))
		r.awaitCaching(t, "validatingpolicy none-of", "configmaps: cached")
		r.awaitVerdict(t, namespace, "old", lookupTaken)

		// A list checks all three names. On a loaded machine it may be slow, and each name then gets a request.
		harness.Eventually(t, "at most one request for each name", func() error {
			since := time.Now()
			for range pods {
				harness.Check(t, r.judge(namespace, "free", ""))
			}
			found := strings.Join(r.requests(t, "admission", since, "configmaps"), " ")
			gets, lists := strings.Count(found, "get "), strings.Count(found, "list ")
			t.Logf("%d Pods that each read 9 times caused %d gets and %d lists", pods, gets, lists)
			if lists+gets < pods || lists+gets > 3*pods {
				return fmt.Errorf("%d Pods caused %d gets and %d lists", pods, gets, lists)
			}
			return nil
		})

		r.store.Signal(t, syscall.SIGSTOP)
		defer r.store.Signal(t, syscall.SIGCONT)
		for i := range pods {
			wants := fmt.Sprint("new-", i)
			harness.Check(t, r.judge(namespace, wants, ""))
			create(fmt.Sprintf("%s-%c", wants, 'a'+i%3))
			harness.Check(t, r.judge(namespace, wants, lookupTaken))
		}
	})
}
