package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

const (
	signedImages = 1000
	// The targets.
	verifierMiB      = 64
	imagePatternSets = 2
)

// images verifies many signed images, and then compares reviews of Pods that name their digests with the pattern set's.
func (b *bench) images(t harness.T) {
	var pattern time.Duration
	if !b.baseline {
		harness.Check(t, scoped(func(t harness.T) {
			pattern = load(t, b.startSuite(t, "images: "+patternSetName, b.patternSet(t)).webhook, targetClients, b.requests, b.pods(false)).CPU
		}))
	}

	registry, key := imagetest.Start(imagetest.Options{}), imagetest.NewKey()
	t.Cleanup(registry.Close)
	layouts := []imagetest.Layout{imagetest.Bundle, imagetest.Tags, imagetest.Referrer}
	references := make([]string, signedImages)
	for i := range references {
		image := registry.Push(fmt.Sprint("shop/app-", i), "v1", fmt.Sprintf(`{"config": {"User": "%d"}}`, i))
		image.Sign(key, layouts[i%len(layouts)], nil)
		references[i] = image.Tagged + "@" + image.Digest
	}
	withImages := func(i int, app, proxy string) review {
		r := b.review(i, false)
		r.body = strings.NewReplacer(imageOf("app", i), app, imageOf("proxy", i), proxy).Replace(r.body)
		return r
	}
	signed := func(i int) review {
		return withImages(i, references[2*i%signedImages], references[(2*i+1)%signedImages])
	}

	b.cluster.Apply(t, harness.SignedImagesPolicy("bench-images", registry.Host, key.PEM))
	verifier := b.env.StartImageVerifier(t, b.cluster, registry.CAFile)
	admission := b.env.StartAdmission(t, b.cluster, []*harness.Service{b.env.StartStore(t, b.cluster)}, "--image-verifier-addr="+verifier.Addr)
	webhook := b.webhookOf(t, admission)
	b.report.printf("\nimages: %d signed images, two in each review\n", signedImages)

	first := load(t, webhook, mostClients, signedImages/2, signed)
	if verified := verifier.Metric(t, "plimsoll_image_verifier_calls_total", `result="verified"`); verified < signedImages {
		t.Fatalf("only %g images were verified", verified)
	}
	b.report.printf("  the first review of each took %.1f ms (p50), with %d requests to the registry in all\n", milliseconds(first.P50), registry.Requests.Load())
	unsigned := registry.Push("shop/unsigned", "v1", "{}")
	load(t, webhook, targetClients, minRequests, func(i int) review {
		r := withImages(i, references[i%signedImages], unsigned.Pinned)
		r.denial = "failed to verify image"
		return r
	})

	// The verifier's share includes load's warm-up.
	before := cpuTime(t, verifier.Pid())
	known := load(t, webhook, targetClients, b.requests, signed).CPU
	share := (cpuTime(t, verifier.Pid()) - before) / time.Duration(b.requests)
	b.report.printf("  a review of known digests took %d µs in admission and %d µs in the verifier\n", known.Microseconds(), share.Microseconds())
	if !b.baseline {
		b.report.printf("  one by the pattern set took %d µs\n", pattern.Microseconds())
		b.report.atMost("images: CPU per review of known digests", float64(known+share)/float64(pattern), imagePatternSets, "x pattern set")
	}
	b.report.atMost("images: image-verifier peak", peakMiB(t, verifier.Pid()), verifierMiB, "MiB")
	b.report.atMost("images: admission peak", peakMiB(t, admission.Pid()), admissionMiB, "MiB")
}
