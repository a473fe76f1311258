package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func TestConfirm(t *testing.T) {
	ours := verdicts{"a": allowed, "b": "denied by x"}
	for name, test := range map[string]struct {
		theirs verdicts
		want   string
	}{
		"the same":         {verdicts{"a": allowed, "b": "denied by x"}, ""},
		"a scan cut short": {verdicts{"b": "denied by x"}, ""},
		"none":             {verdicts{}, "no verdicts"},
		"another policy":   {verdicts{"a": allowed, "b": "denied by y"}, "differ for 1 of 2 Pods, so times cannot be compared:\nb\n  Plimsoll: denied by x\n  the peer: denied by y"},
		"another Pod":      {verdicts{"c": ""}, "differ for 1 of 1"},
	} {
		if err := ours.confirm(test.theirs); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestVerdictNamesWholePolicies(t *testing.T) {
	policies := []string{"seccomp-strict", "seccomp", "ports"}
	for reply, want := range map[string]string{
		`{"allowed": true}`: allowed,
		`{"status": {"message": "seccomp-strict:\n  check-seccomp: no host-ports"}}`: "denied by seccomp-strict",
		`{"status": {"message": "Policy seccomp failed: no; Policy ports failed."}}`: "denied by ports, seccomp",
		`{"status": {"message": "internal error"}}`:                                  "denied by ",
	} {
		got, err := decodeAnswer([]byte(`{"response": ` + reply + `}`))
		harness.Check(t, err)
		if got.verdict(policies) != want {
			t.Errorf("%s: got %q, want %q", reply, got.verdict(policies), want)
		}
	}
}

func TestReportsAreComparedByResults(t *testing.T) {
	read := func(results string) verdicts {
		found := verdicts{}
		harness.Check(t, found.addReport([]byte(`{"scope": {"namespace": "shop", "name": "web"}, "results": [`+results+`]}`)))
		return found
	}
	const first = `{"policy": "p", "rule": "a", "result": "pass"}`
	ours := read(first + `, {"policy": "p", "rule": "b", "result": "fail", "message": "no"}`)
	for results, same := range map[string]bool{
		`{"policy": "p", "rule": "b", "result": "fail", "message": "never"}, ` + first: true,
		`{"policy": "p", "rule": "b", "result": "error"}, ` + first:                    false,
		`{"policy": "p", "rule": "c", "result": "fail"}, ` + first:                     false,
		first: false,
	} {
		if err := ours.confirm(read(results)); (err == nil) != same {
			t.Errorf("%s: got %v", results, err)
		}
	}
}

// An edit whose old text is no longer in podJSON would leave a compliant Pod.
func TestEveryViolationChangesThePod(t *testing.T) {
	pods := variedPods("shop")
	for name, edit := range violations() {
		for i := 0; i < len(edit); i += 2 {
			if !strings.Contains(pods["compliant"], edit[i]) || !strings.Contains(pods[name], edit[i+1]) {
				t.Errorf("%s: %s was not replaced", name, edit[i])
			}
		}
		var pod struct{ Metadata struct{ Name string } }
		if err := json.Unmarshal([]byte(pods[name]), &pod); err != nil || pod.Metadata.Name != name {
			t.Errorf("%s: got the name %q and %v", name, pod.Metadata.Name, err)
		}
	}
}
