package policy

import "k8s.io/apimachinery/pkg/runtime/schema"

// WithheldError replaces the text of an error about a sensitive object. Errors quote values in forms that cannot be redacted.
const WithheldError = "the rule gave an error, whose text is withheld because it may quote a Secret or a key"

// IsSensitive reports whether the objects of a resource can hold secrets: an EncryptedResource can hold its key inline.
// They are never cached, and no message about one goes into an Event, log, report or status unredacted.
func IsSensitive(resource schema.GroupResource) bool {
	return resource == schema.GroupResource{Resource: "secrets"} || resource.Resource == "encryptedresources"
}

// IsSensitive reports whether the request is about such an object.
func (r *Request) IsSensitive() bool { return IsSensitive(r.Resource.GroupResource()) }

// ErrorText returns the message of an Error result, for readers who may not read the objects that it is about.
func (r Result) ErrorText(request *Request) string {
	sensitiveTarget := r.Detail != nil && r.Detail.Target != nil && IsSensitive(r.Detail.Target.Resource.GroupResource())
	if sensitiveTarget || request.IsSensitive() {
		return WithheldError
	}
	return r.Message
}
