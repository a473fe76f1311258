package policy

import "strings"

// Call is a place in a policy that calls a service or a registry, and so needs an entry on an allowlist.
type Call struct {
	Registry bool
	// Origin is the scheme, host and port. It is empty if they are worked out when the policy runs.
	Origin string
}

// ServiceCall describes a call from the constant start of its URL. whole says that nothing follows.
func ServiceCall(start string, whole bool) Call {
	scheme, rest, found := strings.Cut(start, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	if !found || end == len(rest) && !whole {
		return Call{}
	}
	return Call{Origin: scheme + "://" + rest[:end]}
}

// RegistryCall describes a read of an image from the constant start of its reference.
func RegistryCall(start string) Call {
	host, _, found := strings.Cut(start, "/")
	if !found || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return Call{Registry: true}
	}
	return Call{Registry: true, Origin: "https://" + host}
}
