apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: by-lookup}
spec:
  background: false
  validationFailureAction: Enforce
  rules:
    - name: banned-image
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      context: [{name: settings, configMap: {namespace: shop, name: settings}}]
      validate:
        message: The image is banned
        deny: {conditions: {any: [{key: "{{ request.object.spec.containers[0].image }}", operator: Equals, value: "{{ settings.data.banned }}"}]}}
    - name: strict-namespace
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], namespaceSelector: {matchLabels: {tier: strict}}}}]}
      validate: {message: No Pods here, deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: copies}
spec:
  rules:
    - name: settings
      match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {tier: strict}}}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: copy
        namespace: "{{ request.object.metadata.name }}"
        clone: {namespace: shop, name: settings}
---
# Were the lookup ever taken as empty, this would delete the ConfigMap "spared".
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: ownerless}
spec:
  schedule: "*/5 * * * * * *"
  match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {sweep: candidate}}}}]}
  context: [{name: owner, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/settings, jmesPath: data.owner, default: nobody}}]
  conditions: {all: [{key: "{{ target.data.owner }}", operator: NotEquals, value: "{{ owner }}"}]}
---
# Only admission knows who asked, so it has to forward each request to the leader of background.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: forwarded}
spec:
  rules:
    - name: creator
      match: {any: [{resources: {kinds: [ServiceAccount], namespaces: [lasting], operations: [CREATE]}}]}
      generate:
        synchronize: true
        apiVersion: v1
        kind: ConfigMap
        name: "{{ request.object.metadata.name }}"
        namespace: lasting
        data: {data: {by: "{{ request.userInfo.username }}"}}
---
# These append, so that a repeat shows. Their settings differ, so that they may get different webhooks.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append-strict}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Fail}
  rules:
    - name: append
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {marked: "true"}}}}]}
      mutate:
        patchesJson6902: '[{"op": "add", "path": "/spec/containers/0/args/-", "value": "strict"}]'
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append-slow}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Fail, timeoutSeconds: 15}
  rules:
    - name: append
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {marked: "true"}}}}]}
      mutate:
        patchesJson6902: '[{"op": "add", "path": "/spec/containers/0/args/-", "value": "slow"}]'
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append-lenient}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Ignore}
  rules:
    - name: append
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE], selector: {matchLabels: {marked: "true"}}}}]}
      mutate:
        patchesJson6902: '[{"op": "add", "path": "/spec/containers/0/args/-", "value": "lenient"}]'
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tally}
spec:
  rules:
    - name: append
      match: {any: [{resources: {kinds: [ServiceAccount], namespaces: [lasting], names: ["user-*"], operations: [CREATE]}}]}
      mutate:
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: lasting, name: tally}]
        patchStrategicMerge: {data: {marks: "{{ target.data.marks }} {{ request.object.metadata.name }}"}}
