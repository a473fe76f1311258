package integration

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// checkMergeByCRDKeys requires that a merge gets its keys, and their defaults, from the cluster's CRD.
func checkMergeByCRDKeys(t *testing.T, r admissionRig) {
	t.Helper()
	r.Apply(t, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ferries.merge.example.com}
spec:
  group: merge.example.com
  scope: Namespaced
  names: {kind: Ferry, plural: ferries}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          berths:
            type: array
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [id, side]
            items: {type: object, required: [id], properties: {id: {type: integer}, side: {type: string, default: port}, use: {type: string}}}
`)
	r.MustKubectl(t, "", "wait", "--for=condition=Established", "crd/ferries.merge.example.com")
	r.enforce(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: berths}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Ferry]}}]}, mutate: {patchStrategicMerge: {berths: [{id: 2}, {id: 1, use: crew}]}}}]}}`)
	harness.Eventually(t, "a merged list", func() error {
		got, err := r.Kubectl(`{apiVersion: merge.example.com/v1, kind: Ferry, metadata: {name: f}, berths: [{id: 1, side: aft}, {id: 1}]}`,
			"create", "--namespace="+r.namespace, "--dry-run=server", "--output=jsonpath={.berths}", "--filename=-")
		if want := `[{"id":2,"side":"port"},{"id":1,"side":"aft"},{"id":1,"side":"port","use":"crew"}]`; err == nil && got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return err
	})
}
