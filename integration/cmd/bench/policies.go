package main

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

func (o options) library(folder string) string { return filepath.Join(o.corpus, "library", folder) }

// patternSet is the library's Pod Security ClusterPolicies, apart from the alternative rule on host ports.
func (b *bench) patternSet(t harness.T) []string {
	return b.policySet(t, "ClusterPolicy", []string{"pod-security/baseline", "pod-security/restricted"}, func(spec map[string]any) {
		setFailureAction(spec, "Enforce")
	})
}

func setFailureAction(spec map[string]any, action string) {
	spec["validationFailureAction"] = action
	delete(spec, "validationFailureActionOverrides")
	for _, rule := range jsonvalue.List(spec, "rules") {
		delete(jsonvalue.Object(rule, "validate"), "failureAction")
		delete(jsonvalue.Object(rule, "validate"), "failureActionOverrides")
	}
}

func (b *bench) celSet(t harness.T) []string {
	return b.policySet(t, "ValidatingPolicy", []string{"pod-security-vpol"}, func(spec map[string]any) {
		spec["validationActions"] = []string{"Deny"}
	})
}

// policySet returns the policies of one kind as JSON: the library's, made to enforce, or else the examples as they are.
func (b *bench) policySet(t harness.T, kind string, folders []string, enforce func(spec map[string]any)) (policies []string) {
	if b.corpus == "" {
		documents, err := documentsOf(kind, harness.Path(t, "deploy", "examples", "policies"))
		harness.Check(t, err)
		for _, document := range documents {
			policies = append(policies, string(document.JSON))
		}
		return policies
	}
	for _, folder := range folders {
		documents, err := documentsOf(kind, b.library(folder))
		harness.Check(t, err)
		for _, document := range documents {
			if document.Name == "disallow-host-ports-range" {
				continue
			}
			var policy map[string]any
			harness.Check(t, json.Unmarshal(document.JSON, &policy))
			spec, ok := policy["spec"].(map[string]any)
			if !ok {
				t.Fatalf("%s has no spec", document.File)
			}
			enforce(spec)
			data, err := json.Marshal(policy)
			harness.Check(t, err)
			policies = append(policies, string(data))
		}
	}
	return policies
}

// documentsOf reads the documents of one kind in a folder. It skips hidden folders, where the library keeps its tests.
func documentsOf(kind, dir string) (found []manifest.Document, err error) {
	files, err := manifest.Files(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		documents, err := manifest.Read(file)
		if err != nil {
			return nil, err
		}
		found = append(found, documents...)
	}
	return slices.DeleteFunc(found, func(d manifest.Document) bool { return d.Kind != kind }), nil
}

// lookupPolicy reads the crowd: a Namespace's labels, the user's roles and a ConfigMap. The Pod Security sets
// read no cluster data, so they alone would leave the store next to idle.
const lookupPolicy = `{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "bench-lookups"},
"spec": {"background": false, "rules": [{
	"name": "only-open-teams",
	"match": {"any": [{"resources": {"kinds": ["Pod"], "namespaceSelector": {"matchLabels": {"tier": "tenant"}}}, "clusterRoles": ["edit"]}]},
	"context": [{"name": "settings", "configMap": {"name": "config-0", "namespace": "team-0"}}],
	"validate": {"failureAction": "Enforce", "message": "The team is closed.",
		"deny": {"conditions": {"any": [{"key": "{{ settings.data.mode }}", "operator": "NotEquals", "value": "open"}]}}}
}]}}`

// probePolicy denies every Pod with a message that shows which version is in force.
func probePolicy(message string) string {
	return `{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "bench-probe"}, "spec": {"rules": [{"name": "probe",
		"match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": {"failureAction": "Enforce", "message": "` + message + `", "deny": {}}}]}}`
}
