package admitted

import (
	"testing"

	"sigs.k8s.io/yaml"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
)

func decode(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAMutationIsRecognisedAsTheAPIServerStoresIt(t *testing.T) {
	for _, test := range []struct {
		before, after, stored string
		kept                  bool
	}{
		{"{}", "{cpu: '0.5'}", "{cpu: 500m}", true},
		{"{}", "{cpu: 1}", "{cpu: '1'}", true},
		{"{}", "{hostPID: false}", "{}", true},
		{"{}", "{hostPID: false}", "{hostPID: true}", false},
		{"{c: [{name: a}]}", "{c: [{name: a, x: z}]}", "{c: [{name: sidecar}, {name: a, x: z}]}", true},
		{"{c: [{name: a}]}", "{c: [{name: a, x: z}]}", "{c: [{name: sidecar, x: z}, {name: a}]}", false},
		{"{a: b}", "{}", "{}", true},
		{"{a: b}", "{}", "{a: b}", false},
		{"{a: b}", "{a: c}", "{a: d}", false},
	} {
		result := &backgroundv1.Result{Change: lenient.diff(decode(t, test.before), decode(t, test.after))}
		if kept := (&Stored{Object: decode(t, test.stored)}).Keeps(result) > 0; kept != test.kept {
			t.Errorf("%+v: got %t", test, kept)
		}
	}
}

func TestAnUpdateIsJudgedByAllThatItChanges(t *testing.T) {
	review := &backgroundv1.Review{
		Stage: backgroundv1.Stage_STAGE_VALIDATION, ResourceVersion: "10",
		Evidence: exact.diff(decode(t, "{args: [a, b], gone: x}"), decode(t, "{args: [b, a], flag: false}")),
	}
	for stored, want := range map[string]Verdict{
		"{metadata: {resourceVersion: '11'}, args: [b, a], flag: false, status: {a: b}}": TookEffect,
		"{metadata: {resourceVersion: '10'}, args: [a, b], gone: x}":                     Undecided,
		"{metadata: {resourceVersion: '9'}}":                                             Undecided,
		"{metadata: {resourceVersion: '11'}, args: [a, b], flag: false}":                 NoEffect,
		"{metadata: {resourceVersion: '11'}, args: [b, a]}":                              NoEffect,
		"{metadata: {resourceVersion: '11'}, args: [b, a], flag: false, gone: x}":        NoEffect,
	} {
		if got := (&Stored{Object: decode(t, stored)}).Judge(review); got != want {
			t.Errorf("%s: got %d, want %d", stored, got, want)
		}
	}
}
