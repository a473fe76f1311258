apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-banned-image}
spec:
  background: false
  rules:
    - name: by-lookup
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      context: [{name: settings, configMap: {namespace: shop, name: settings}}]
      validate:
        failureAction: Enforce
        message: The image is banned
        deny: {conditions: {any: [{key: "{{ request.object.spec.containers[0].image }}", operator: Equals, value: "{{ settings.data.banned }}"}]}}
---
# The mutations append, so that a repeat shows.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append-first}
spec:
  background: false
  rules:
    - name: append
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {app: load}}}}]}
      mutate:
        patchesJson6902: '[{"op": "add", "path": "/spec/containers/0/args/-", "value": "first"}]'
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tally}
spec:
  rules:
    - name: mark
      match: {any: [{resources: {kinds: [ConfigMap], namespaces: [shop], names: [trigger]}}]}
      mutate:
        mutateExistingOnPolicyUpdate: true
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: tally}]
        patchStrategicMerge: {data: {marks: "{{ target.data.marks }}x"}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tenants}
spec:
  rules:
    - name: clone
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {tier: tenant}}}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: copy
        namespace: "{{ request.object.metadata.name }}"
        clone: {namespace: shop, name: settings}
    # Random content shows whether an object was written again.
    - name: token
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {tier: tenant}}}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: token
        namespace: "{{ request.object.metadata.name }}"
        data: {data: {token: "{{ random('[a-z]{12}') }}"}}
---
# Only admission knows who asked, so it has to forward each request to background.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: forwarded}
spec:
  rules:
    - name: creator
      match: {any: [{resources: {kinds: [ServiceAccount], namespaces: [accounts], names: ["user-*"], operations: [CREATE]}}]}
      generate:
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: "{{ request.object.metadata.name }}"
        namespace: accounts
        data: {data: {by: "{{ request.userInfo.username }}"}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: owned}
spec:
  validationActions: [Audit]
  matchConstraints:
    objectSelector: {matchLabels: {reported: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}]
  validations: [{expression: "'owner' in object.metadata.labels"}]
