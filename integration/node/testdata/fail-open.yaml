# When a call to admission fails, these are skipped without a word.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-host-pid}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Ignore, timeoutSeconds: 20}
  rules:
    - name: host-pid
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        failureAction: Enforce
        message: Host PID is not allowed
        pattern: {spec: {=(hostPID): false}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append-second}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Ignore, timeoutSeconds: 20}
  rules:
    - name: append
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {app: load}}}}]}
      mutate:
        patchesJson6902: '[{"op": "add", "path": "/spec/containers/0/args/-", "value": "second"}]'
