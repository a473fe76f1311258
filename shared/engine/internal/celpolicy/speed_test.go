package celpolicy_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// hardening returns 16 policies of the usual shape: gather the containers, then check each.
func hardening(t tester) (documents [][]byte) {
	checks := []string{
		`!c.?securityContext.?privileged.orValue(false)`,
		`c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0)`,
		`c.?securityContext.?capabilities.?add.orValue([]).all(name, name in ['CHOWN', 'KILL', 'NET_BIND_SERVICE'])`,
		`!has(c.workingDir) && c.image.matches('^[a-z./]+(:[0-9.]+)?$')`,
	}
	for i := range 16 {
		documents = append(documents, document(t, "ValidatingPolicy", fmt.Sprint("p", i),
			checking("variables.all.all(c, "+checks[i%len(checks)]+")")+`variables:
- name: all
  expression: object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])`))
	}
	return documents
}

func compileAll(t tester, documents [][]byte) *engine.Set {
	policies := make([]*engine.Policy, len(documents))
	for i, d := range documents {
		var err error
		if policies[i], err = engine.Builtin().Compile(d); err != nil {
			t.Fatalf("%v", err)
		}
	}
	return engine.NewSet(policies)
}

func BenchmarkCompileSixteenPolicies(b *testing.B) {
	documents := hardening(b)
	b.ReportAllocs()
	for b.Loop() {
		compileAll(b, documents)
	}
}

func BenchmarkValidateSixteenPolicies(b *testing.B) {
	set, request, env := compileAll(b, hardening(b)), creating(b, pod), &policy.Env{}
	b.ReportAllocs()
	for b.Loop() {
		set.Validate(b.Context(), request, env)
	}
}

func TestAllocationCeiling(t *testing.T) {
	const ceiling = 100
	set, request, env := compileAll(t, hardening(t)), creating(t, pod), &policy.Env{}
	for _, result := range set.Validate(t.Context(), request, env) {
		expect(t, []policy.Result{result}, "pass: success")
	}
	if got := testing.AllocsPerRun(100, func() { set.Validate(t.Context(), request, env) }); got > ceiling {
		t.Errorf("%v allocations for one review, want at most %d", got, ceiling)
	}
}

func BenchmarkScanThreeThousandObjects(b *testing.B) {
	items := make([]any, 3000)
	for i := range items {
		items[i] = object(b, fmt.Sprintf("spec: {rules: [{host: h%d.example}]}", i))
	}
	set := engine.NewSet([]*engine.Policy{compile(b, "ValidatingPolicy", "p", checking(
		`resource.List('networking.k8s.io/v1', 'ingresses', '').items.all(i, i.spec.rules.all(r, r.host != object.metadata.labels.app))`))})
	request, env := creating(b, pod), &policy.Env{Objects: fixedList{"items": items}}
	b.ReportAllocs()
	for b.Loop() {
		set.Validate(b.Context(), request, env)
	}
}
