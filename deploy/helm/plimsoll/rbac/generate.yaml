# What rules may generate and mutate by default. For another kind, such as Secrets, aggregate one ClusterRole to the
# background service with these verbs, get and list, and one to the store with list and watch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-background-generate
rules:
  - apiGroups: [""]
    resources: [configmaps, limitranges, resourcequotas]
    verbs: [create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [create, update, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, update, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [create, update, patch, delete]
  # To tell a policy that was deleted from one that went with its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusterpolicies.kyverno.io
      - policies.kyverno.io
      - generatingpolicies.policies.kyverno.io
      - namespacedgeneratingpolicies.policies.kyverno.io
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-background-generate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll-background-generate
subjects:
  - kind: ServiceAccount
    name: plimsoll-background
    namespace: plimsoll
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-background-ledger
  namespace: plimsoll
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [plimsoll-background-ledger]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      - plimsoll-pending-requests-0
      - plimsoll-pending-requests-1
      - plimsoll-pending-requests-2
      - plimsoll-pending-requests-3
      - plimsoll-trigger-requests-0
      - plimsoll-trigger-requests-1
      - plimsoll-trigger-requests-2
      - plimsoll-trigger-requests-3
      - plimsoll-trigger-requests-4
      - plimsoll-trigger-requests-5
      - plimsoll-trigger-requests-6
      - plimsoll-trigger-requests-7
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-background-ledger
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-background-ledger
subjects:
  - kind: ServiceAccount
    name: plimsoll-background
    namespace: plimsoll
---
# Admission stores here the requests that the background service cannot take, or has not finished with.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-admission-pending-requests
  namespace: plimsoll
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      - plimsoll-pending-requests-0
      - plimsoll-pending-requests-1
      - plimsoll-pending-requests-2
      - plimsoll-pending-requests-3
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-admission-pending-requests
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-admission-pending-requests
subjects:
  - kind: ServiceAccount
    name: plimsoll-admission
    namespace: plimsoll
---
# The services fill these Secrets, and may not create them: whoever may create a Secret and read it can get the
# token of any ServiceAccount in the namespace.
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-pending-requests-0
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-pending-requests-1
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-pending-requests-2
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-pending-requests-3
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-0
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-1
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-2
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-3
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-4
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-5
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-6
  namespace: plimsoll
---
apiVersion: v1
kind: Secret
metadata:
  name: plimsoll-trigger-requests-7
  namespace: plimsoll
