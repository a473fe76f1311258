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

// peerCRDs are those whose objects the workloads write or read. The peers ask for the rest themselves.
func peerCRDs() []string {
	return []string{
		"clusterpolicies.kyverno.io", "clustercleanuppolicies.kyverno.io",
		"validatingpolicies.policies.kyverno.io", "deletingpolicies.policies.kyverno.io",
		"policyreports.wgpolicyk8s.io", "ephemeralreports.reports.kyverno.io",
	}
}

// checkPeers names all that a folder of peers lacks.
func checkPeers(dir string) error {
	if _, err := os.ReadDir(dir); err != nil {
		return err
	}
	var problems []error
	for _, program := range peerPrograms() {
		switch info, err := os.Stat(filepath.Join(dir, program)); {
		case err != nil:
			problems = append(problems, fmt.Errorf("the executable %s is missing", program))
		case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
			problems = append(problems, fmt.Errorf("%s is not an executable file", program))
		}
	}
	crds, err := readPeerCRDs(dir)
	problems = append(problems, err)
	for _, name := range peerCRDs() {
		if err == nil && !slices.ContainsFunc(crds, func(crd manifest.Document) bool { return crd.Name == name }) {
			problems = append(problems, fmt.Errorf("crds/ lacks the CRD %s", name))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("%s is incomplete:\n%w", dir, err)
	}
	return nil
}

func readPeerCRDs(dir string) ([]manifest.Document, error) {
	return documentsOf("CustomResourceDefinition", filepath.Join(dir, "crds"))
}
