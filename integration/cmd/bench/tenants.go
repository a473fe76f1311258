package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	tenantNamespaces  = 2000
	policiesPerTenant = 5
	tenantExceptions  = 1000
	tenantEdits       = 20
	exceptionRounds   = 10
	tenantsPatience   = 30 * time.Minute

	tenantsMiB      = 110
	exceptionsRatio = 1.2
)

func tenantName(i int) string { return fmt.Sprintf("team-%d", i) }

// tenantPolicy is the i-th Policy, which closes a registry.
func tenantPolicy(i int, registry string) string {
	return fmt.Sprintf(`{"apiVersion":"kyverno.io/v1","kind":"Policy","metadata":{"name":"policy-%[1]d"},"spec":{"rules":[`+
		`{"name":"label-%[1]d","match":{"any":[{"resources":{"kinds":["Pod"]}}]},"validate":{"failureAction":"Enforce",`+
		`"message":"Label owner-%[1]d must not be none.","pattern":{"metadata":{"labels":{"=(owner-%[1]d)":"!none"}}}}},`+
		`{"name":"image-%[1]d","match":{"any":[{"resources":{"kinds":["Pod"]}}]},"validate":{"failureAction":"Enforce",`+
		`"message":"Registry %[2]s is closed.","pattern":{"spec":{"containers":[{"image":"!%[2]s.example.com/*"}]}}}}]}}`, i, registry)
}

func closedRegistry(policy int) string { return fmt.Sprintf("old-%d", policy) }

func (b *bench) tenants(t harness.T) {
	if b.baseline {
		return
	}
	own := *b
	own.scale, own.cluster = min(b.scale, 1), b.env.NewCluster(t, harness.ClusterOptions{NoAudit: true})
	namespaces := own.scaled(tenantNamespaces)
	inParallel(t, crowdWriters, namespaces, func(ctx context.Context, i int) error {
		return own.cluster.Client.Create(ctx, refTo("", "namespaces", "", ""), fmt.Appendf(nil, `{"metadata": {"name": %q}}`, tenantName(i)), nil)
	})
	harness.Check(t, scoped(own.exceptionReviews))

	var few, many map[string]float64
	own.createTenants(t, 0, 1)
	harness.Check(t, scoped(func(t harness.T) { few = own.serveTenants(t, 1).peaks(t) }))
	own.createTenants(t, 1, namespaces)
	b.report.printf("\ntenants: %d Policies of %d bytes in %d Namespaces\n", namespaces*policiesPerTenant, len(tenantPolicy(namespaces, closedRegistry(namespaces))), namespaces)
	s := own.serveTenants(t, namespaces)
	own.editTenant(t, s)
	many = s.peaks(t)
	for _, service := range []string{"store", "admission", "background"} {
		b.report.printf("  %s peaked at %.1f MiB, and at %.1f with five Policies: %.1f MiB for each thousand\n",
			service, many[service], few[service], 1000*(many[service]-few[service])/float64(namespaces*policiesPerTenant))
	}
	// These names keep them out of the sum of the crowd's peaks.
	b.report.atMost("tenants: peak of admission", many["admission"], tenantsMiB, "MiB")
	b.report.atMost("tenants: peak of background", many["background"], tenantsMiB, "MiB")
}

// exceptionReviews compares an admission that honours the exceptions with one that does not. The Pods are in the
// exceptions' Namespaces but have other names, so that both run every rule.
func (b *bench) exceptionReviews(t harness.T) {
	const home = "default"
	policies, count := b.patternSet(t), b.scaled(tenantExceptions)
	b.report.printf("\ntenants: %d exceptions to %d policies\n", count, len(policies))
	b.cluster.Apply(t, strings.Join(policies, "\n"))
	var excepted []string
	for _, name := range namesOf(t, policies) {
		excepted = append(excepted, fmt.Sprintf(`{"policyName": %q, "ruleNames": ["*"]}`, name))
	}
	ref := refTo("kyverno.io", "policyexceptions", home, "")
	ref.Resource.Version = "v2"
	inParallel(t, crowdWriters, count, func(ctx context.Context, i int) error {
		return b.cluster.Client.Create(ctx, ref, fmt.Appendf(nil, `{"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": %[1]q},
			"spec": {"exceptions": [%[2]s], "match": {"any": [{"resources": {"kinds": ["Pod"], "namespaces": [%[1]q], "names": ["web-0"]}}]}}}`,
			tenantName(i), strings.Join(excepted, ",")), nil)
	})
	t.Cleanup(func() { b.cluster.DeleteCollection(t, "/apis/kyverno.io/v2/namespaces/"+home+"/policyexceptions") })

	stores := []*harness.Service{b.env.StartStore(t, b.cluster)}
	honouring := b.webhookOf(t, b.env.StartAdmission(t, b.cluster, stores, "--exception-namespaces="+home))
	// The control registers no webhooks, so it takes every caller for the API server.
	control, controlProcess := honouring, b.env.StartAdmission(t, b.cluster, stores, "--webhook-url=")
	control.url, control.pid = controlProcess.URL()+"/validate", controlProcess.Pid()
	load(t, honouring, 1, 1, func(i int) review {
		return b.podCreation(i, tenantName(count-1), podJSON(0, tenantName(count-1), true))
	})
	if b.corpus != "" {
		load(t, honouring, 1, 1, b.pods(true))
	}
	awaitIdle(t, honouring.pid)
	servers, cpu := [2]server{control, honouring}, [2][]float64{}
	for round := range exceptionRounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			cpu[i] = append(cpu[i], 1000*milliseconds(load(t, servers[i], targetClients, b.fewerRequests(), b.pods(false)).CPU))
		}
	}
	b.report.printf("  a review took %.0f µs of CPU without them and %.0f µs with them\n", mean(cpu[0]), mean(cpu[1]))
	b.report.atMost("tenants: CPU per review with the exceptions", mean(cpu[1])/mean(cpu[0]), exceptionsRatio, "x without")
}

// createTenants gives some of the Namespaces their Policies and a Pod.
func (b *bench) createTenants(t harness.T, from, to int) {
	inParallel(t, crowdWriters, to-from, func(ctx context.Context, n int) error {
		tenant := from + n
		for i := tenant * policiesPerTenant; i < (tenant+1)*policiesPerTenant; i++ {
			if err := b.cluster.Client.Create(ctx, refTo("kyverno.io", "policies", tenantName(tenant), ""), []byte(tenantPolicy(i, closedRegistry(i))), nil); err != nil {
				return err
			}
		}
		return b.cluster.Client.Create(ctx, refTo("", "pods", tenantName(tenant), ""), []byte(podJSON(tenant, "", false)), nil)
	})
}

type tenantSuite struct {
	suite
	background *harness.Service
}

func (s tenantSuite) peaks(t harness.T) map[string]float64 {
	return map[string]float64{"store": peakMiB(t, s.store.Pid()), "admission": peakMiB(t, s.admission.Pid()), "background": peakMiB(t, s.background.Pid())}
}

// serveTenants starts the services, waits for every status and report, and posts reviews from every Namespace in turn.
func (b *bench) serveTenants(t harness.T, namespaces int) tenantSuite {
	var s tenantSuite
	s.store = b.env.StartStore(t, b.cluster)
	s.admission = b.env.StartAdmission(t, b.cluster, []*harness.Service{s.store})
	startCPU, startPeak := cpuTime(t, s.admission.Pid()), peakMiB(t, s.admission.Pid())
	s.webhook = b.webhookOf(t, s.admission)
	s.background = b.env.StartBackground(t, b.cluster, s.store)
	b.awaitTenants(t, s, namespaces)

	m := load(t, s.webhook, targetClients, max(2*namespaces, b.fewerRequests()), func(i int) review {
		tenant := i % namespaces
		if i/namespaces%2 == 0 {
			return b.podCreation(i, tenantName(tenant), podJSON(i, tenantName(tenant), false))
		}
		return b.fromRegistry(i, tenant, closedRegistry(tenant*policiesPerTenant+i%policiesPerTenant))
	})
	if namespaces > 1 {
		b.report.printf("  admission was ready after %.1f s of CPU, at %.1f MiB; a review from each Namespace in turn took %.2f ms of CPU\n",
			startCPU.Seconds(), startPeak, milliseconds(m.CPU))
	}
	return s
}

// fromRegistry is a review of a Pod that a tenant's Policy must refuse.
func (b *bench) fromRegistry(i, tenant int, registry string) review {
	r := b.podCreation(i, tenantName(tenant), strings.ReplaceAll(podJSON(i, tenantName(tenant), false), "registry.example.com", registry+".example.com"))
	r.denial = "registry " + registry + " is closed"
	return r
}

// awaitTenants lists only once the services have gone quiet, since a list of all Policies is costly.
func (b *bench) awaitTenants(t harness.T, s tenantSuite, namespaces int) {
	const quietCPU = 50 * time.Millisecond
	used := func() time.Duration { return cpuTime(t, s.admission.Pid()) + cpuTime(t, s.background.Pid()) }
	for began := time.Now(); ; {
		before := used()
		time.Sleep(2 * time.Second)
		if used()-before < quietCPU && s.background.Metric(t, "plimsoll_background_scanned_objects_total") >= float64(namespaces) &&
			b.countHealthy(t, refTo("kyverno.io", "policies", "", "")) == namespaces*policiesPerTenant && b.countHealthy(t, policyReports()) == namespaces {
			return
		}
		if time.Since(began) > tenantsPatience {
			t.Fatalf("gave up waiting for the status of every Policy, and a passing report of every Pod")
		}
	}
}

// countHealthy counts the Policies that are ready, or the reports in which every rule of a tenant passes.
func (b *bench) countHealthy(t harness.T, ref kube.Ref) (count int) {
	harness.Check(t, b.cluster.Client.List(context.Background(), ref, metav1.ListOptions{}, func(item []byte) error {
		var object struct {
			Status  struct{ Conditions []metav1.Condition }
			Summary map[string]int
		}
		err := json.Unmarshal(item, &object)
		if conditions := object.Status.Conditions; len(conditions) == 1 && conditions[0].Status == metav1.ConditionTrue || object.Summary["pass"] == 2*policiesPerTenant {
			count++
		}
		return err
	}))
	return count
}

// editTenant edits one Policy again and again, last so that its Namespace's Pod fails it.
func (b *bench) editTenant(t harness.T, s tenantSuite) {
	const scanned = "plimsoll_background_scanned_objects_total"
	client, mostScanned := b.env.HTTPClient(t), 0.0
	admissionCPU, backgroundCPU := cpuTime(t, s.admission.Pid()), cpuTime(t, s.background.Pid())
	for edit := range tenantEdits {
		registry, before := fmt.Sprintf("edit-%d", edit), s.background.Metric(t, scanned)
		if edit == tenantEdits-1 {
			registry = "registry"
		}
		patch := []byte(tenantPolicy(0, registry))
		harness.Check(t, b.cluster.Client.Patch(context.Background(), refTo("kyverno.io", "policies", tenantName(0), "policy-0"), types.MergePatchType, patch, nil))
		s.admission.Await(t, "the edit to be in force", func() error {
			r := b.fromRegistry(edit, 0, registry)
			reply, err := s.webhook.post(context.Background(), client, r)
			if err != nil {
				return err
			}
			return r.check(reply)
		})
		s.background.Await(t, "the scan", func() error {
			if s.background.Metric(t, scanned) == before || s.background.Metric(t, "plimsoll_background_pending_scans") > 0 {
				return errors.New("it has not ended")
			}
			return nil
		})
		mostScanned = max(mostScanned, s.background.Metric(t, scanned)-before)
	}
	b.report.printf("  an edit took %.0f ms of CPU in admission and %.0f ms in background, the checks of its effect included\n",
		milliseconds(cpuTime(t, s.admission.Pid())-admissionCPU)/tenantEdits, milliseconds(cpuTime(t, s.background.Pid())-backgroundCPU)/tenantEdits)
	own := policyReports()
	own.Namespace = tenantName(0)
	if b.countHealthy(t, own) != 0 {
		t.Fatalf("the report of the edited Policy's Pod still passes")
	}
	// Each Namespace has one Pod.
	b.report.atMost("tenants: one Policy's edit has scanned again", mostScanned, 1, "Namespaces")
}
