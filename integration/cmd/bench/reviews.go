package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// The targets.
const (
	storeMiB      = 48
	admissionMiB  = 64
	changeMillis  = 100
	readySeconds  = 1
	targetClients = 8
)

// These stand in for the targets of ratios.go in a run without the peer, whose reviews take 55, 28 and 790 times the floor.
const (
	patternFloors = 0.92
	celFloors     = 1.1
	libraryFloors = 3.9
)

const (
	plimsoll       = "plimsoll"
	patternSetName = "pattern set"
	celSetName     = "CEL set"
	policyChanges  = 100
	mostClients    = 64
)

func clientCounts() []int { return []int{1, targetClients, mostClients} }

func (b *bench) patternReviews(t harness.T) {
	s := b.reviewSet(t, patternSetName, b.patternSet(t), patternFloors)
	b.report.atMost(s.name+": policy change in force, p99", milliseconds(b.policyChange(t, s)), changeMillis, "ms")
	b.reportPeaks(t, s)
}

func (b *bench) celReviews(t harness.T) {
	b.reportPeaks(t, b.reviewSet(t, celSetName, b.celSet(t), celFloors))
}

// reviewSet measures reviews by a set of policies, and keeps the verdicts that a peer will have to match.
func (b *bench) reviewSet(t harness.T, name string, policies []string, floors float64) suite {
	s := b.startSuite(t, name, policies)
	b.report.atMost(name+": CPU per review, 8 clients", b.compare(t, s), floors, "x decoding floor")
	b.keepVerdicts(t, s, policies)
	return s
}

func (b *bench) keepVerdicts(t harness.T, s suite, enforcing []string) {
	var err error
	b.verdicts[s.name], err = b.reviewVaried(s.webhook, b.env.HTTPClient(t), namesOf(t, enforcing))
	harness.Check(t, err)
}

func (b *bench) lookups(t harness.T) {
	harness.Check(t, scoped(b.lookupReviews))
	if !b.baseline {
		b.crossObject(t)
	}
}

func (b *bench) lookupReviews(t harness.T) {
	s := b.startSuite(t, "pattern set with lookups", append(b.patternSet(t), lookupPolicy))
	b.compare(t, s)

	// An allowed Pod does not show that the lookups happen. A denial by their data does.
	setMode := func(mode string) {
		b.cluster.MustKubectl(t, "", "patch", "configmap", "config-0", "--namespace=team-0", `--patch={"data": {"mode": "`+mode+`"}}`)
	}
	setMode("closed")
	b.awaitDenial(t, b.env.HTTPClient(t), s.webhook, "closed")
	setMode("open")
	b.reportPeaks(t, s)
}

// suite is a store and an admission, with default flags.
type suite struct {
	name             string
	store, admission *harness.Service
	webhook          server
	deniesPrivileged bool
}

func (b *bench) startSuite(t harness.T, name string, policies []string) suite {
	if len(policies) == 0 {
		t.Fatalf("found no policies for the %s", name)
	}
	b.report.printf("\n%s: %d policies, reviews of %d bytes\n", name, len(policies), len(b.review(b.requests, false).body))
	manifests := strings.Join(policies, "\n")
	b.cluster.Apply(t, manifests)

	// The library's sets must deny a privileged Pod. An example need not be about that.
	s := suite{name: name, deniesPrivileged: b.corpus != "" || strings.Contains(manifests, "privileged")}
	s.store = b.env.LaunchStore(t, b.cluster)
	b.reportReady(t, name+": store", s.store)
	s.admission = b.env.LaunchAdmission(t, b.cluster, []*harness.Service{s.store})
	b.reportReady(t, name+": admission", s.admission)
	s.webhook = b.webhookOf(t, s.admission)
	return s
}

// webhookOf waits for admission to register its webhooks, and posts with their secret as the API server does. Without it
// a review gets no lookups, no Events and the limits of an anonymous caller. The secret lasts 15 minutes.
func (b *bench) webhookOf(t harness.T, admission *harness.Service) server {
	s := server{name: plimsoll, ca: b.env.CA(t).PEM(), pid: admission.Pid(), decides: true}
	admission.Await(t, "the webhooks", func() error {
		urls, err := b.cluster.Kubectl("", "get", "validatingwebhookconfiguration/plimsoll", "--output=jsonpath={.webhooks[*].clientConfig.url}")
		if err == nil {
			s.url, err = validateURL(admission.URL(), urls)
		}
		return err
	})
	return s
}

// validateURL cuts a registered URL after its secret. The rest would select the policies of one webhook, and not all.
func validateURL(base, registered string) (string, error) {
	url := regexp.MustCompile(regexp.QuoteMeta(base) + `/validate/key-\w+`).FindString(registered)
	if url == "" {
		return "", fmt.Errorf("no webhook calls %s/validate with a secret", base)
	}
	return url, nil
}

func (b *bench) reportReady(t harness.T, name string, justLaunched *harness.Service) {
	began := time.Now()
	justLaunched.WaitReady(t)
	b.report.atMost(name+" start until ready", time.Since(began).Seconds(), readySeconds, "s")
}

func (b *bench) reportPeaks(t harness.T, s suite) {
	b.report.atMost(s.name+": store peak", peakMiB(t, s.store.Pid()), storeMiB, "MiB")
	b.report.atMost(s.name+": admission peak", peakMiB(t, s.admission.Pid()), admissionMiB, "MiB")
}

// compare prints the table of reviews, and returns admission's CPU at targetClients as a multiple of the floor's.
func (b *bench) compare(t harness.T, s suite) float64 { return b.compareAt(t, s, clientCounts()) }

func (b *bench) compareAt(t harness.T, s suite, clientCounts []int) (ratio float64) {
	if b.baseline {
		b.loadForPeak(t, s.webhook, clientCounts, b.requests, s.deniesPrivileged)
		return 0
	}
	read, decode := b.startFloor(t, readFloor), b.startFloor(t, decodeFloor)
	b.report.printHeader()
	for _, clients := range clientCounts {
		measure := func(on server, privileged bool) row {
			return row{s.name, on.name, clients, privileged, load(t, on, clients, b.requests, b.pods(privileged))}
		}
		floor := measure(decode, false)
		b.report.addRow(measure(read, false), floor.measurement)
		b.report.addRow(floor, floor.measurement)
		ours := measure(s.webhook, false)
		b.report.addRow(ours, floor.measurement)
		if s.deniesPrivileged {
			b.report.addRow(measure(s.webhook, true), floor.measurement)
		}
		if clients == targetClients {
			ratio = float64(ours.CPU) / float64(floor.CPU)
		}
	}
	return ratio
}

// loadForPeak gives a server the reviews of a table, without the floors and the table.
func (b *bench) loadForPeak(t harness.T, s server, clientCounts []int, requests int, deniesPrivileged bool) {
	for _, clients := range clientCounts {
		load(t, s, clients, requests, b.pods(false))
		if deniesPrivileged {
			load(t, s, clients, requests, b.pods(true))
		}
	}
}

// policyChange times edits of a policy, from the API server's answer until a review is decided by them.
func (b *bench) policyChange(t harness.T, s suite) (p99 time.Duration) {
	ref := refTo("kyverno.io", "clusterpolicies", "", "bench-probe")
	client := b.env.HTTPClient(t)
	b.cluster.Apply(t, probePolicy("created"))
	b.awaitDenial(t, client, s.webhook, "created")
	samples := make([]time.Duration, policyChanges)
	for i := range samples {
		message := fmt.Sprintf("edit %d of the probe", i)
		harness.Check(t, b.cluster.Client.Patch(context.Background(), ref, types.MergePatchType, []byte(probePolicy(message)), nil))
		samples[i] = b.awaitDenial(t, client, s.webhook, message)
	}
	p50, p99 := percentiles(samples)
	b.report.printf("  %d policy changes were in force after %.1f ms (p50) and %.1f ms (p99)\n", policyChanges, milliseconds(p50), milliseconds(p99))
	return p99
}

// awaitDenial posts a compliant Pod until it is denied for a reason, and returns how long that took.
func (b *bench) awaitDenial(t harness.T, client *http.Client, s server, reason string) time.Duration {
	r := b.review(0, false)
	r.denial = reason
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		reply, err := s.post(context.Background(), client, r)
		harness.Check(t, err)
		if err = r.check(reply); err == nil || time.Since(began) > harness.Patience {
			harness.Check(t, err)
			return time.Since(began)
		}
	}
}
