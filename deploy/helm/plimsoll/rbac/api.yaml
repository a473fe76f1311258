# Roles for callers of the gRPC API. Nothing is bound to them, but Kubernetes' roles edit and admin include the first two.
# Bind those in a namespace, or across the cluster for cluster-scoped objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-evaluate
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.io]
    resources: [evaluations]
    verbs: [create]
  # Any policy with a namespaceSelector reads the object's Namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-decisions
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.io]
    resources: [decisions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-status
rules:
  - apiGroups: [plimsoll.io]
    resources: [subscriptions]
    verbs: [list]
