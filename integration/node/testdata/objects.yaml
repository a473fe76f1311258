apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: tenant, labels: {tier: tenant}}
---
apiVersion: v1
kind: Namespace
metadata: {name: leaving, labels: {tier: tenant}}
---
apiVersion: v1
kind: Namespace
metadata: {name: accounts}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {banned: "app:banned"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: trigger, namespace: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tally, namespace: shop}
data: {marks: "-"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: not-due, namespace: shop, labels: {cleanup.kyverno.io/ttl: 2d}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "node.test/pause:test"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: injected
  annotations: {cert-manager.io/inject-apiserver-ca: "true"}
webhooks:
  - name: unused.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: shop, name: unused}}
