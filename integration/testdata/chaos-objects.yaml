apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {banned: "app:banned", owner: present, serial: "0"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, namespace: shop, labels: {cleanup.kyverno.io/ttl: 2d}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: spared, namespace: shop, labels: {sweep: candidate}}
data: {owner: present}
---
apiVersion: v1
kind: Namespace
metadata: {name: lasting, labels: {tier: strict}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: deletes-configmaps}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: deletes-configmaps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deletes-configmaps}
subjects: [{kind: ServiceAccount, name: plimsoll-cleanup, namespace: plimsoll}]
---
apiVersion: v1
kind: Pod
metadata: {name: lasting, namespace: shop}
spec: {containers: [{name: app, image: "app:1"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tally, namespace: lasting}
data: {marks: "-"}
