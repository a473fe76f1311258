package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// admissionForeignCRDs write defaults into specs, prune most of the status, and serve few versions.
const admissionForeignCRDs = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterpolicies.kyverno.io}
spec:
  group: kyverno.io
  scope: Cluster
  names: {kind: ClusterPolicy, plural: clusterpolicies}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                admission: {type: boolean, default: true}
                background: {type: boolean, default: true}
                emitWarning: {type: boolean, default: false}
                rules:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      skipBackgroundRequests: {type: boolean, default: true}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: validatingpolicies.policies.kyverno.io}
spec:
  group: policies.kyverno.io
  scope: Cluster
  names: {kind: ValidatingPolicy, plural: validatingpolicies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                conditionStatus: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

func TestAdmissionWorksUnderAnotherOwnersCRDs(t *testing.T) {
	cluster := env.NewCluster(t, harness.ClusterOptions{Bare: true})
	cluster.InstallRoles(t)

	// With no CRD at all there are no policies, and that is known.
	r := startAdmissionRig(t, cluster)
	r.expectPod(t, "", "hostPID")

	r.MustKubectl(t, admissionForeignCRDs, "create", "--filename=-")
	r.MustKubectl(t, "", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	r.enforce(t, admissionNoHostPID("no-host-pid", "Enforce")+"---\n"+admissionNoHostIPC)
	idle := time.Now()
	r.expectKubectl(t, "Host PID is not allowed", admissionJSON(t, admissionPod("bad", "hostPID")), "create", "--dry-run=server", "--filename=-")
	r.expectKubectl(t, "Host IPC is not allowed", admissionJSON(t, admissionPod("bad", "hostIPC")), "create", "--dry-run=server", "--filename=-")
	r.awaitField(t, "clusterpolicy/no-host-pid", "{.metadata.generation} {.spec.admission} {.status.rulecount}", "1 true ")
	admissionExpectNoWrites(t, cluster, idle)

	admissionExpectImagePoliciesRun(t, r)
}

// admissionExpectImagePoliciesRun goes on from a cluster without their CRD.
func admissionExpectImagePoliciesRun(t *testing.T, r admissionRig) {
	t.Helper()
	asImagePolicy := strings.NewReplacer("ValidatingPolicy", "ImageValidatingPolicy", "validatingpolicies", "imagevalidatingpolicies", "no-host-ipc", "signed")
	_, crd, _ := strings.Cut(admissionForeignCRDs, "---\n")
	policy := asImagePolicy.Replace(admissionNoHostIPC)
	r.MustKubectl(t, asImagePolicy.Replace(crd), "create", "--filename=-")
	r.MustKubectl(t, "", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
	r.MustKubectl(t, "", "delete", "validatingpolicy/no-host-ipc")
	// It selects no image, so that it needs no registry.
	r.MustKubectl(t, strings.Replace(policy, "\nspec:\n", "\nspec:\n  matchImageReferences: [{glob: none}]\n", 1), "create", "--filename=-")
	r.awaitPod(t, "Policy signed failed: Host IPC is not allowed", "hostIPC")
}
