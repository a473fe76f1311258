package scan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	podsOnly = "annotations: {pod-policies.kyverno.io/autogen-controllers: none}"
	// audit passes the Pods whose label v is 1, unless they have the label out.
	audit = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: audit, ` + podsOnly + `}, spec: {background: false, rules: [{name: r,
  match: {resources: {kinds: [Pod]}}, exclude: {resources: {selector: {matchLabels: {out: "*"}}}}, validate: {pattern: {metadata: {labels: {v: "1"}}}}}]}}`
	defaults = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: defaults, ` + podsOnly + `}, spec: {rules: [{name: r,
  match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {metadata: {labels: {+(team): shop}}}}}]}}`
)

// withPolicies starts on a cluster without objects.
func withPolicies(t *testing.T, policies ...string) *fakeCluster {
	w := newCluster(t, 0)
	w.enforce(catalogtest.Entries(t, policies...)...)
	w.start()
	pass(time.Minute)
	w.asked()
	return w
}

// pod has labels given as key=value. A name that ends in a dash is a generateName.
func pod(name string, labels ...string) map[string]any {
	object, set := &unstructured.Unstructured{}, map[string]string{}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		set[key] = value
	}
	object.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Pod"})
	object.SetNamespace("shop")
	object.SetLabels(set)
	if strings.HasSuffix(name, "-") {
		object.SetGenerateName(name)
	} else {
		object.SetName(name)
	}
	return object.Object
}

func withMetadata(object map[string]any, pairs ...string) map[string]any {
	for pair := range slices.Chunk(pairs, 2) {
		object = jsonvalue.Object(jsonvalue.With(object, []string{"metadata", pair[0]}, pair[1]))
	}
	return object
}

// admit does what the webhooks and the API server do before they store an object. A generated name ends in the suffix.
func (w *fakeCluster) admit(old, object map[string]any, suffix string) (final map[string]any, reviews []*backgroundv1.Review) {
	set, env := engine.NewSet(documentsOf(w.Current().Entries)), &policy.Env{}
	request := &policy.Request{
		Operation: policy.Create, Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"},
		Namespace: "shop", Object: object, OldObject: old,
	}
	if old != nil {
		request.Operation = policy.Update
	}
	// The second call is a reinvocation.
	for range 2 {
		mutated, results := set.Mutate(w.t.Context(), request, env)
		reviews = append(reviews, admitted.Mutated(request, mutated, results))
		request.Object = mutated
	}
	was, is := unstructured.Unstructured{Object: old}, unstructured.Unstructured{Object: request.Object}
	name, created := is.GetName()+is.GetGenerateName()+suffix, time.Now().UTC().Format(time.RFC3339)
	if old != nil {
		created = jsonvalue.String(old, "metadata", "creationTimestamp")
	}
	request.Object = withMetadata(request.Object, "name", name, "uid", name, "creationTimestamp", created, "resourceVersion", fmt.Sprint(admitted.Revision(was.GetResourceVersion())+1))
	reviews = append(reviews, admitted.Validated(request, set.Validate(w.t.Context(), request, env)))
	return request.Object, slices.DeleteFunc(reviews, func(review *backgroundv1.Review) bool { return review == nil })
}

func (w *fakeCluster) deliver(reviews ...*backgroundv1.Review) {
	for _, review := range reviews {
		w.pending.Add(review)
	}
}

func (w *fakeCluster) storePod(object map[string]any) {
	key := storeclient.Key{Namespace: "shop", Name: jsonvalue.String(object, "metadata", "name")}
	w.do(func() {
		w.objects["pods"][key.String()], _ = json.Marshal(object)
		if notify := w.watches["pods"]; notify != nil {
			notify(storeclient.Update[struct{}]{Changed: []storeclient.Item[struct{}]{{Key: key}}, Status: storeclient.Status{State: storeclient.Ready}})
		}
	})
}

// write admits and stores an object, and gives its report time.
func (w *fakeCluster) write(old, object map[string]any) map[string]any {
	final, reviews := w.admit(old, object, "")
	w.deliver(reviews...)
	w.storePod(final)
	pass(2 * time.Minute)
	return final
}

func (w *fakeCluster) resultsOf(name string) []objectscan.Result {
	var report struct{ Results []objectscan.Result }
	w.do(func() { _ = json.Unmarshal(w.objects["policyreports"]["shop/"+name], &report) }) // There may be none.
	return report.Results
}

func (w *fakeCluster) wantReport(name, want string) {
	w.t.Helper()
	var got []string
	for _, result := range w.resultsOf(name) {
		got = append(got, result.Policy+" "+string(result.Result))
	}
	if strings.Join(got, ", ") != want {
		w.t.Errorf("the report of %s has %q, want %q", name, got, want)
	}
}

func (w *fakeCluster) wantWrites(want int) {
	w.t.Helper()
	if asked := w.asked(); asked["apply policyreports"]+asked["delete policyreports"] != want {
		w.t.Errorf("the requests were %v, want %d writes", asked, want)
	}
}

func TestAdmissionsResultsLastUntilTheNextOrUntilTheirRuleNoLongerMatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scanned := catalogtest.Validating("scanned", "pods", "true")
		w := withPolicies(t, audit, defaults, scanned)
		web := w.write(nil, pod("web", "v=2"))
		w.wantReport("web", "audit fail, defaults pass, scanned pass")
		w.wantWrites(1)

		web = w.write(web, pod("web", "v=2", "team=shop", "other=change"))
		pass(time.Hour)
		w.wantWrites(0)
		w.stop()
		w.start()
		pass(time.Minute)
		w.wantAsked("list clusterpolicyreports:2 list pods:1 list policyreports:2")

		web = w.write(web, pod("web", "v=1", "team=shop"))
		w.wantReport("web", "audit pass, defaults pass, scanned pass")
		w.enforce(catalogtest.Entries(t, audit, strings.Replace(defaults, "annotations: {", "annotations: {policies.kyverno.io/severity: low, ", 1))...)
		pass(time.Minute)
		w.wantReport("web", "audit pass, defaults pass")
		if got := w.resultsOf("web"); got[1].Severity != "low" || got[0].Properties["process"] != "admission review" {
			t.Errorf("the results are %+v", got)
		}

		w.write(web, pod("web", "v=1", "team=shop", "out=yes"))
		w.wantReport("web", "defaults pass")
		w.enforce(catalogtest.Entries(t, audit, strings.Replace(defaults, "name: r", "name: other", 1))...)
		pass(time.Minute)
		w.wantReport("web", "")
	})
}

func TestARequestThatWasNotStoredIsNotReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withPolicies(t, audit, defaults)
		// One Pod is older than the policies, and one is not.
		w.storePod(withMetadata(pod("old", "v=1"), "uid", "the-old-one", "creationTimestamp", time.Now().UTC().Format(time.RFC3339)))
		web := w.write(nil, pod("web", "v=1", "team=own"))
		w.wantReport("web", "audit pass, defaults skip")
		w.asked()

		for _, request := range [][2]map[string]any{{nil, pod("refused", "v=2")}, {nil, pod("old", "v=2")}, {web, pod("web", "v=2")}} {
			_, reviews := w.admit(request[0], request[1], "")
			w.deliver(reviews...)
		}
		pass(time.Second)
		// Its status has been written.
		w.storePod(withMetadata(web, "resourceVersion", "9"))
		pass(2 * time.Minute)
		w.wantWrites(0)
		if left := w.pending.Due(time.Now().Add(time.Hour), 10); len(left) > 0 {
			t.Errorf("%v are still looked for", left)
		}
	})
}

func TestTheLatestRequestCountsWhicheverIsHeardOfLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := withPolicies(t, catalogtest.Validating("audit", "pods", "has(object.metadata.labels.b)", "evaluation: {background: {enabled: false}}"))
		first, creation := w.admit(nil, pod("web", "v=1"), "")
		second, earlier := w.admit(first, pod("web", "v=1", "a=1"), "")
		third, later := w.admit(second, pod("web", "v=1", "a=1", "b=1"), "")
		w.storePod(third)
		for _, reviews := range [][]*backgroundv1.Review{later, earlier, creation} {
			w.deliver(reviews...)
			pass(10 * time.Second)
		}
		for range 60 {
			w.storePod(third)
			pass(time.Second)
		}
		w.wantReport("web", "audit pass")
		w.wantWrites(1)
	})
}

func TestObjectsWithOneGenerateNameGetTheirOwnMutations(t *testing.T) {
	for _, delay := range []time.Duration{0, 3 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			w := withPolicies(t, defaults)
			var reviews []*backgroundv1.Review
			for suffix, labels := range map[string][]string{"a": {"v=1"}, "b": {"v=1", "team=own"}, "c": {"v=1"}} {
				final, more := w.admit(nil, pod("web-", labels...), suffix)
				w.storePod(final)
				reviews = append(reviews, more...)
			}
			pass(delay)
			for _, review := range slices.Backward(reviews) {
				w.deliver(review)
			}
			pass(2 * time.Minute)
			w.wantReport("web-a", "defaults pass")
			w.wantReport("web-b", "defaults skip")
			w.wantReport("web-c", "defaults pass")
			w.wantWrites(3)
			if got := w.resultsOf("web-a"); len(got) != 1 || got[0].Message != "mutated Pod/web-a in namespace shop" {
				t.Errorf("the results are %+v", got)
			}
		})
	}
}

func TestAResultGoesWithItsMatchConditionsUnlessTheyNeedTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		when := func(name, condition string) string {
			return catalogtest.Validating(name, "pods", "false", "evaluation: {background: {enabled: false}}", "failurePolicy: Ignore", `matchConditions: [{name: c, expression: "`+condition+`"}]`)
		}
		w := withPolicies(t, when("object", "has(object.metadata.labels.v)"), when("request", "oldObject == null && has(object.metadata.labels.v)"))
		web := w.write(nil, pod("web", "v=1"))
		w.wantReport("web", "object fail, request fail")
		w.storePod(withMetadata(pod("web", "w=1"), "uid", jsonvalue.String(web, "metadata", "uid")))
		pass(time.Minute)
		w.wantReport("web", "request fail")
	})
}

func TestNothingIsWatchedOrListedBeforeItHasAResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disabled := strings.Replace(catalogtest.Validating("off", "pods", "false"), "name: off", `name: quiet, labels: {reports.kyverno.io/disabled: "true"}`, 1)
		w := withPolicies(t, audit, disabled)
		w.put("pods", 0, "2")
		pass(time.Hour)
		w.wantAsked("list clusterpolicyreports:1 list policyreports:1")
		w.do(func() {
			if len(w.watches) > 0 {
				t.Error("something is watched")
			}
		})
	})
}

func TestAWiderMutationDoesNotStopAScanThatMayListOneNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newCluster(t, 20)
		w.refuse = func(verb string, ref kube.Ref) error {
			if verb == "list" && ref.Resource.Resource == "pods" && ref.Namespace != "n0001" {
				return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
			}
			return nil
		}
		w.enforce(catalogtest.Entries(t, defaults, strings.NewReplacer("background: false, ", "", "[Pod]", "[Pod], namespaces: [n0001]").Replace(audit))...)
		w.start()
		pass(2 * time.Hour)
		w.wantResults(10, 0)
		w.do(func() {
			if slices.ContainsFunc(w.obstacles, func(told string) bool { return !strings.HasSuffix(told, "<nil>") }) {
				t.Errorf("the policies were told %q", w.obstacles)
			}
		})
	})
}

func TestAValidationThatHasLostAResultIsToldUntilTheRightIsGranted(t *testing.T) {
	for _, others := range [][]string{nil, {strings.NewReplacer("name: audit", "name: narrow", "background: false, ", "", "[Pod]", "[Pod], namespaces: [n0001]").Replace(audit)}} {
		synctest.Test(t, func(t *testing.T) {
			w := newCluster(t, 0)
			w.refuse = func(_ string, ref kube.Ref) error {
				if ref.Resource.Resource == "pods" && ref.Namespace != "n0001" {
					return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
				}
				return nil
			}
			w.enforce(catalogtest.Entries(t, append(others, audit, defaults,
				strings.NewReplacer("name: audit", "name: wildcard", "[Pod]", "['*']").Replace(audit),
				strings.NewReplacer("name: audit", "name: elsewhere", "[Pod]", "[Pod], namespaces: [other]").Replace(audit))...)...)
			w.start()
			pass(time.Minute)
			w.do(func() {
				w.obstacles = slices.DeleteFunc(w.obstacles, func(told string) bool { return strings.HasSuffix(told, "<nil>") })
			})
			w.wantObstacles()

			w.write(nil, pod("web", "v=2"))
			pass(90 * time.Minute)
			// Each full scan tries the wider list again, and then clears this policy anew.
			dropNarrow := func() {
				w.obstacles = slices.DeleteFunc(w.obstacles, func(told string) bool { return told == "narrow: <nil>" })
			}
			w.do(dropNarrow)
			w.wantObstacles("audit: cannot list pods: pods is forbidden: no")

			w.do(func() { w.refuse = nil })
			pass(time.Hour)
			w.do(dropNarrow)
			w.wantObstacles("audit: <nil>")
		})
	}
}
