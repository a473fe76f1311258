package command_test

import "testing"

func TestLintRefusesASlipThatStillRuns(t *testing.T) {
	files{
		"policy.yaml": clusterPolicy("p", "generate: {apiVersion: v1, kind: Secret, name: a}"),
		"pod.yaml":    pod("name: web"),
		"plus.yaml":   clusterPolicy("p", "validate: {pattern: {+(a): b}}"),
	}.enter(t)
	run("lint policy.yaml").has(t, 1, "INVALID ClusterPolicy p", "spec.rules[0].generate.namespace: the kind is namespaced, so it needs a namespace")
	run("lint plus.yaml").has(t, 1, "the anchor +() is for mutation")
	run("apply plus.yaml --resource pod.yaml").has(t, 1, "failed at path /+(a)/")
}
