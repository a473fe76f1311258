package generate

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/inbox"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// offline is a session without a cluster.
func offline(config Config) *session {
	config.Metrics, config.Log = prometheus.NewRegistry(), slog.New(slog.DiscardHandler)
	config.Inbox = inbox.New(inbox.Config{Cluster: &forwardedtest.Cluster{}, Leading: func() bool { return true }, Log: config.Log, Metrics: config.Metrics})
	config.Record = func(kube.Event) {}
	s := New(config).newSession(nil, nil)
	s.rules.byID = map[generated.RuleID][]*rule{}
	return s
}

// addRule adds a rule that generates. Without a name it is a CEL policy's.
func addRule(s *session, namespace, policyName, name string) *rule {
	key := keyOf("", namespace, policyName, name)
	r := &rule{
		Rule: &policy.Rule{Name: name, Type: policy.Generate, Effect: &policy.Effect{}}, entry: &catalog.Entry{Object: kube.ObjectRef{Namespace: namespace, Name: policyName}},
		key: key, id: generated.RuleIDOf(namespace, policyName, name), signer: generated.Signer{Rule: key},
	}
	s.rules.byKey[key], s.rules.byID[r.id] = r, append(s.rules.byID[r.id], r)
	return r
}

// forward hands over a request, and reports whether the inbox had room for it.
func forward(t *testing.T, s *session, policyName, namespace string, id int) bool {
	t.Helper()
	request := forwardedtest.Review(fmt.Sprint(id), "ada", nil, forwardedtest.Object(fmt.Sprint(policyName, id), nil))
	request.Namespace = namespace
	review, err := policy.EncodeReview(request)
	check(t, err)
	_, err = s.config.Inbox.Receive(t.Context(), &backgroundv1.ForwardRequest{Review: review, Rules: []*backgroundv1.Rule{{PolicyName: policyName}}})
	s.requests.receive(s.rules.byKey)
	return err == nil
}

func TestARuleThatFailsDoesNotKeepRequestsFromOthers(t *testing.T) {
	s := offline(Config{})
	failing, sound := addRule(s, "", "failing", ""), addRule(s, "", "sound", "")
	held := 0
	for forward(t, s, "failing", "shop", held) {
		held++
	}
	if forward(t, s, "sound", "shop", 0) {
		t.Error("a request that has had no try made room")
	}
	failing.queue.fail(failing.queue.next(routineLane), &problem{reasonForbidden, "no"})
	s.requests.receive(s.rules.byKey)
	if !forward(t, s, "sound", "shop", 0) || len(sound.queue.jobs) != 1 || len(failing.queue.jobs) != held-1 || len(failing.queue.refused) > 0 {
		t.Errorf("the rules have %d and %d of %d requests", len(failing.queue.jobs), len(sound.queue.jobs), held)
	}
}

func TestOneNamespaceCannotTakeTheRoomOfAnother(t *testing.T) {
	s := offline(Config{})
	flooded, failing := addRule(s, "", "flooded", ""), addRule(s, "", "failing", "")
	forward(t, s, "failing", "shop", 5000)
	failing.queue.fail(failing.queue.next(routineLane), &problem{reasonForbidden, "no"})
	for id, taken := 0, true; taken; id++ {
		taken = forward(t, s, "flooded", "tenant", id)
	}
	if !forward(t, s, "flooded", "shop", 5001) || len(failing.queue.jobs) != 1 {
		t.Errorf("beside %d requests of a tenant, another has %d failing ones left", len(flooded.queue.jobs), len(failing.queue.jobs))
	}
}

func TestAnExcludedNamespaceHoldsNoForwardedTriggers(t *testing.T) {
	s := offline(Config{Excluded: []string{"infra"}})
	r := addRule(s, "", "p", "")
	forward(t, s, "p", "infra", 1)
	forward(t, s, "p", "shop", 2)
	if j := r.queue.next(routineLane); len(r.queue.jobs) != 1 || j.uid != "p2" {
		t.Errorf("the jobs are %v", r.queue.jobs)
	}
}

func TestOneFailingTargetDoesNotKeepNewsFromTheOthers(t *testing.T) {
	var q queue
	q.add(trigger{uid: "u"}, updated).withTries().done = map[string]bool{"target": true}
	q.fail(q.next(routineLane), &problem{reasonFailed, "no"})
	q.add(trigger{uid: "u"}, updated)
	if j := q.next(routineLane); j == nil || j.done["target"] {
		t.Errorf("the next job is %+v", j)
	}
}

func TestASessionEndsOnceRevisionsHaveGoneBack(t *testing.T) {
	s, f := offline(Config{}), &objectwatch.Watch{}
	s.tracking.watches.bySpec[f.Spec] = f
	check(t, s.drain())
	f.Rewound = true
	if err := s.drain(); !errors.Is(err, errRewound) {
		t.Errorf("got %v", err)
	}
}

func TestAMutationCannotSlipInATTL(t *testing.T) {
	s := offline(Config{})
	a := &mutation{attempt: &attempt{rule: addRule(s, "", "p", "r"), job: new(job).withTries()}}
	labelled := func(key string) map[string]any {
		return map[string]any{"metadata": map[string]any{"uid": "u", "labels": map[string]any{key: "1s"}}}
	}
	if err := a.change(t.Context(), &policy.Change{Before: labelled("a"), After: labelled(ttl.Label)}, nil); err == nil || !strings.Contains(err.Error(), "spells out") {
		t.Errorf("got %v", err)
	}
}

func TestAMutationCannotReleaseAHeldTTL(t *testing.T) {
	expiring := func(annotations map[string]string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Labels: map[string]string{ttl.Label: "1s"}, Annotations: annotations}
	}
	for key, want := range map[string]bool{hold.Annotation: true, ttl.PropagationAnnotation: true, "note": false} {
		if got := changesTTL(expiring(map[string]string{key: "a"}), expiring(nil)); got != want {
			t.Errorf("removing %s: got %t", key, got)
		}
	}
}

func TestWhoseObjectARuleMayTake(t *testing.T) {
	s, ref := offline(Config{}), kube.Ref{Namespace: "shop", Name: "a"}
	tenant, cluster, once := addRule(s, "shop", "p", ""), addRule(s, "", "p", ""), addRule(s, "", "q", "once")
	labelled := func(id generated.RuleID) *unstructured.Unstructured {
		object, err := generated.Labelled(policy.Generated{Object: map[string]any{}}, id, nil)
		check(t, err)
		return object
	}
	stripped := &unstructured.Unstructured{}
	stripped.SetUID("stripped")
	for _, test := range []struct {
		name      string
		live      *unstructured.Unstructured
		overwrite bool
		want      string
	}{
		{"Kyverno's", labelled(tenant.id), false, "adopted"},
		{"that of a rule that is gone", labelled(generated.RuleIDOf("", "old", "r")), false, "adopted"},
		{"that of a rule without synchronize", labelled(once.id), false, "refused"},
		{"that of a policy of the same name", cluster.signer.Signed(ref, labelled(cluster.id), generated.Record{}), false, "refused"},
		{"one borrowed under a lost ledger", generated.Signer{}.Signed(ref, labelled(tenant.id), generated.Record{Borrowed: true}), false, "borrowed"},
		{"one that has lost its marks", stripped, false, "adopted"},
		{"one that has lost its marks, and may have been borrowed", stripped, true, "borrowed"},
	} {
		s.tracking.overwrite = test.overwrite
		g := &generation{attempt: &attempt{rules: s.rules, rule: tenant, job: &job{tries: &tries{unlabelled: []string{"stripped"}}}}, tracking: s.tracking}
		got := "adopted"
		if borrowed, err := g.claim(ref, test.live, nil); err != nil {
			got = "refused"
		} else if borrowed {
			got = "borrowed"
		}
		if got != test.want {
			t.Errorf("%s is %s, want %s", test.name, got, test.want)
		}
	}
}
