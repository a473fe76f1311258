package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	// idleTimeout is admission's, which is longer than that of its connections to OPA.
	idleTimeout    = 2 * time.Minute
	maxLeftPercent = 10 // percent
	// warmUpReviews fill the bounded caches, such as that of recent Events, so that they do not count as a leak.
	warmUpReviews = 2000
	// authorizeTimeoutSeconds is how long the API server waits for an answer, as deploy/authorization sets it.
	authorizeTimeoutSeconds = 3
)

// costlyRule takes a few milliseconds, so that the benchmark can send ten times what admission can judge.
const costlyRule = `package authorization
deny[{"id": "costly", "resource": {"kind": "configmaps", "namespace": namespace, "name": name}, "resolution": {"message": "never"}}] {
	data.kubernetes.configmaps[namespace][name].spec.user == sprintf("%d", [numbers.range(1, 4000)[_]])
}
`

// authorizer is one admission under this workload.
type authorizer struct {
	name string
	*harness.Service
	before footprint
}

// authorize runs the example AuthorizationPolicies and Rego: in process, and with the Rego on an OPA server.
func (b *bench) authorize(t harness.T) {
	examples := harness.Path(t, "deploy", "examples")
	for _, name := range []string{"no-exec-in-kube-system.yaml", "protect-webhook-configurations.yaml"} {
		text, err := os.ReadFile(filepath.Join(examples, "authorization", name))
		harness.Check(t, err)
		b.cluster.Apply(t, string(text))
	}
	modules := []string{filepath.Join(examples, "rego", "no-node-proxy.rego"), harness.WriteFile(t, "costly.rego", costlyRule)}
	namespace := b.cluster.NewNamespace(t)
	b.cluster.MustKubectl(t, "", "create", "configmap", "modules", "--namespace="+namespace, "--from-file="+strings.Join(modules, ","))
	b.cluster.MustKubectl(t, "", "label", "configmap", "modules", "--namespace="+namespace, "openpolicyagent.org/policy=rego")

	stores := []*harness.Service{b.env.StartStore(t, b.cluster)}
	start := func(name string, flags ...string) *authorizer {
		return &authorizer{name: name, Service: b.env.StartAdmission(t, b.cluster, stores, append(flags, "--profile", "--webhook-url=")...)}
	}
	all := []*authorizer{start("authorize", "--rego-namespaces="+namespace)}
	if !b.baseline {
		all = append(all, start("authorize with OPA", b.env.StartOPA(t, modules...).Flags...))
	}
	for _, a := range all {
		b.report.printf("\n%s\n", a.name)
		b.postOnNewConnections(t, a, warmUpReviews, false)
		a.before = footprintOf(t, a.Service)
		b.postOnNewConnections(t, a, 2*b.requests, true)
		b.report.atMost(a.name+": admission peak", peakMiB(t, a.Pid()), admissionMiB, "MiB")
		if b.baseline {
			return
		}
		b.slowClients(t, a)
		b.report.atMost(a.name+": peak with slow clients", peakMiB(t, a.Pid()), admissionMiB, "MiB")
		b.overload(t, a)
		b.report.atMost(a.name+": peak at tenfold load", peakMiB(t, a.Pid()), admissionMiB, "MiB")
	}
	b.report.printf("\nafter the idle timeout\n")
	time.Sleep(idleTimeout + 5*time.Second)
	for _, a := range all {
		after := footprintOf(t, a.Service)
		b.report.printf("  %s: from %s to %s\n", a.name, a.before, after)
		b.report.atMost(a.name+": live heap left", 100*(after.heap/a.before.heap-1), maxLeftPercent, "%")
		b.report.atMost(a.name+": goroutines left", 100*(after.goroutines/a.before.goroutines-1), maxLeftPercent, "%")
		b.report.atMost(a.name+": descriptors left", 100*(after.descriptors/a.before.descriptors-1), maxLeftPercent, "%")
	}
}

type footprint struct{ heap, goroutines, descriptors float64 }

func (f footprint) String() string {
	return fmt.Sprintf("%.1f MiB of live heap, %.0f goroutines and %.0f descriptors", f.heap/(1<<20), f.goroutines, f.descriptors)
}

func footprintOf(t harness.T, s *harness.Service) footprint {
	// It takes two collections to empty a sync.Pool.
	var profile string
	for range 2 {
		var err error
		profile, err = harness.Get(http.DefaultClient, "http://"+s.OpsAddr+"/debug/pprof/heap?gc=1&debug=1")
		harness.Check(t, err)
	}
	// The metric of that name would also count the garbage of writing the profile.
	heap := numberAfter(t, profile, "# HeapAlloc = ")
	return footprint{heap, s.Metric(t, "go_goroutines"), s.Metric(t, "process_open_fds")}
}

// accessReview varies with n. One in four is denied by CEL, and one in four by Rego.
func accessReview(n int) (body string, denied bool) {
	attributes := [...]string{
		`"resource": "pods", "subresource": "exec", "namespace": "kube-system"`, `"resource": "pods", "subresource": "exec", "namespace": "shop"`,
		`"resource": "nodes", "subresource": "proxy"`, `"resource": "nodes"`,
	}
	return accessReviewOf(n, attributes[n%4]), n%2 == 0
}

func accessReviewOf(n int, attributes string) string {
	return fmt.Sprintf(`{"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": "user-%d",
		"groups": ["contractors", "system:authenticated"], "resourceAttributes": {"verb": "get", "name": "object-%[1]d", %s}}}`, n, attributes)
}

// ask posts review n through a client, and checks the verdict.
func (a *authorizer) ask(ctx context.Context, client *http.Client, n int) error {
	body, denied := accessReview(n)
	reply, err := server{url: a.URL() + "/v1/authorize"}.post(ctx, client, review{body: body})
	if text := string(reply); err == nil && (strings.Contains(text, `"denied":true`) != denied || strings.Contains(text, "evaluationError")) {
		err = fmt.Errorf("wrong verdict for review %d, which should have denied=%t: %s", n, denied, reply)
	}
	return err
}
