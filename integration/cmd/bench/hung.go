package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	// A phase of hungPhase may shrink to leastHungPhase, which still outlasts a call.
	hungPhase      = 30 * time.Second
	leastHungPhase = 12 * time.Second

	hungCallsPerSecond = 50
	hungLargeBytes     = 900_000
	hungPodsPerSecond  = 20
	largePodPadding    = 37_000
	hungSlowdown       = 2

	hungPolicy = `{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "bench-hung"},
"spec": {"background": false, "failurePolicy": "Ignore", "rules": [{
	"name": "ask", "match": {"any": [{"resources": {"kinds": ["ConfigMap"], "namespaces": ["default"]}}]},
	"context": [{"name": "reply", "apiCall": {"service": {"url": %q}}}],
	"validate": {"failureAction": "Audit", "message": "The service objects.",
		"deny": {"conditions": {"any": [{"key": "{{ reply.allowed }}", "operator": "NotEquals", "value": true}]}}}
}]}}`
)

// hung creates Pods beside ConfigMaps whose Audit policy calls a service: first while that answers, and then while it does not.
func (b *bench) hung(t harness.T) {
	if b.baseline {
		return
	}
	var hangs atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if hangs.Load() {
			<-request.Context().Done()
		}
		fmt.Fprint(w, `{"allowed": true}`)
	}))
	t.Cleanup(service.Close)

	b.report.printf("\nhung service: %d ConfigMaps a second call it, and one of %d KB\n", hungCallsPerSecond, hungLargeBytes/1000)
	cluster := b.env.NewCluster(t, harness.ClusterOptions{NoAudit: true})
	cluster.Apply(t, strings.Join(append(b.patternSet(t), fmt.Sprintf(hungPolicy, service.URL)), "\n"))
	stores := []*harness.Service{b.env.StartStore(t, cluster)}
	h := hungLoad{cluster, b.env.StartAdmission(t, cluster, stores, "--lookup-allow-http="+service.Listener.Addr().String()), new(atomic.Int64)}
	h.awaitPass(t)

	length := max(leastHungPhase, time.Duration(min(b.scale, 1)*float64(hungPhase)))
	answering := h.run(t, length, "pass")
	hangs.Store(true)
	hanging := h.run(t, length, "error")
	hangs.Store(false)
	recovery := h.awaitPass(t)

	for i, size := range []string{"3 KB", "40 KB"} {
		p50Before, p99Before := percentiles(answering.pods[i])
		p50, p99 := percentiles(hanging.pods[i])
		b.report.printf("  a Pod of %s took %.1f ms (p50) and %.1f ms (p99), against %.1f and %.1f while the service answered\n",
			size, milliseconds(p50), milliseconds(p99), milliseconds(p50Before), milliseconds(p99Before))
		b.report.atMost("hung service: p99 of a Pod of "+size, float64(p99)/float64(p99Before), hungSlowdown, "x without it")
	}
	p50, p99 := percentiles(hanging.configMaps)
	b.report.printf("  a ConfigMap took %.1f ms (p50) and %.1f ms (p99); the policy passed again %.1f s after the service came back; admission peaked at %.1f MiB\n",
		milliseconds(p50), milliseconds(p99), recovery.Seconds(), peakMiB(t, h.admission.Pid()))
	if err := answering.firstRefusal; err != nil {
		t.Errorf("a request was refused while the service answered: %v", err)
	}
	if err := hanging.firstRefusal; err != nil {
		b.report.printf("  the first refusal: %v\n", err)
	}
	b.report.atMost("hung service: refused", float64(hanging.refused), 0, "requests")
}

type hungLoad struct {
	cluster   *harness.Cluster
	admission *harness.Service
	serial    *atomic.Int64
}

// hungFigures are those of one phase. Pods are by size, the small ones first.
type hungFigures struct {
	mu           sync.Mutex // guards the rest
	pods         [2][]time.Duration
	configMaps   []time.Duration
	refused      int
	firstRefusal error
}

func (h hungLoad) create(resource, object string) error {
	return h.cluster.Client.Create(context.Background(), refTo("", resource, "default", ""), []byte(object), nil)
}

func (h hungLoad) configMap(bytes int) string {
	return fmt.Sprintf(`{"metadata": {"name": "config-%d"}, "data": {"blob": %q}}`, h.serial.Add(1), strings.Repeat("x", bytes))
}

func (h hungLoad) pod(padding int) string {
	const annotations = `"annotations":{`
	return strings.Replace(podJSON(int(h.serial.Add(1)), "default", false), annotations, annotations+`"padding":"`+strings.Repeat("x", padding)+`",`, 1)
}

func (h hungLoad) results(t harness.T, labels ...string) float64 {
	return h.admission.Metric(t, "plimsoll_admission_policy_results_total", labels...)
}

// awaitPass creates ConfigMaps until one passes the policy, and returns how long that took.
func (h hungLoad) awaitPass(t harness.T) time.Duration {
	began, before := time.Now(), h.results(t, `policy="bench-hung"`, `result="pass"`)
	h.admission.Await(t, "a ConfigMap to pass", func() error {
		harness.Check(t, h.create("configmaps", h.configMap(1)))
		if h.results(t, `policy="bench-hung"`, `result="pass"`) == before {
			return fmt.Errorf("none has in %s", time.Since(began))
		}
		return nil
	})
	return time.Since(began)
}

// run starts requests on time, whether or not earlier ones are answered. Every ConfigMap must get the given result.
func (h hungLoad) run(t harness.T, length time.Duration, outcome string) *hungFigures {
	ours := []string{`policy="bench-hung"`, `result="` + outcome + `"`}
	others := func() float64 {
		return h.results(t, `result="pass"`) - h.results(t, `policy="bench-hung"`, `result="pass"`)
	}
	f, before, othersBefore := &hungFigures{}, h.results(t, ours...), others()
	var requests sync.WaitGroup
	every := func(perSecond int, samples *[]time.Duration, resource string, object func() string) {
		requests.Go(func() {
			start := time.Now()
			for due := time.Duration(0); due < length; due += time.Second / time.Duration(perSecond) {
				time.Sleep(time.Until(start.Add(due)))
				requests.Go(func() {
					body, began := object(), time.Now()
					err := h.create(resource, body)
					f.add(samples, time.Since(began), err)
				})
			}
		})
	}
	every(hungCallsPerSecond, &f.configMaps, "configmaps", func() string { return h.configMap(100) })
	every(1, &f.configMaps, "configmaps", func() string { return h.configMap(hungLargeBytes) })
	every(hungPodsPerSecond/2, &f.pods[0], "pods", func() string { return h.pod(0) })
	every(hungPodsPerSecond/2, &f.pods[1], "pods", func() string { return h.pod(largePodPadding) })
	requests.Wait()

	h.admission.Await(t, "the postponed rules to end", func() error {
		if left := h.admission.Metric(t, "plimsoll_admission_postponed_rules"); left > 0 {
			return fmt.Errorf("%.0f are left", left)
		}
		return nil
	})
	if got := int(h.results(t, ours...) - before); got < len(f.configMaps)-f.refused {
		t.Errorf("only %d of %d ConfigMaps have the result %s", got, len(f.configMaps), outcome)
	}
	if got, pods := int(others()-othersBefore), len(f.pods[0])+len(f.pods[1])-f.refused; got < pods {
		t.Fatalf("%d Pods have only %d passes between them", pods, got)
	}
	return f
}

func (f *hungFigures) add(samples *[]time.Duration, took time.Duration, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*samples = append(*samples, took)
	if err != nil {
		f.refused++
		f.firstRefusal = cmp.Or(f.firstRefusal, err)
	}
}
