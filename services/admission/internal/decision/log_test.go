package decision

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

const budget = 256 << 10

type rig struct {
	*Log
	t       *testing.T
	current *snapshot.Snapshot
}

func newRig(t *testing.T) *rig {
	r := &rig{Log: NewLog(budget), t: t}
	r.edit("first")
	return r
}

func (r *rig) edit(message string) {
	entries := catalogtest.Entries(r.t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce,
		rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {message: `+message+`, pattern: {spec: {hostname: good}}}}]}}`)
	r.current = snapshot.New(snapshot.Input{State: catalog.State{Entries: entries, Settings: &settings.Settings{}, APIs: discoverytest.Index(), Compiler: engine.Builtin()}}, nil)
}

// judge takes the Pod's metadata as JSON, without its braces.
func (r *rig) judge(namespace, metadata, hostname string) *Record {
	body := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE","namespace":%q,
		"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"object":{"metadata":{%s},"spec":{"hostname":%q}}}}`, namespace, metadata, hostname)
	request, err := policy.DecodeReview(body)
	if err != nil {
		r.t.Fatal(err)
	}
	r.current.Prepare(r.t.Context(), request)
	results := r.current.All().Validate(r.t.Context(), request, &r.current.Env)
	verdict := engine.Decide(request, results)
	record := r.Add(&Review{Phase: policy.Validate, Body: body, Request: request, Snapshot: r.current, Trail: &Trail{}, Results: results, Allowed: verdict.Allowed, Message: verdict.Message})
	if r.bytes() > budget {
		r.t.Fatalf("the log holds %d bytes", r.bytes())
	}
	return record
}

func (r *rig) holds(record *Record) bool {
	_, err := r.Get(record.ID)
	return err == nil
}

func named(i int) string { return fmt.Sprintf(`"name":"web-%d"`, i) }

func TestAnIDThatIsNotHeldSaysWhy(t *testing.T) {
	r := newRig(t)
	first := r.judge("shop", named(0), "bad")
	for i := range 1000 {
		r.judge("shop", named(i), "bad")
	}
	for id, want := range map[string]error{
		first.ID: ErrEvicted, r.Replica() + "-1002": ErrUnknown, NewLog(budget).Replica() + "-1": ErrOtherReplica,
		"": ErrMalformed, "web-1": ErrMalformed, r.Replica() + "-0": ErrMalformed, r.Replica() + "-1001": nil,
	} {
		if _, err := r.Get(id); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", id, err, want)
		}
	}
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		denied, sample := r.judge("bank", named(0), "bad"), r.judge("bank", named(0), "good")
		for i := range 2000 {
			time.Sleep(time.Second)
			r.judge("shop", named(i), "good")
		}
		for i := range 2000 {
			r.judge("shop", named(i), "bad")
		}
		if !r.holds(denied) || !r.holds(sample) || r.notable.bytes < 2*r.samples.bytes {
			t.Errorf("the denial is held: %t; the sample: %t; denials have %d bytes, and samples %d", r.holds(denied), r.holds(sample), r.notable.bytes, r.samples.bytes)
		}
		// Among equals the oldest goes, and the newest is always there to be asked about.
		for i := range 2000 {
			if next := r.judge(fmt.Sprint("tenant-", i), named(0), "bad"); !r.holds(next) {
				t.Fatalf("denial %d was dropped at once", i)
			}
		}
		if r.holds(denied) {
			t.Error("the oldest denial never goes")
		}
	})
}

func TestEachOwnerHasOneSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		of := func(deployment, hash string) *Record {
			return r.judge("shop", fmt.Sprintf(`"generateName":"x","labels":{"pod-template-hash":%[2]q},
				"ownerReferences":[{"kind":"ReplicaSet","name":"%[1]s-%[2]s","controller":true}]`, deployment, hash), "good")
		}
		first := of("web", "a1")
		if first.Owner != (Owner{"Deployment", "web"}) || of("web", "b2") != nil || of("web-api", "a1") == nil {
			t.Errorf("got %+v, and then %d samples", first.Owner, len(r.samples.records))
		}
		time.Sleep(sampleAge)
		if of("web", "b2") == nil || r.holds(first) || len(r.samples.records) != 2 {
			t.Errorf("a later request leaves %d samples", len(r.samples.records))
		}
	})
}

func TestALargeRequestIsRecordedInOutline(t *testing.T) {
	r := newRig(t)
	small := r.judge("shop", named(0), "bad")
	var noise strings.Builder
	for noise.Len() < budget {
		noise.WriteString(rand.Text())
	}
	opened, err := r.judge("shop", named(1), noise.String()).Open(r.current)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := opened.Judge(t.Context(), Replay{}); !errors.Is(err, ErrNoInput) || snapshot.NameOf(opened.Request) != "web-1" || len(opened.Findings) != 1 || !r.holds(small) {
		t.Errorf("got %v and %+v", err, opened.Details)
	}
}

func TestTheBudgetCountsWhatIsReallyHeld(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r := newRig(t)
	for i := range 1000 {
		if i%10 == 0 {
			r.edit(fmt.Sprint("version-", i))
		}
		r.judge(fmt.Sprint("tenant-", i%50), named(i)+`,"annotations":{"a":"`+strings.Repeat("a", 8<<10)+`"}`, []string{"good", "bad"}[i%2])
	}
	full := heap()
	r.Log = nil
	if held := full - heap(); held > budget*5/4 || held < budget/2 {
		t.Errorf("a budget of %d bytes holds %d", budget, held)
	}
	runtime.KeepAlive(r)
}

func TestLongMessagesPushOutNoOtherRecords(t *testing.T) {
	r := newRig(t)
	small := r.judge("bank", named(0), "bad")
	review := &Review{Request: &policy.Request{Namespace: "shop"}, Snapshot: r.current, Trail: &Trail{}, Warnings: make([]string, maxFindings)}
	for i := range review.Warnings {
		for len(review.Warnings[i]) < maxMessageBytes {
			review.Warnings[i] += rand.Text()
		}
	}
	if large := r.Add(review); !r.holds(large) || !r.holds(small) {
		t.Errorf("the large record is held: %t; the one before it: %t", r.holds(large), r.holds(small))
	}
}

// sizedObjects are as large as their names are long.
type sizedObjects struct{}

func (sizedObjects) Read(_ context.Context, query policy.Query) (map[string]any, error) {
	return map[string]any{"items": []any{query.Name}}, nil
}

func TestAReviewDoesNotHoldAnswersThatCannotBeRecorded(t *testing.T) {
	for size, want := range map[int]int{10: 50, maxAnswerBytes + 1: unmeasuredSteps} {
		env, trail, held := Watch(policy.Env{Objects: sizedObjects{}}), &Trail{}, 0
		for range 50 {
			if got, err := env.Objects.Read(context.WithValue(t.Context(), TrailKey{}, trail), policy.Query{Name: strings.Repeat("a", size)}); got == nil || err != nil {
				t.Fatalf("the policy got %v and %v", got, err)
			}
		}
		for _, s := range trail.steps {
			if s.answer.Value != nil {
				held++
			}
		}
		if held != want || len(trail.steps) != 50 {
			t.Errorf("of %d answers of %d bytes, %d are held", len(trail.steps), size, held)
		}
	}
}
