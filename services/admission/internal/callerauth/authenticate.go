package callerauth

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authentication "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Audience marks a token that is good for Plimsoll, and not for the API server.
const Audience = "plimsoll.io"

// Credentials are what a caller presented.
type Credentials struct {
	// Authorization is the header of that name. If it is set, Chain is ignored.
	Authorization string
	// Chain is the peer's certificates from a completed TLS handshake, verified or not.
	Chain []*x509.Certificate
}

// Authenticate returns the user that the API server would take the caller for.
func (g *Guard) Authenticate(ctx context.Context, credentials Credentials) (policy.User, error) {
	switch {
	case credentials.Authorization != "":
		return g.byToken(ctx, credentials.Authorization)
	case len(credentials.Chain) > 0:
		return g.byCertificate(ctx, credentials.Chain)
	}
	return unauthenticated("present a client certificate or a bearer token")
}

func unauthenticated(why string) (policy.User, error) {
	return policy.User{}, fmt.Errorf("%w: %s", ErrUnauthenticated, why)
}

func (g *Guard) byToken(ctx context.Context, header string) (policy.User, error) {
	words := strings.Fields(header)
	if len(words) != 2 || !strings.EqualFold(words[0], "bearer") {
		return unauthenticated(`the authorization header is not of the form "Bearer TOKEN"`)
	}
	if g.config.Cluster == nil {
		return unauthenticated("there is no cluster to check a token with; present a client certificate")
	}
	tokens, digest := g.newTokens, sha256.Sum256([]byte(words[1]))
	if _, accepted := g.accepted.Get(digest); accepted {
		tokens = g.oldTokens
	}
	found, err := tokens.get(ctx, []byte(words[1]), func(ctx context.Context) (*policy.User, error) {
		found, err := g.reviewToken(ctx, authentication.TokenReviewSpec{Token: words[1]})
		if found != nil || err != nil {
			return found, err
		}
		return g.reviewToken(ctx, authentication.TokenReviewSpec{Token: words[1], Audiences: []string{Audience}})
	})
	if err != nil {
		return policy.User{}, err
	}
	if found == nil {
		g.accepted.Remove(digest)
		return unauthenticated("the API server does not accept the token")
	}
	g.accepted.Add(digest, true, time.Hour)
	return *found, nil
}

func (g *Guard) reviewToken(ctx context.Context, spec authentication.TokenReviewSpec) (*policy.User, error) {
	var answer struct {
		Status struct {
			Authenticated bool        `json:"authenticated"`
			User          policy.User `json:"user"`
			Audiences     []string    `json:"audiences"`
		} `json:"status"`
	}
	ref := kube.Ref{Resource: authentication.SchemeGroupVersion.WithResource("tokenreviews")}
	if err := g.config.Cluster.Create(ctx, ref, map[string]authentication.TokenReviewSpec{"spec": spec}, &answer); err != nil {
		return nil, err
	}
	if status := answer.Status; !status.Authenticated || spec.Audiences != nil && !slices.Contains(status.Audiences, Audience) {
		return nil, nil
	}
	return &answer.Status.User, nil
}

func (g *Guard) byCertificate(ctx context.Context, chain []*x509.Certificate) (policy.User, error) {
	var own *x509.CertPool
	if g.config.Roots != nil {
		own = g.config.Roots()
	}
	err := verify(chain, own)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown && g.config.Cluster != nil {
		roots, readErr := g.clusterCA.get(ctx, nil, g.readClusterCA)
		if readErr != nil {
			return policy.User{}, readErr
		}
		err = verify(chain, roots)
	}
	subject := chain[0].Subject
	switch {
	case err != nil:
		return unauthenticated("the client certificate is not valid here: " + err.Error())
	case subject.CommonName == "":
		return unauthenticated("the client certificate has no common name")
	}
	return policy.User{Username: subject.CommonName, Groups: slices.Concat(subject.Organization, []string{user.AllAuthenticated})}, nil
}

func verify(chain []*x509.Certificate, roots *x509.CertPool) error {
	if roots == nil { // Verify would take that for the system's roots.
		return x509.UnknownAuthorityError{Cert: chain[0]}
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}

// readClusterCA reads the CAs that the API server publishes for servers that share its users.
func (g *Guard) readClusterCA(ctx context.Context) (*x509.CertPool, error) {
	var published struct {
		Data map[string]string `json:"data"`
	}
	ref := kube.Ref{
		Resource:  schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
		Namespace: "kube-system", Name: "extension-apiserver-authentication",
	}
	if err := g.config.Cluster.Get(ctx, ref, &published); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(published.Data["client-ca-file"])) {
		return nil, nil
	}
	return roots, nil
}
