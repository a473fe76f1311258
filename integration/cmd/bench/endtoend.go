package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

const (
	endToEndName = "end to end"
	nativeName   = "ValidatingAdmissionPolicies"
	// endToEndPercent is the target: 1.4 ms against 16.
	endToEndPercent = 8.75
)

// endToEnd compares what the CEL set adds to the creation of a Pod, in Plimsoll and in the API server itself.
func (b *bench) endToEnd(t harness.T) {
	if b.baseline || !b.hasCorpus(endToEndName) {
		return
	}
	policies, apiServer := b.celSet(t), b.cluster.APIServer.Pid()
	names := namesOf(t, policies)
	var (
		ours, native time.Duration
		denials      map[string][]string
	)
	// The API server's own work is most of the total, so it is measured on both sides of Plimsoll's turn.
	bare := b.dryRuns(t, 2*b.fewerRequests(), apiServer)
	harness.Check(t, scoped(func(t harness.T) {
		s := b.startSuite(t, endToEndName, policies)
		s.admission.Await(t, "every policy to deny a Pod", func() (err error) {
			denials = b.dryRunVaried(names)
			if used := named(fmt.Sprint(denials), names); len(used) < len(names) || len(denials["compliant"]) > 0 {
				return fmt.Errorf("%d of %d policies denied a Pod: %v", len(used), len(names), denials)
			}
			return nil
		})
		ours = b.dryRuns(t, 2*b.fewerRequests(), apiServer, s.admission.Pid())
	}))
	harness.Eventually(t, "the webhooks to go", func() error { return b.dryRun(context.Background(), 0, podJSON(0, b.namespaceOf(0), true)) })
	bare = (bare + b.dryRuns(t, 2*b.fewerRequests(), apiServer)) / 2
	harness.Check(t, scoped(func(t harness.T) {
		b.cluster.Apply(t, asNativePolicies(t, policies))
		harness.Eventually(t, "the API server to give Plimsoll's verdicts", func() error { return sameDenials(denials, b.dryRunVaried(names)) })
		native = b.dryRuns(t, b.fewerRequests(), apiServer)
	}))
	harness.Eventually(t, "the "+nativeName+" to go", func() error { return b.dryRun(context.Background(), 0, podJSON(0, b.namespaceOf(0), true)) })

	b.report.printf("  a creation takes %.2f ms of CPU with no policy. Plimsoll adds %.2f ms, and %s add %.2f ms\n",
		milliseconds(bare), milliseconds(ours-bare), nativeName, milliseconds(native-bare))
	if ours <= bare || native <= bare {
		t.Fatalf("policies seem to cost nothing: the machine is too noisy, or -requests too small")
	}
	b.report.Creations = &creations{Bare: bare, Plimsoll: ours - bare, Native: native - bare}
	b.report.atMost(endToEndName+": CPU added to a creation", 100*float64(ours-bare)/float64(native-bare), endToEndPercent, "% of "+nativeName+"'")
}

// creations is the CPU for a Pod's creation with no policy, and what each side adds to that.
type creations struct {
	Bare     time.Duration `json:"bareNanos"`
	Plimsoll time.Duration `json:"plimsollNanos"`
	Native   time.Duration `json:"nativeNanos"`
}

// dryRuns returns the CPU that the processes take together for each creation of a compliant Pod.
func (b *bench) dryRuns(t harness.T, count int, pids ...int) time.Duration {
	create := func(count int) {
		inParallel(t, targetClients, count, func(ctx context.Context, i int) error {
			i += b.scaled(crowdPods) // The crowd has the names before these.
			return b.dryRun(ctx, i, podJSON(i, b.namespaceOf(i), false))
		})
	}
	spent := func() (total time.Duration) {
		for _, pid := range pids {
			total += cpuTime(t, pid)
		}
		return total
	}
	create(count / warmUpShare)
	before := spent()
	create(count)
	return (spent() - before) / time.Duration(count)
}

// dryRun names the Pod afresh, so that it is never one that exists.
func (b *bench) dryRun(ctx context.Context, i int, pod string) error {
	pod = strings.Replace(pod, `"metadata":{"name":"`, `"metadata":{"name":"dry-`, 1)
	_, err := b.cluster.Client.Raw(ctx, http.MethodPost, "/api/v1/namespaces/"+b.namespaceOf(i)+"/pods?dryRun=All", []byte(pod), 1<<20)
	return err
}

// dryRunVaried returns the policies that deny each of the varied Pods, or the error if it names none.
func (b *bench) dryRunVaried(policies []string) map[string][]string {
	denials := map[string][]string{}
	for name, pod := range variedPods(b.namespaceOf(0)) {
		denials[name] = nil
		if err := b.dryRun(context.Background(), 0, pod); err != nil {
			if denials[name] = named(err.Error(), policies); len(denials[name]) == 0 {
				denials[name] = []string{err.Error()}
			}
		}
	}
	return denials
}

// sameDenials allows for the API server naming only the first policy that denies.
func sameDenials(ours, native map[string][]string) error {
	for pod, policies := range ours {
		if first := native[pod]; len(first) != min(len(policies), 1) || len(first) > 0 && !slices.Contains(policies, first[0]) {
			return fmt.Errorf("the Pod %s is denied by %q in Plimsoll, and by %q in the API server", pod, policies, first)
		}
	}
	return nil
}

// asNativePolicies gives each ValidatingPolicy's rules to a ValidatingAdmissionPolicy, with a binding that denies.
func asNativePolicies(t harness.T, policies []string) string {
	var manifests strings.Builder
	add := func(kind, name string, spec map[string]any) {
		harness.Check(t, json.NewEncoder(&manifests).Encode(map[string]any{
			"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec,
		}))
	}
	for _, text := range policies {
		var policy map[string]any
		harness.Check(t, json.Unmarshal([]byte(text), &policy))
		name, spec := jsonvalue.String(policy, "metadata", "name"), map[string]any{}
		for _, field := range []string{"matchConstraints", "matchConditions", "variables", "validations"} {
			spec[field] = jsonvalue.Object(policy, "spec")[field]
		}
		add("ValidatingAdmissionPolicy", name, spec)
		add("ValidatingAdmissionPolicyBinding", name, map[string]any{"policyName": name, "validationActions": []string{"Deny"}})
	}
	return manifests.String()
}
