# Plimsoll as policy tests expect to find Kyverno. This is for the test node alone.
policies:
  exceptionNamespaces: ["*"]
  settingsNamespace: kyverno

# The node has no route to anything outside it.
admission:
  replicas: 1
  flags: &lookups
    lookup-allow-http: "*.svc,*.svc.cluster.local"
background:
  flags: *lookups
cleanup:
  flags: *lookups
