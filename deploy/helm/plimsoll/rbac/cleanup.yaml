# Cleanup never watches, and may delete nothing until a ClusterRole with the label
# rbac.plimsoll.io/aggregate-to-cleanup lets it list and delete that resource.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-cleanup
  namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-cleanup
rules:
  - apiGroups: [kyverno.io]
    resources: [cleanuppolicies, clustercleanuppolicies]
    verbs: [get, list]
  - apiGroups: [kyverno.io]
    resources: [cleanuppolicies/status, clustercleanuppolicies/status]
    verbs: [patch]
  - apiGroups: [kyverno.io]
    resources: [globalcontextentries, policyexceptions]
    verbs: [list]
  - apiGroups: [policies.kyverno.io]
    resources: [deletingpolicies, namespaceddeletingpolicies]
    verbs: [get, list]
  - apiGroups: [policies.kyverno.io]
    resources: [deletingpolicies/status, namespaceddeletingpolicies/status]
    verbs: [patch]
  - apiGroups: [policies.kyverno.io]
    resources: [policyexceptions]
    verbs: [list]
  # For namespaceSelector and namespaceObject.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-cleanup-targets
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.plimsoll.io/aggregate-to-cleanup: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-cleanup
  namespace: plimsoll
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll-cleanup]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-cleanup
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-cleanup
subjects:
  - kind: ServiceAccount
    name: plimsoll-cleanup
    namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-cleanup-targets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-cleanup-targets
subjects:
  - kind: ServiceAccount
    name: plimsoll-cleanup
    namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-cleanup
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-cleanup
subjects:
  - kind: ServiceAccount
    name: plimsoll-cleanup
    namespace: plimsoll
---
# The chart moves these two to wherever the settings are.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-cleanup-settings
  namespace: plimsoll
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kyverno]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-cleanup-settings
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-cleanup-settings
subjects:
  - kind: ServiceAccount
    name: plimsoll-cleanup
    namespace: plimsoll
