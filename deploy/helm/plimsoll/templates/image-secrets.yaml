{{- /* The Secrets that the image verifier may read outside the release's namespace. */}}
{{- $verifier := get (include "plimsoll.services" . | fromYaml) "image-verifier" }}
{{- if and $verifier $verifier.secretNamespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-image-verifier-secrets
  labels: {app.kubernetes.io/name: plimsoll}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
    {{- with $verifier.secretNames }}
    resourceNames: {{ toJson . }}
    {{- end }}
{{- range $verifier.secretNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq . "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: plimsoll-image-verifier-secrets
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {app.kubernetes.io/name: plimsoll}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-image-verifier-secrets}
subjects: [{kind: ServiceAccount, name: plimsoll-image-verifier, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- end }}
