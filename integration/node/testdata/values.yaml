# Every service, with replicas and roles as they come. Cleanup may delete nothing by default.
decryption: {enabled: true}
cleanup:
  deletes: [{apiGroups: [""], resources: [configmaps]}]
