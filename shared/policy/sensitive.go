package policy

import (
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/sensitive"
)

// WithheldError replaces the text of an error about a sensitive object. Errors quote values in forms that cannot be redacted.
const WithheldError = "the rule gave an error, whose text is withheld because it may quote a Secret or a key"

// IsSensitive reports whether the request is about an object that can hold secrets.
func (r *Request) IsSensitive() bool {
	return sensitive.Is(r.Resource.GroupResource()) || r.Resource.Resource == "tokenreviews"
}

// IsSensitive reports whether the lookup's answer can hold secrets.
func (l Lookup) IsSensitive() bool {
	if l.Source != FromAPI {
		return l.Source == FromObjects && sensitive.Is(l.Query.Resource.GroupResource())
	}
	target, err := url.Parse(l.Target)
	return err != nil || slices.ContainsFunc(strings.Split(target.Path, "/"), func(segment string) bool {
		return sensitive.Is(schema.GroupResource{Resource: segment}) || segment == "token" || segment == "tokenreviews"
	})
}

// ErrorText returns the message of an Error result, for readers who may not read the objects that it is about.
func (r Result) ErrorText(request *Request) string {
	sensitiveTarget := r.Detail != nil && r.Detail.Target != nil && sensitive.Is(r.Detail.Target.Resource.GroupResource())
	if sensitiveTarget || request.IsSensitive() {
		return WithheldError
	}
	return r.Message
}
