package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

func peerFolder(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, program := range peerPrograms() {
		harness.Check(t, os.WriteFile(filepath.Join(dir, program), nil, 0o700))
	}
	harness.Check(t, os.Mkdir(filepath.Join(dir, "crds"), 0o700))
	for _, name := range peerCRDs() {
		crd := fmt.Appendf(nil, "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: %s}\n", name)
		harness.Check(t, os.WriteFile(filepath.Join(dir, "crds", name+".yaml"), crd, 0o600))
	}
	return dir
}

func TestCheckPeers(t *testing.T) {
	const reports = "crds/policyreports.wgpolicyk8s.io.yaml"
	remove := func(names ...string) func() error {
		return func() (err error) {
			for _, name := range names {
				err = errors.Join(err, os.RemoveAll(name))
			}
			return err
		}
	}
	for name, test := range map[string]struct {
		spoil func() error
		want  []string
	}{
		"complete": {remove(), nil},
		"all that is missing": {remove(kyverno, cainjector, reports), []string{
			"the executable kyverno is missing", "the executable cainjector is missing", "crds/ lacks the CRD policyreports.wgpolicyk8s.io",
		}},
		"not executable":        {func() error { return os.Chmod(kyverno, 0o600) }, []string{"kyverno is not an executable file"}},
		"a folder in its place": {func() error { return errors.Join(os.Remove(kyverno), os.Mkdir(kyverno, 0o700)) }, []string{"kyverno is not an executable file"}},
		"no CRDs":               {remove("crds"), []string{"crds: no such file"}},
		"a broken CRD":          {func() error { return os.WriteFile(reports, []byte("kind: ["), 0o600) }, []string{reports}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := peerFolder(t)
			t.Chdir(dir)
			harness.Check(t, test.spoil())
			err := checkPeers(dir, peersFor(workloads()))
			if (err == nil) != (test.want == nil) {
				t.Fatalf("got %v, want %q", err, test.want)
			}
			for _, want := range test.want {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("%q lacks %q", err, want)
				}
			}
		})
	}
}

func TestOnlyThePeersOfTheChosenWorkloadsAreNeeded(t *testing.T) {
	dir := peerFolder(t)
	harness.Check(t, os.Remove(filepath.Join(dir, reportsController)))
	harness.Check(t, os.Remove(filepath.Join(dir, cainjector)))
	for only, want := range map[string]string{
		"pattern,cel,library,end-to-end": "",
		"sweep,secrets":                  "",
		"cel,scan":                       "the executable reports-controller is missing",
		"":                               "the executable cainjector is missing",
	} {
		err := checkPeers(dir, peersFor(options{only: only}.selected(workloads())))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("-only %q: got %v, want %q", only, err, want)
		}
	}
}

func TestTheAPIServerMustDenyByOneOfOurPolicies(t *testing.T) {
	ours := map[string][]string{"good": nil, "bad": {"a", "b"}}
	harness.Check(t, sameDenials(ours, map[string][]string{"bad": {"b"}}))
	for _, native := range []map[string][]string{{}, {"bad": {"c"}}, {"bad": {"a"}, "good": {"a"}}} {
		if sameDenials(ours, native) == nil {
			t.Errorf("%v was taken for the same as %v", native, ours)
		}
	}
}
