package policy

import "github.com/plimsoll-io/plimsoll/shared/sensitive"

// WithheldError replaces the text of an error about a sensitive object. Errors quote values in forms that cannot be redacted.
const WithheldError = "the rule gave an error, whose text is withheld because it may quote a Secret or a key"

// IsSensitive reports whether the request is about an object that can hold secrets.
func (r *Request) IsSensitive() bool { return sensitive.Is(r.Resource.GroupResource()) }

// ErrorText returns the message of an Error result, for readers who may not read the objects that it is about.
func (r Result) ErrorText(request *Request) string {
	sensitiveTarget := r.Detail != nil && r.Detail.Target != nil && sensitive.Is(r.Detail.Target.Resource.GroupResource())
	if sensitiveTarget || request.IsSensitive() {
		return WithheldError
	}
	return r.Message
}
