# The image verifier reads the keys and registry credentials that policies and Pods name, and nothing else.
# Secrets in other namespaces need the chart's imageVerifier.secretNamespaces.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-image-verifier
  namespace: plimsoll
---
# RBAC cannot leave Plimsoll's own certificates out, so the service refuses them. imageVerifier.secretNames narrows this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-image-verifier
  namespace: plimsoll
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-image-verifier
  namespace: plimsoll
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-image-verifier
subjects:
  - kind: ServiceAccount
    name: plimsoll-image-verifier
    namespace: plimsoll
