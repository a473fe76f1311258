package engine_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// behindAGate gives a registry the gate that it has in a service.
func behindAGate(r *enginetest.Registry) *policy.Env {
	gate := waiting.NewGate(waiting.GateConfig{Calls: 128, QueueTimeout: time.Minute, Patience: time.Minute})
	return new(policy.Env{Images: r}.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (answer policy.Answer, err error) {
		err = gate.Do(ctx, "the registry", lookup.Target, func(ctx context.Context) error {
			answer, err = next(ctx, lookup)
			return err
		})
		return answer, err
	}))
}

func auditing(document string) string {
	if strings.Contains(document, "verifyImages:") {
		return strings.Replace(document, "imageReferences:", "failureAction: Audit, imageReferences:", 1)
	}
	return withSpec(document, "validationActions: [Audit]")
}

// slot tells of each change in who holds it.
type slot struct{ isFree chan bool }

func (slot) Bytes() int64 { return 1 }
func (slot) StepAside()   {}
func (s slot) Yield()     { s.isFree <- true }
func (s slot) Resume()    { s.isFree <- false }

func (s slot) latest() (isFree bool) {
	for len(s.isFree) > 0 {
		isFree = <-s.isFree
	}
	return isFree
}

func TestASlowImageFreesTheSlotWhicheverImageAnswersFirst(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		for _, images := range [][]string{{"a@(slow)"}, {"a@(alice)", "b@(slow)", "c@(alice)", "d@(alice)"}, {"a@(slow)", "b@(alice)"}, {"a@(alice)", "b@(slow)"}} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				held, visit, outcome := slot{make(chan bool, 100)}, new(waiting.Visit), make(chan string)
				visit.Begin(ctx, waiting.NewRoom(100), held)
				set, request := enginetest.Set(t, document), enginetest.Create(t, podOf(images...))
				go func() {
					defer visit.End()
					outcome <- enginetest.Outcomes(set.Validate(visit, request, behindAGate(&enginetest.Registry{Delay: time.Second})))
				}()
				time.Sleep(5 * time.Second)
				meanwhile := held.latest()
				if got := <-outcome; got != "error" || !meanwhile || held.latest() {
					t.Errorf("%v: got %s, and the slot was free meanwhile: %t", images, got, meanwhile)
				}
			})
		}
	})
}

func TestAnAuditOfImagesIsJudgedAfterTheAnswer(t *testing.T) {
	inBothKinds(t, "*", func(t *testing.T, document string) {
		r := &enginetest.Registry{}
		set, env, request := enginetest.Set(t, auditing(document)), behindAGate(r), enginetest.Create(t, podOf("a@(alice)", "b@(bob)", "c@(alice)"))
		object, pins := set.PinImages(t.Context(), request, env, nil)
		results, later := set.ValidatePromptly(t.Context(), request, env)
		if len(results) > 0 || len(later) != 1 || len(r.Queries) > 0 || jsonvalue.Get(object, "metadata", "annotations") != nil || strings.Contains(enginetest.Outcomes(pins), "error") {
			t.Fatalf("got %s, %s and %d postponed rules after %d questions", enginetest.Verdicts(pins), enginetest.Verdicts(results), len(later), len(r.Queries))
		}
		expectVerdict(t, engine.Verdict{Validations: later[0].Judge(t.Context(), request, env)}, "fail", "no signatures found")

		if results, later = enginetest.Set(t, document).ValidatePromptly(t.Context(), request, env); enginetest.Outcomes(results) != "fail" || len(later) > 0 {
			t.Errorf("enforced, it gave %s and %d postponed rules", enginetest.Verdicts(results), len(later))
		}
	})
}

func TestAnImageValidatingPolicyPinsUnderAudit(t *testing.T) {
	set := enginetest.Set(t, auditing(imagePolicy(aliceInCEL, allByAlice)))
	object, pins := set.PinImages(t.Context(), enginetest.Create(t, podOf("a:alice")), behindAGate(&enginetest.Registry{}), nil)
	expectVerdict(t, engine.Verdict{Object: object, Mutations: pins}, "pass", "a:alice@(alice)")
}

func TestRequiredIsMetByAPostponedPolicy(t *testing.T) {
	catchAll := strings.Replace(imagePolicy(`validations: [{expression: "true"}]`), "name: p", "name: all", 1)
	verifies, env := auditing(imagePolicy(aliceInCEL, allByAlice)), behindAGate(&enginetest.Registry{})
	for image, want := range map[string]string{"a@(alice)": "pass", "a@(bob)": "fail"} {
		set, request := enginetest.Set(t, catchAll, verifies), enginetest.Create(t, podOf(image))
		results, _ := set.ValidatePromptly(t.Context(), request, env)
		set.MeetRequired(t.Context(), request, env, results)
		expectVerdict(t, engine.Verdict{Validations: results}, want)

		if results, later := enginetest.Set(t, auditing(catchAll), verifies).ValidatePromptly(t.Context(), request, env); len(results) > 0 || len(later) != 2 {
			t.Errorf("two audits gave %s and %d postponed rules", enginetest.Verdicts(results), len(later))
		}
	}
}

func TestWhatAsksAboutImagesGetsTheWholeObject(t *testing.T) {
	for _, document := range []string{
		verifyRule(`imageReferences: ["*"], ` + byAlice), imagePolicy(aliceInCEL, allByAlice),
		strings.Replace(imagePolicy(`validations: [{expression: "image.GetMetadata('a').config.os == 'linux'"}]`), "ImageV", "V", 1),
	} {
		if enginetest.Set(t, document).Selection(enginetest.Create(t, podOf("a"))) != nil {
			t.Errorf("only a part is decoded for %s", document)
		}
	}
}

func TestAHungAttestorHidesNoOther(t *testing.T) {
	const hung, bob = `{keys: {kms: "hashivault://slow"}}`, `{keys: {kms: "hashivault://bob"}}`
	set := func(count, entries string) string {
		return verifyRule(`imageReferences: ["*"], verifyDigest: false, attestors: [{count: ` + count + `, entries: [` + entries + `]}]`)
	}
	inCEL := func(test string) string {
		return imagePolicy(`validationConfigurations: {verifyDigest: false}`,
			`attestors: [{name: hung, cosign: {key: {kms: "hashivault://slow"}}}, {name: alice, cosign: {key: {kms: "hashivault://alice"}}}]`,
			`validations: [{expression: "images.containers.all(i, verifyImageSignatures(i, [attestors.hung, attestors.alice]) `+test+`)"}]`)
	}
	for name, test := range map[string]struct {
		document, outcome string
		within            time.Duration
	}{
		"one of two":      {set("1", hung+","+alice), "pass", time.Second},
		"nested":          {set("1", bob+`, {attestor: {count: 1, entries: [`+hung+","+alice+`]}}, `+hung), "pass", 5 * time.Second},
		"a later failure": {set("2", hung+","+bob), "fail", time.Second},
		"it would decide": {set("1", hung+","+bob), "error", 9 * time.Second},
		"two that hang":   {set("1", hung+","+hung), "error", 9 * time.Second},
		"in CEL":          {inCEL("> 0"), "pass", 9 * time.Second},
		"both in CEL":     {inCEL("== 2"), "error", 9 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				began := time.Now()
				results := enginetest.Set(t, test.document).Validate(ctx, enginetest.Create(t, podOf("a:alice", "b@(alice)")), &policy.Env{Images: &enginetest.Registry{}})
				if enginetest.Outcomes(results) != test.outcome || time.Since(began) > test.within {
					t.Errorf("got %s after %s", enginetest.Verdicts(results), time.Since(began))
				}
			})
		})
	}
}
