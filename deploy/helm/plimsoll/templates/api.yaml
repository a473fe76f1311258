{{- if .Values.admission.enabled }}
# Each replica holds its own decisions, and asks the others for theirs.
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-admission-replicas
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: plimsoll
spec:
  clusterIP: None
  # Name servers cache, so a replica must be in the name before it makes its first decision.
  publishNotReadyAddresses: true
  selector:
    {{- include "plimsoll.selector" "admission" | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.admission.replicaPort }}, targetPort: grpc}
---
# Admission's leader keeps its CA here, for the CLI.
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-api
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: plimsoll
---
# This tells the CLI where Plimsoll is. It is cluster-scoped so that no tenant can claim to be Plimsoll.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-connect
  labels:
    app.kubernetes.io/name: plimsoll
  annotations:
    plimsoll.io/namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [plimsoll-connect]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-connect
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: plimsoll
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [plimsoll-api]
    verbs: [get]
  # A review needs a POST, which this does not allow.
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["https:plimsoll-admission:webhook"]
    verbs: [get]
{{- range $kind := ternary (list "ClusterRole" "Role") list (not (empty .Values.admission.connectGroups)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: plimsoll-connect
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    app.kubernetes.io/name: plimsoll
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: plimsoll-connect}
subjects:
  {{- range $.Values.admission.connectGroups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ toJson . }}}
  {{- end }}
{{- end }}
{{- end }}
