package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// The peers, by the names of their executables.
const (
	kyverno              = "kyverno"
	reportsController    = "reports-controller"
	backgroundController = "background-controller"
	cleanupController    = "cleanup-controller"
	cainjector           = "cainjector"
)

func peerPrograms() []string {
	return []string{kyverno, reportsController, backgroundController, cleanupController, cainjector}
}

// peersFor returns the executables that some workloads run.
func peersFor(chosen []workload) []string {
	needs := map[string][]string{
		"pattern": {kyverno}, "cel": {kyverno}, "library": {kyverno},
		"scan":  {kyverno, reportsController, backgroundController},
		"sweep": {cleanupController}, "cert-injector": {cainjector},
	}
	return slices.DeleteFunc(peerPrograms(), func(program string) bool {
		return !slices.ContainsFunc(chosen, func(w workload) bool { return slices.Contains(needs[w.name], program) })
	})
}

// peerCRDs are those whose objects the workloads write or read. The peers ask for the rest themselves.
func peerCRDs() []string {
	return []string{
		"clusterpolicies.kyverno.io", "clustercleanuppolicies.kyverno.io",
		"validatingpolicies.policies.kyverno.io", "deletingpolicies.policies.kyverno.io",
		"policyreports.wgpolicyk8s.io", "ephemeralreports.reports.kyverno.io",
	}
}

// checkPeers names all that a folder of peers lacks for the programs to run.
func checkPeers(dir string, programs []string) error {
	if _, err := os.ReadDir(dir); err != nil {
		return err
	}
	var problems []error
	for _, program := range programs {
		switch info, err := os.Stat(filepath.Join(dir, program)); {
		case err != nil:
			problems = append(problems, fmt.Errorf("the executable %s is missing", program))
		case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
			problems = append(problems, fmt.Errorf("%s is not an executable file", program))
		}
	}
	if slices.ContainsFunc(programs, func(program string) bool { return program != cainjector }) {
		problems = append(problems, checkPeerCRDs(dir))
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("%s is incomplete:\n%w", dir, err)
	}
	return nil
}

func checkPeerCRDs(dir string) error {
	crds, err := readPeerCRDs(dir)
	if err != nil {
		return err
	}
	var problems []error
	for _, name := range peerCRDs() {
		if !slices.ContainsFunc(crds, func(crd manifest.Document) bool { return crd.Name == name }) {
			problems = append(problems, fmt.Errorf("crds/ lacks the CRD %s", name))
		}
	}
	return errors.Join(problems...)
}

func readPeerCRDs(dir string) ([]manifest.Document, error) {
	return documentsOf("CustomResourceDefinition", filepath.Join(dir, "crds"))
}
