package harness

import (
	"fmt"
	"strings"
)

// SignedImagesPolicy is a ClusterPolicy that enforces a signature by a key, in no transparency log, on a registry's images.
// Each of fields is a further member of its verifyImages entry, as JSON.
func SignedImagesPolicy(name, registry, keyPEM string, fields ...string) string {
	return fmt.Sprintf(`{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": %q}, "spec": {"webhookTimeoutSeconds": 30, "rules": [{
	"name": "signed", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
	"verifyImages": [{"imageReferences": ["%s/*"], %s,
		"attestors": [{"entries": [{"keys": {"publicKeys": %q, "rekor": {"ignoreTlog": true}, "ctlog": {"ignoreSCT": true}}}]}]}]}]}}
`, name, registry, strings.Join(append(fields, `"failureAction": "Enforce"`), ", "), keyPEM)
}
