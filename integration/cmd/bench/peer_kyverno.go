package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/deploy/crds"
	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// kyvernoInstall is what the controllers need of a cluster. Their settings are empty, which is to say the defaults.
const kyvernoInstall = `---
{apiVersion: v1, kind: Namespace, metadata: {name: kyverno}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: kyverno}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno-metrics, namespace: kyverno}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench-kyverno}, roleRef: {kind: ClusterRole, name: cluster-admin},
  subjects: [{kind: Group, name: "system:serviceaccounts:kyverno"}]}
`

// kyvernoWorkloads are named after Plimsoll's that they repeat. The scan is first, or it would also merge the reports that reviews leave.
func kyvernoWorkloads() []workload {
	return []workload{
		{"scan", (*bench).peerScan},
		{"pattern", func(b *bench, t harness.T) { b.peerReviews(t, patternSetName, b.patternSet(t)) }},
		{"cel", func(b *bench, t harness.T) { b.peerReviews(t, celSetName, b.celSet(t)) }},
		{"library", (*bench).peerLibrary},
		{"sweep", (*bench).peerSweep},
	}
}

// runKyverno comes after Plimsoll's workloads, since the two have CRDs of the same names.
func (b *bench) runKyverno(t harness.T) {
	chosen := b.selected(kyvernoWorkloads())
	if len(chosen) == 0 {
		return
	}
	documents, err := readPeerCRDs(b.peers)
	harness.Check(t, err)
	var theirs strings.Builder
	for _, crd := range documents {
		theirs.Write(crd.JSON)
	}
	b.replaceCRDs(t, string(crds.YAML()), theirs.String())
	b.cluster.MustKubectl(t, kyvernoInstall, "apply", "--filename=-")
	b.runEach(t, chosen)
	if b.baseline {
		b.replaceCRDs(t, theirs.String(), string(crds.YAML()))
	}
}

// replaceCRDs also deletes the other side's reports.
func (b *bench) replaceCRDs(t harness.T, old, replacement string) {
	// A CRD that is deleted while the API server starts its cache can stay for good. A list with a selector waits for the cache.
	names := b.cluster.MustKubectl(t, old, "get", "--filename=-", `--output=jsonpath={.items[*].metadata.name}`)
	b.cluster.MustKubectl(t, "", "get", strings.Join(strings.Fields(names), ","), "--all-namespaces", "--selector=absent")
	b.cluster.MustKubectl(t, old, "delete", "--filename=-")
	b.cluster.MustKubectl(t, replacement, "create", "--filename=-")
	b.cluster.AwaitCRDs(t)
}

// startKyverno runs one of the controllers, with no flags but for addresses and names.
func (b *bench) startKyverno(t harness.T, program string, flags ...string) *harness.Process {
	t.Cleanup(func() {
		// The next process need not wait for a Lease, and no request goes to a webhook that is gone.
		const webhooks = "/apis/admissionregistration.k8s.io/v1/%swebhookconfigurations?labelSelector=webhook.kyverno.io/managed-by"
		b.cluster.DeleteCollection(t, fmt.Sprintf(webhooks, "validating"))
		b.cluster.DeleteCollection(t, fmt.Sprintf(webhooks, "mutating"))
		b.cluster.DeleteCollection(t, "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases")
	})
	if program == kyverno || program == backgroundController {
		flags = append(flags, "--controllerRuntimeMetricsAddress="+b.env.Addr(t))
	}
	return harness.StartProcess(t, "env", slices.Concat([]string{
		"KYVERNO_NAMESPACE=kyverno", "KYVERNO_SERVICEACCOUNT_NAME=" + program, "KYVERNO_DEPLOYMENT=" + program, "KYVERNO_POD_NAME=" + program,
		"INIT_CONFIG=kyverno", "METRICS_CONFIG=kyverno-metrics",
		b.peerPath(t, program), "--kubeconfig=" + b.cluster.Kubeconfig, "--metricsPort=" + portOf(t, b.env.Addr(t)),
	}, flags)...)
}

func (b *bench) peerPath(t harness.T, program string) string {
	path, err := filepath.Abs(filepath.Join(b.peers, program))
	harness.Check(t, err)
	return path
}

// servingFlags have a controller make its own certificate, and register webhooks at a loopback address.
func (b *bench) servingFlags(t harness.T, program, portFlag string) []string {
	addr := b.env.Addr(t)
	return []string{"--serverIP=" + addr, portFlag + "=" + portOf(t, addr), "--caSecretName=" + program + "-ca", "--tlsSecretName=" + program + "-tls"}
}

func (b *bench) startKyvernoAdmission(t harness.T) *harness.Process {
	const accounts = "system:serviceaccount:kyverno:"
	return b.startKyverno(t, kyverno, append(b.servingFlags(t, kyverno, "--webhookServerPort"),
		"--backgroundServiceAccountName="+accounts+backgroundController, "--reportsServiceAccountName="+accounts+reportsController)...)
}

// reportPeerPeak ends the run if the peer has died, since then it has not done the work.
func (b *bench) reportPeerPeak(t harness.T, workload, program string, process *harness.Process) {
	if !process.Running() {
		t.Fatalf("%s ended with code %d", program, process.Wait(t))
	}
	b.report.addPeerPeak(workload, program, peakMiB(t, process.Pid()))
}

func portOf(t harness.T, addr string) string {
	_, port, err := net.SplitHostPort(addr)
	harness.Check(t, err)
	return port
}

// count reads one object and the number that remain, so that polling does not slow the API server down.
func (b *bench) count(t harness.T, ref kube.Ref) int {
	root := "/apis/"
	if ref.Resource.Group == "" {
		root = "/api/"
	}
	reply, err := b.cluster.Client.Raw(context.Background(), http.MethodGet, root+ref.Resource.GroupVersion().String()+"/"+ref.Resource.Resource+"?limit=1", nil, 1<<20)
	harness.Check(t, err)
	var page struct {
		Metadata struct{ RemainingItemCount int }
		Items    []struct{}
	}
	harness.Check(t, json.Unmarshal(reply, &page))
	return len(page.Items) + page.Metadata.RemainingItemCount
}
