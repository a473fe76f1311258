package scan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// labelRule is a policy, with more metadata, that passes the objects of a match whose label v has a value.
func labelRule(t *testing.T, kind, metadata, resources, value string) *catalog.Entry {
	return catalogtest.Entries(t, fmt.Sprintf("{apiVersion: kyverno.io/v1, kind: %s, metadata: {%s}, spec: {rules: [{name: r, match: {any: [{resources: {%s}}]}, "+
		"validate: {pattern: {metadata: {labels: {v: %q}}}}}]}}", kind, metadata, resources, value))[0]
}

func tenantRule(t *testing.T, tenant int, value string) *catalog.Entry {
	return labelRule(t, "Policy", fmt.Sprintf("name: own, namespace: n%04d", tenant), "kinds: [Pod]", value)
}

// listedAfter enforces entries, and returns the lists of objects that this causes.
func (w *fakeCluster) listedAfter(entries ...*catalog.Entry) string {
	var lists []string
	w.do(func() {
		w.refuse = func(verb string, ref kube.Ref) error {
			if verb == "list" && !strings.HasSuffix(ref.Resource.Resource, "reports") {
				lists = append(lists, ref.Resource.Resource+"/"+ref.Namespace)
			}
			return nil
		}
	})
	w.enforce(entries...)
	pass(time.Minute)
	w.do(func() { slices.Sort(lists) })
	return strings.Join(lists, " ")
}

func TestAnEditRescansOnlyWhatItCanAffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 50)
		w.put("widgets", 0, "1")
		pods, widgets := labelRule(t, "ClusterPolicy", "name: pods", "kinds: [Pod]", "1"), wants(t, "widgets", "1")
		exception := func(policy, resources string) *catalog.Entry {
			return catalogtest.Entries(t, "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: x}, spec: {exceptions: [{policyName: "+
				policy+", ruleNames: [r]}], match: {any: [{resources: {"+resources+"}}]}}}")[0]
		}
		w.enforce(pods, widgets)
		w.start()
		pass(time.Minute)
		for _, step := range []struct {
			more          []*catalog.Entry
			lists         string
			passes, fails int
		}{
			{[]*catalog.Entry{tenantRule(t, 1, "1")}, "pods/n0001", 61, 0},
			{[]*catalog.Entry{tenantRule(t, 1, "2")}, "pods/n0001", 51, 10},
			{[]*catalog.Entry{labelRule(t, "ClusterPolicy", "name: few", "kinds: [Pod], namespaces: [n0002, n0003]", "2")}, "pods/n0001 pods/n0002 pods/n0003", 51, 20},
			{nil, "pods/n0002 pods/n0003", 51, 0},
			{[]*catalog.Entry{exception("pods", "namespaces: [n0004]")}, "pods/n0004", 41, 0},
			{[]*catalog.Entry{exception("absent", "kinds: [Pod]")}, "pods/n0004", 51, 0},
			{[]*catalog.Entry{exception("pods", "namespaces: [n*]")}, "pods/", 1, 0},
		} {
			if got := w.listedAfter(append(step.more, pods, widgets)...); got != step.lists {
				t.Errorf("listed %q, want %q", got, step.lists)
			}
			w.wantResults(step.passes, step.fails)
		}
	})
}

func TestTenantsComeAndGoWithoutAWholeScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 40)
		var tenants []*catalog.Entry
		for i := range maxEdited + 4 {
			tenants = append(tenants, tenantRule(t, i, "1"))
		}
		w.enforce(tenants[:3]...)
		w.start()
		pass(time.Minute)
		w.wantResults(30, 0)
		if got := w.listedAfter(tenants[1:4]...); got != "pods/n0000 pods/n0003" {
			t.Errorf("listed %q", got)
		}
		w.wantResults(30, 0)
		if got := strings.Count(w.listedAfter(tenants[1:]...), "pods/n"); got != maxEdited {
			t.Errorf("listed %d namespaces", got)
		}
		if got := w.listedAfter(tenants[1:3]...); got != "pods/n0001 pods/n0002" {
			t.Errorf("after too many edits, listed %q", got)
		}
		w.wantResults(20, 0)
	})
}
