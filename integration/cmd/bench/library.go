package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

const (
	libraryName = "library"
	// peerLibraryReviews is small, because each takes the peer over a tenth of a second.
	peerLibraryReviews = minRequests
)

func (b *bench) libraryReviews(t harness.T) {
	if !b.hasCorpus(libraryName) {
		return
	}
	enforcing := b.patternSet(t)
	s := b.startSuite(t, libraryName, append(b.auditedLibrary(t, enforcing), enforcing...))
	s.webhook.audits = true
	ratio := b.compareAt(t, s, []int{targetClients})
	b.report.atMost(s.name+": CPU per review, 8 clients", ratio, libraryFloors, "x decoding floor")
	b.keepVerdicts(t, s, enforcing)

	// A verdict shows only the policies that enforce.
	if !b.baseline {
		b.awaitAuditResults(t, s, namesOf(t, enforcing))
	}
	b.reportPeaks(t, s)
}

// awaitAuditResults waits until admission has counted a failure of a policy that only audits.
func (b *bench) awaitAuditResults(t harness.T, s suite, enforcing []string) {
	s.admission.Await(t, "a failure of an Audit policy", func() error {
		page, err := harness.Get(b.env.HTTPClient(t), "http://"+s.admission.OpsAddr+"/metrics")
		if err != nil {
			return err
		}
		for line := range strings.Lines(page) {
			isFailure := strings.HasPrefix(line, "plimsoll_admission_policy_results_total{") && strings.Contains(line, `="fail"`) && !strings.HasSuffix(line, " 0\n")
			if isFailure && len(named(line, enforcing)) == 0 {
				return nil
			}
		}
		return errors.New("the metrics have none")
	})
}

func (b *bench) hasCorpus(workload string) bool {
	if b.corpus == "" {
		b.report.printf("\n%s: not run, because it needs CORPUS\n", workload)
	}
	return b.corpus != ""
}

// auditedLibrary is every other ClusterPolicy of the library that only validates and has no context, set to Audit.
// Many are there twice under one name, the second time rewritten in CEL. The original is taken.
func (b *bench) auditedLibrary(t harness.T, enforcing []string) (policies []string) {
	documents, err := documentsOf("ClusterPolicy", b.library(""))
	harness.Check(t, err)
	isRewritten := func(d manifest.Document) bool { return strings.Contains(filepath.ToSlash(d.File), "-cel/") }
	originals := slices.DeleteFunc(slices.Clone(documents), isRewritten)
	taken := namesOf(t, enforcing)
	for _, document := range append(originals, documents...) {
		if slices.Contains(taken, document.Name) || bytes.Contains(document.JSON, []byte(`"context":`)) {
			continue
		}
		var policy map[string]any
		harness.Check(t, json.Unmarshal(document.JSON, &policy))
		rules := jsonvalue.List(policy, "spec", "rules")
		if len(rules) == 0 || slices.ContainsFunc(rules, func(rule any) bool { return jsonvalue.Object(rule, "validate") == nil }) {
			continue
		}
		setFailureAction(jsonvalue.Object(policy, "spec"), "Audit")
		data, err := json.Marshal(policy)
		harness.Check(t, err)
		policies, taken = append(policies, string(data)), append(taken, document.Name)
	}
	return policies
}

func (b *bench) peerLibrary(t harness.T) {
	enforcing := b.patternSet(t)
	b.report.printf("\n%s by Kyverno\n", libraryName)
	b.cluster.Apply(t, strings.Join(append(b.auditedLibrary(t, enforcing), enforcing...), "\n"))
	process := b.startKyvernoAdmission(t)
	webhook := b.awaitSameVerdicts(t, process, b.verdicts[libraryName], namesOf(t, enforcing))
	webhook.audits = true
	floor := load(t, b.startFloor(t, decodeFloor), targetClients, b.requests, b.pods(false))
	b.report.printHeader()
	b.report.addRow(row{libraryName, webhook.name, targetClients, false, load(t, webhook, targetClients, peerLibraryReviews, b.pods(false))}, floor)
	b.reportPeerPeak(t, libraryName, kyverno, process)
}
