// Package hold is the annotation that keeps the services from acting on a policy, a TTL or an EncryptedResource.
//
// Admission adds it to a write that fails the check on its author, in case nothing refuses that write, as in shadow
// mode and on break-glass. Removing it has to pass the same check. Anyone may add it, since it only takes power away.
package hold

import "fmt"

// Annotation holds the reason. An object is held whatever the value is.
const Annotation = "plimsoll.io/held"

// Reason is that of the conditions and Events about a held object.
const Reason = "Held"

// maxReasonRunes keeps a reason within a condition's message.
const maxReasonRunes = 500

// Value returns the annotation's value for a check that has failed.
func Value(err error) string { return fmt.Sprintf("%.*s", maxReasonRunes, err) }

// Check returns nil unless an object with these annotations is held.
func Check(annotations map[string]string) error {
	reason, held := annotations[Annotation]
	if !held {
		return nil
	}
	return fmt.Errorf("held until someone with the rights that it needs removes the annotation %s: %.*s", Annotation, maxReasonRunes, reason)
}
