package command

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

// ownerNamed takes a kind as kubectl prints it, as in deployment.apps, and the plurals and short names of the usual
// built-in kinds. It cannot ask the cluster for them, because with --server there may be no kubeconfig.
func ownerNamed(kind, name string) *policyv1.Owner {
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	for whole, short := range map[string]string{
		"pod": "po", "deployment": "deploy", "replicaset": "rs", "statefulset": "sts", "daemonset": "ds", "job": "job", "cronjob": "cj",
		"replicationcontroller": "rc", "horizontalpodautoscaler": "hpa", "poddisruptionbudget": "pdb",
		"configmap": "cm", "secret": "secret", "persistentvolumeclaim": "pvc", "persistentvolume": "pv", "storageclass": "sc",
		"service": "svc", "ingress": "ing", "networkpolicy": "netpol",
		"namespace": "ns", "node": "no", "resourcequota": "quota", "limitrange": "limits", "customresourcedefinition": "crd",
		"serviceaccount": "sa", "role": "role", "rolebinding": "rolebinding", "clusterrole": "clusterrole", "clusterrolebinding": "clusterrolebinding",
	} {
		if plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: whole}); kind == short || kind == plural.Resource {
			kind = whole
		}
	}
	return &policyv1.Owner{Kind: kind, Name: name}
}
