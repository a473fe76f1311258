package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// The bulk is ConfigMaps of just under 1 MiB, made once. Each has its number as the label "n".
const bulkObjects, bulkBytes = 68, 1<<20 - 1<<10

var bulk struct {
	once      sync.Once
	namespace string
}

func bulkNamespace(t *testing.T) string {
	t.Helper()
	bulk.once.Do(func() {
		cluster := env.Cluster(t)
		bulk.namespace = cluster.NewNamespace(t)
		createMany(t, cluster, "/api/v1/namespaces/"+bulk.namespace+"/configmaps", bulkObjects,
			`{"metadata": {"name": "n%[1]d", "labels": {"n": "%[1]d"}}, "data": {"text": "`+strings.Repeat("x", bulkBytes)+`"}}`)
	})
	return bulk.namespace
}

func createMany(t *testing.T, cluster *harness.Cluster, collection string, n int, format string) {
	t.Helper()
	var writers errgroup.Group
	writers.SetLimit(4)
	for i := range n {
		writers.Go(func() error {
			_, err := cluster.Client.Raw(t.Context(), http.MethodPost, collection, fmt.Appendf(nil, format, i), 4<<20)
			return err
		})
	}
	harness.Check(t, writers.Wait())
}

// bulkPart selects count objects from the given one on.
func bulkPart(from, count int) string { return fmt.Sprintf("n>%d,n<%d", from, from+count+1) }

// readingBulk has one policy that lists each part, and returns why a part is not cached, or else why it is not judged.
func readingBulk(t *testing.T, count int, parts ...string) (uncached, unjudged error) {
	t.Helper()
	cluster, namespace := env.Cluster(t), bulkNamespace(t)
	lookupAggregateRoles(t, cluster)
	var entries, checks []string
	for i, part := range parts {
		entries = append(entries, fmt.Sprintf(`{"name":"part%d","apiCall":{"urlPath":"/api/v1/namespaces/%s/configmaps?labelSelector=%s"}}`, i, namespace, part))
		checks = append(checks, fmt.Sprintf("length(part%d.items[?starts_with(data.text, 'x')]) == `%d`", i, count))
	}
	cluster.Apply(t, limitPolicy(limitMatch+`,"context":[`+strings.Join(entries, ",")+"]", limitDenyIf(strings.Join(checks, " && "))))
	r := startLimitRig(t, cluster, nil, "--anonymous-lookups")
	r.Await(t, "the subscriptions to settle", func() error {
		for line := range strings.Lines(r.Log(t) + r.store.Log(t)) {
			if strings.Contains(line, "over budget") || strings.Contains(line, "not serving a subscription") && strings.Contains(line, "budget") {
				uncached = errors.New(line)
				return nil
			}
		}
		if fresh := r.Metric(t, "plimsoll_lookup_subscriptions", `resource="configmaps"`, `fresh="true"`); int(fresh) != len(parts) {
			return fmt.Errorf("%g are fresh", fresh)
		}
		return nil
	})
	return uncached, r.judge(t, limitReview("Pod", "{}"))
}

func limitsOfCaches() []limit {
	// Admission adds a sixteenth to each string for the allocator.
	const decodedBytes = bulkBytes * 17 / 16
	subscribing := func(parts int) func(*testing.T, int) error {
		return func(t *testing.T, n int) error {
			cluster, count := env.Cluster(t), n/bulkBytes/parts
			storeGrant(t, cluster, storeTester, "", "configmaps")
			s := newLimitSubscriber(t, capped(t).store(t, cluster), storeTester)
			small := s.open(t, storeclient.Subscription{Namespace: bulkNamespace(t), Names: []string{"n0"}})
			harness.Check(t, s.settled(t, small, 1))
			var views []*storeclient.View[struct{}]
			for i := range parts {
				views = append(views, s.open(t, storeclient.Subscription{Namespace: bulkNamespace(t), LabelSelector: bulkPart(i, count)}))
				_ = s.settled(t, views[i], count) // A later one may yet displace it.
			}
			harness.Check(t, s.settled(t, small, 1))
			var refusals []error
			for _, view := range views {
				refusals = append(refusals, s.settled(t, view, count))
			}
			return errors.Join(refusals...)
		}
	}
	caching := func(parts int) func(*testing.T, int) error {
		return func(t *testing.T, n int) error {
			count := n / decodedBytes / parts
			var selectors []string
			for i := range parts {
				selectors = append(selectors, bulkPart(i, count))
			}
			uncached, unjudged := readingBulk(t, count, selectors...)
			harness.Check(t, unjudged)
			return uncached
		}
	}
	return []limit{
		{name: "a subscription in the store", value: 64 << 20, slack: 3, refusal: "budget of 67108864 bytes", try: subscribing(1)},
		{name: "all subscriptions in the store", value: 96 << 20, slack: 3, refusal: "--max-total-bytes", try: subscribing(2)},
		{name: "a cached lookup", value: 32 << 20, slack: 4, refusal: "33554432", try: caching(1)},
		{name: "all cached lookups", value: 64 << 20, slack: 6, refusal: "67108864", try: caching(3)},
		{
			name: "a live list", value: 64 << 20, slack: 4, refusal: "--lookup-live-limit",
			try: func(t *testing.T, n int) error {
				_, unjudged := readingBulk(t, n/decodedBytes, bulkPart(0, n/decodedBytes))
				return unjudged
			},
		},
	}
}

func limitsOfControllers() []limit {
	return []limit{
		{name: "CA sources", value: 1000, refusal: "targets already name 1000 others", try: followingSources},
		{name: "generated objects", value: 5000, refusal: "at most 5000 objects", try: generating},
	}
}

func followingSources(t *testing.T, n int) (refusal error) {
	const targets = "/apis/admissionregistration.k8s.io/v1/" + injectValidating
	c, r := capped(t), newInjectorRig(t, env.Cluster(t))
	ca := injectorCA(t, time.Hour)
	createMany(t, r.Cluster, "/api/v1/namespaces/"+r.namespace+"/secrets", n,
		`{"metadata": {"name": "s%d", "annotations": {`+injectAllowed+`}}, "stringData": {"ca.crt": `+admissionJSON(t, string(ca))+`}}`)
	t.Cleanup(func() {
		_, err := r.Client.Raw(context.Background(), http.MethodDelete, targets+"?labelSelector=many", nil, 64<<20)
		harness.Check(t, err)
	})
	createMany(t, r.Cluster, targets, n, `{"metadata": {"name": "t%[1]d", "labels": {"many": ""}, "annotations": {"`+injectFromSecret+`": "`+r.namespace+`/s%[1]d"}},
		"webhooks": [{"name": "url.test.example", "clientConfig": {"url": "https://127.0.0.1:1"}, "sideEffects": "None", "admissionReviewVersions": ["v1"]}]}`)
	injector := c.hold(t, "cert-injector", c.LaunchCertInjector(t, r.Cluster, c.store(t, r.Cluster).Addr))
	injector.Await(t, "every target to be injected or refused", func() error {
		time.Sleep(time.Second) // The list is large.
		list, err := r.Client.Raw(t.Context(), http.MethodGet, targets+"?labelSelector=many", nil, 64<<20)
		harness.Check(t, err)
		done := strings.Count(string(list), `"caBundle":`)
		for line := range strings.Lines(injector.Log(t)) {
			if strings.Contains(line, "which is the limit") && done == n-1 {
				refusal, done = errors.New(line), n
			}
		}
		if done != n {
			return fmt.Errorf("%d are injected", done)
		}
		return nil
	})
	return refusal
}

func generating(t *testing.T, n int) (refusal error) {
	c, cluster := capped(t), env.Cluster(t)
	namespace := cluster.NewNamespace(t, "generates=many")
	t.Cleanup(func() { cluster.MustKubectl(t, "", "label", "namespace", namespace, "generates-") })
	cluster.Apply(t, fmt.Sprintf(`{"apiVersion":"policies.kyverno.io/v1","kind":"GeneratingPolicy","metadata":{"name":%q},"spec":{
		"evaluation":{"generateExisting":{"enabled":true}},"matchConstraints":{"objectSelector":{"matchLabels":{"generates":"many"}},
		"resourceRules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["namespaces"]}]},
		"generate":[{"expression":"generator.Apply(object.metadata.name, lists.range(%d).map(i, {'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'c' + string(i)})}))"}]}}`, namespace, n))
	background := c.hold(t, "background", c.StartBackground(t, cluster, c.store(t, cluster), "--backgroundScan=false"))
	background.Await(t, "the objects or a refusal", func() error {
		for line := range strings.Lines(background.Log(t)) {
			if strings.Contains(line, "at most") {
				refusal = errors.New(line)
				return nil
			}
		}
		if created := background.Metric(t, "plimsoll_generate_writes_total", `action="create"`); int(created) != n {
			return fmt.Errorf("%g are created", created)
		}
		return nil
	})
	return refusal
}

// TestE2ELimitsOfCleanup has cleanup count and judge more than would fit into its memory twice over.
func TestE2ELimitsOfCleanup(t *testing.T) {
	c, cluster := capped(t), env.Cluster(t)
	r := cleanupRig{admissionRig: admissionRig{Cluster: cluster, namespace: bulkNamespace(t)}}
	cluster.Apply(t, strings.Split(cleanupRights, "---")[0]+`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: cleanup-targets},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cleanup-targets}, subjects: [{kind: ServiceAccount, name: plimsoll-cleanup, namespace: plimsoll}]}`)
	r.admission = c.hold(t, "cleanup", c.LaunchCleanup(t, cluster, c.store(t, cluster), cleanupFlags()...))
	for _, run := range []struct {
		most            int
		status, message string
	}{
		{bulkObjects - 1, "False", fmt.Sprintf("%d objects are selected, and plimsoll.io/max-deletions allows %d", bulkObjects, bulkObjects-1)},
		{bulkObjects, "True", fmt.Sprint("would delete ", bulkObjects)},
	} {
		metadata := fmt.Sprintf("namespace: %s, annotations: {plimsoll.io/dry-run: 'true', plimsoll.io/max-deletions: '%d'}", r.namespace, run.most)
		name := fmt.Sprint("most-", run.most)
		cluster.Apply(t, cleanupPolicy("NamespacedDeletingPolicy", name, metadata, strings.Replace(cleanupUnless, "data.state", "data.text", 1)))
		r.runOnce(t, "ndpol/"+name)
		r.awaitCondition(t, "ndpol/"+name, "LastRun", run.status, run.message)
	}
}
