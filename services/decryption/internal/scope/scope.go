// Package scope decides what a parent may reach, and whose rights its requests carry.
package scope

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// Everywhere stands for all namespaces, among the trusted ones.
const Everywhere = "*"

const onlyTrusted = "only a parent in one of --trusted-namespaces may"

// Scope is the reach of one parent.
type Scope struct {
	// Namespace is the parent's.
	Namespace string
	// User is who is impersonated, if anyone.
	User    string
	trusted bool
}

// Trusts reports whether a namespace is among the trusted ones.
func Trusts(trusted []string, namespace string) bool {
	return slices.Contains(trusted, namespace) || slices.Contains(trusted, Everywhere)
}

// Of refuses a parent that is held, or may not impersonate. The Scope that comes with a refusal is that of an ordinary parent.
func Of(parent *razee.Resource, trusted []string) (Scope, *problem.Error) {
	confined := Scope{Namespace: parent.Metadata.Namespace}
	user := parent.Spec.ClusterAuth.User()
	switch err := hold.Check(parent.Metadata.Annotations); {
	case err != nil:
		return confined, problem.New(problem.Held, "It is %v", err)
	case user != strings.TrimSpace(user) || strings.ContainsFunc(user, unicode.IsControl):
		// HTTP would trim the name to one that the author was not checked for, or to none.
		return confined, problem.New(problem.NotAllowed, "spec.clusterAuth.impersonateUser has control characters, or spaces around it")
	case Trusts(trusted, confined.Namespace):
		return Scope{Namespace: confined.Namespace, User: user, trusted: true}, nil
	case user != "":
		return confined, problem.New(problem.NotAllowed, "spec.clusterAuth.impersonateUser is set, and %s impersonate", onlyTrusted)
	}
	return confined, nil
}

// CheckKind refuses a kind of child before anything is asked about it.
func (s Scope) CheckKind(apiVersion, kind string) *problem.Error {
	if s.trusted || apiVersion == "v1" && (kind == "Secret" || kind == "ConfigMap") {
		return nil
	}
	return problem.New(problem.NotAllowed, "it is neither a Secret nor a ConfigMap, and %s hold other kinds", onlyTrusted)
}

// Check refuses a key or child that is out of reach. It does not name the object, in case the message was copied.
func (s Scope) Check(ref kube.Ref) *problem.Error {
	switch resource := ref.Resource; {
	case s.trusted:
		return nil
	case ref.Namespace != s.Namespace:
		return problem.New(problem.NotAllowed, "it is outside the namespace %s, and %s use others", s.Namespace, onlyTrusted)
	case resource.Group != "" || resource.Resource != "secrets" && resource.Resource != "configmaps":
		return s.CheckKind("", "")
	}
	return nil
}

type userKey struct{}

// Acting returns a context whose requests are made as the scope's user, through a client that [Enable] has set up.
func (s Scope) Acting(ctx context.Context) context.Context {
	return context.WithValue(ctx, userKey{}, s.User)
}

// Enable lets one client, with one set of connections, act as any user.
func Enable(config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return impersonator{next} })
}

type impersonator struct{ next http.RoundTripper }

func (i impersonator) RoundTrip(request *http.Request) (*http.Response, error) {
	if user, _ := request.Context().Value(userKey{}).(string); user != "" {
		request = request.Clone(request.Context())
		// The kubeconfig may impersonate too, and its groups must not pass to this user.
		for name := range request.Header {
			if strings.HasPrefix(name, "Impersonate-") {
				delete(request.Header, name)
			}
		}
		request.Header.Set(transport.ImpersonateUserHeader, user)
	}
	return i.next.RoundTrip(request)
}
