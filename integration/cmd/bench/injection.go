package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const (
	injectionName = "CA injection"
	injectorMiB   = 28
	followMillis  = 1000

	largeCRDs     = 300
	largeCRDBytes = 300_000
	crdWriters    = 4
	crdSources    = 10
	caChanges     = 20
	// crdPatience is for each CRD, as the API server is slow to write one of this size.
	crdPatience = 2 * time.Second
)

func crdRef(i int) kube.Ref {
	return refTo("apiextensions.k8s.io", "customresourcedefinitions", "", fmt.Sprintf("widgets.g%d.bench.example", i))
}

// largeCRD has a conversion webhook that asks for a CA. With one version, it is never called.
func largeCRD(i int, source string) string {
	var properties strings.Builder
	for n := 0; properties.Len() < largeCRDBytes; n++ {
		fmt.Fprintf(&properties, `"field%d":{"type":"string","description":%q},`, n, randomBase64(360))
	}
	return fmt.Sprintf(`{"metadata": {"name": %q, "annotations": {"cert-manager.io/inject-ca-from-secret": %q}},
		"spec": {"group": "g%d.bench.example", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
		"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}}},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object",
		"properties": {"spec": {"type": "object", "properties": {%s}}}}}}]}}`, crdRef(i).Name, source, i, strings.TrimSuffix(properties.String(), ","))
}

// injection has cert-injector issue Plimsoll's certificates, inject into every large CRD, and follow a changing CA.
func (b *bench) injection(t harness.T) {
	const name = injectionName
	count := b.scaled(largeCRDs)
	b.report.printf("\n%s: %d CRDs of %d KB, each with a CA from one of %d Secrets\n", name, count, largeCRDBytes/1000, crdSources)
	b.createLargeCRDs(t, count)

	store := b.env.LaunchStore(t, b.cluster)
	b.reportReady(t, name+": store", store)
	began := time.Now()
	injector := b.env.LaunchCertInjector(t, b.cluster, store.Addr, "--issue-certificates")
	b.reportReady(t, name+": cert-injector", injector)
	for injector.Metric(t, "plimsoll_cert_injector_targets", `state="injected"`) < float64(count) {
		if time.Since(began) > harness.Patience+time.Duration(count)*crdPatience {
			t.Fatalf("not every CRD was injected")
		}
		time.Sleep(time.Second)
	}
	b.report.printf("  all were injected %s after the start, with %.0f writes and %.0f reads of Secrets\n", time.Since(began).Round(time.Second),
		injector.Metric(t, "plimsoll_cert_injector_writes_total"), injector.Metric(t, "plimsoll_cert_injector_source_reads_total"))
	for _, i := range []int{0, count - 1} {
		if !bytes.Equal(b.bundleOf(t, i), b.env.CA(t).PEM()) {
			t.Fatalf("%s does not hold its CA", crdRef(i).Name)
		}
	}

	b.report.atMost(name+": changed CA followed, slowest", milliseconds(b.caChange(t)), followMillis, "ms")
	b.report.atMost(name+": store peak", peakMiB(t, store.Pid()), storeMiB, "MiB")
	b.report.atMost(name+": cert-injector peak", peakMiB(t, injector.Pid()), injectorMiB, "MiB")
	if b.peers != "" {
		injector.Stop(t)
		b.peerInjection(t, count)
	}
}

func (b *bench) bundleOf(t harness.T, i int) []byte {
	var crd struct {
		Spec struct {
			Conversion struct {
				// A conversion webhook has the same clientConfig as an admission webhook.
				Webhook admissionv1.ValidatingWebhook `json:"webhook"`
			} `json:"conversion"`
		} `json:"spec"`
	}
	harness.Check(t, b.cluster.Client.Get(context.Background(), crdRef(i), &crd))
	return crd.Spec.Conversion.Webhook.ClientConfig.CABundle
}

func (b *bench) createLargeCRDs(t harness.T, count int) {
	for i := range crdSources {
		b.cluster.Apply(t, caSecret(b.namespaceOf(i), fmt.Sprint("ca-", i), b.env.CA(t).PEM()))
	}
	b.createTemporary(t, crdWriters, count, crdRef, func(i int) string {
		return largeCRD(i, fmt.Sprintf("%s/ca-%d", b.namespaceOf(i%crdSources), i%crdSources))
	})
}

func caSecret(namespace, name string, ca []byte) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "stringData": {"ca.crt": %q},
		"metadata": {"namespace": %q, "name": %q, "annotations": {"cert-manager.io/allow-direct-injection": "true"}}}`, ca, namespace, name)
}

// caChange times changes of a Secret, from the API server's answer until a webhook configuration holds the new CA.
func (b *bench) caChange(t harness.T) (slowest time.Duration) {
	secret := refTo("", "secrets", b.namespaceOf(0), "ca-probe")
	target := refTo(admissionv1.GroupName, "validatingwebhookconfigurations", "", "bench-probe")
	await := func(ca []byte) time.Duration {
		began := time.Now()
		harness.Eventually(t, "the CA to be injected", func() error {
			var configuration admissionv1.ValidatingWebhookConfiguration
			harness.Check(t, b.cluster.Client.Get(context.Background(), target, &configuration))
			if !bytes.Contains(configuration.Webhooks[0].ClientConfig.CABundle, ca) {
				return fmt.Errorf("%s lacks it", target.Name)
			}
			return nil
		})
		return time.Since(began)
	}
	b.cluster.Apply(t, caSecret(secret.Namespace, secret.Name, b.env.CA(t).PEM()))
	b.cluster.Apply(t, fmt.Sprintf(`{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
		"metadata": {"name": %q, "annotations": {"cert-manager.io/inject-ca-from-secret": "%s/%s"}},
		"webhooks": [{"name": "probe.bench.example", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]}]}`,
		target.Name, secret.Namespace, secret.Name))
	await(b.env.CA(t).PEM())

	samples := make([]time.Duration, caChanges)
	for i := range samples {
		ca, err := pki.NewCA(fmt.Sprint("change ", i), time.Hour)
		harness.Check(t, err)
		harness.Check(t, b.cluster.Client.Patch(context.Background(), secret, types.MergePatchType, []byte(caSecret(secret.Namespace, secret.Name, ca.PEM())), nil))
		samples[i] = await(ca.PEM())
		slowest = max(slowest, samples[i])
	}
	p50, _ := percentiles(samples)
	b.report.printf("  %d changes of a CA were followed after %.0f ms (p50) and %.0f ms (slowest)\n", caChanges, milliseconds(p50), milliseconds(slowest))
	return slowest
}
