# Admission never watches. What it may list here is also what the store will stream to it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-admission
  namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-admission
rules:
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies, policies, policyexceptions, globalcontextentries]
    verbs: [get, list]
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies/status, policies/status, globalcontextentries/status]
    verbs: [patch]
  - apiGroups: [policies.kyverno.io]
    resources:
      - validatingpolicies
      - namespacedvalidatingpolicies
      - mutatingpolicies
      - namespacedmutatingpolicies
      - generatingpolicies
      - namespacedgeneratingpolicies
      - policyexceptions
    verbs: [get, list]
  - apiGroups: [policies.kyverno.io]
    resources:
      - validatingpolicies/status
      - namespacedvalidatingpolicies/status
      - mutatingpolicies/status
      - namespacedmutatingpolicies/status
      - generatingpolicies/status
      - namespacedgeneratingpolicies/status
      - imagevalidatingpolicies/status
      - namespacedimagevalidatingpolicies/status
    verbs: [patch]
  - apiGroups: [plimsoll.io]
    resources: [authorizationpolicies]
    verbs: [get, list]
  - apiGroups: [plimsoll.io]
    resources: [authorizationpolicies/status]
    verbs: [patch]
  # Data that policies read.
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [get, list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [get, list]
  # To report policies that Plimsoll does not run, where Kyverno's CRDs are installed.
  - apiGroups: [kyverno.io]
    resources: [cleanuppolicies, clustercleanuppolicies]
    verbs: [list]
  - apiGroups: [policies.kyverno.io]
    resources:
      - deletingpolicies
      - imagevalidatingpolicies
      - namespaceddeletingpolicies
      - namespacedimagevalidatingpolicies
    verbs: [list]
  # The webhook configurations.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [plimsoll, plimsoll-guards]
    verbs: [get, list, update, delete]
  # For --webhook-owner.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [plimsoll-admission]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-admission
subjects:
  - kind: ServiceAccount
    name: plimsoll-admission
    namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-admission
  namespace: plimsoll
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-admission]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-admission
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-admission
subjects:
  - kind: ServiceAccount
    name: plimsoll-admission
    namespace: plimsoll
