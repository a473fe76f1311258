// Package callerauth finds out who calls admission, and asks the API server what they may do.
//
// A Guard is safe for concurrent use. A call blocks for at most reviewTimeout, starts nothing that
// outlives that, and fails closed: no old answer stands in for an API server that is down.
package callerauth

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Every error of a Guard wraps one of these, or that of the caller's context.
var (
	ErrUnauthenticated = errors.New("not authenticated")
	ErrForbidden       = errors.New("forbidden")
	ErrUnavailable     = errors.New("access cannot be checked")
)

// The webhooks' live reads share the cluster client, so callers get only part of its rate. Anyone
// can cause a token review.
const (
	tokenReviewsPerSecond  = 25
	accessReviewsPerSecond = 200
)

// Cluster is the part of kube.Client that a Guard needs.
type Cluster interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
}

// Config is what a Guard needs.
type Config struct {
	// Cluster is nil when standalone. Then no token is valid, and only the group system:masters has rights.
	Cluster Cluster
	// Roots returns CAs for client certificates beside the cluster's own. It may be nil.
	Roots func() *x509.CertPool
	// Log is optional.
	Log *slog.Logger
}

// Guard authenticates and authorizes callers.
type Guard struct {
	config Config
	// Tokens that were accepted lately have their own queue, which strangers cannot fill.
	accepted             *cache.LRUExpireCache
	newTokens, oldTokens *answerCache[*policy.User]
	verdicts             *answerCache[bool]
	clusterCA            *answerCache[*x509.CertPool]
}

// New returns a Guard without contacting the cluster.
func New(config Config) *Guard {
	log := cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	return &Guard{
		config:    config,
		accepted:  cache.NewLRUExpireCache(maxCacheEntries),
		newTokens: newAnswerCache[*policy.User](rate.NewLimiter(tokenReviewsPerSecond, 4*tokenReviewsPerSecond), log),
		oldTokens: newAnswerCache[*policy.User](rate.NewLimiter(tokenReviewsPerSecond, 4*tokenReviewsPerSecond), log),
		verdicts:  newAnswerCache[bool](rate.NewLimiter(accessReviewsPerSecond, accessReviewsPerSecond), log),
		clusterCA: newAnswerCache[*x509.CertPool](rate.NewLimiter(tokenReviewsPerSecond, 1), log),
	}
}

// CheckHTTP authenticates a request and checks one right. With an error it returns the status to answer with.
// Certificates reach it only if the server asks for them, as with tls.RequestClientCert.
func (g *Guard) CheckHTTP(r *http.Request, right Right) (status int, err error) {
	credentials := Credentials{Authorization: r.Header.Get("Authorization")}
	if r.TLS != nil {
		credentials.Chain = r.TLS.PeerCertificates
	}
	user, err := g.Authenticate(r.Context(), credentials)
	if err == nil {
		err = g.Check(r.Context(), user, right)
	}
	switch {
	case err == nil:
		return http.StatusOK, nil
	case errors.Is(err, ErrUnauthenticated):
		return http.StatusUnauthorized, err
	case errors.Is(err, ErrForbidden):
		return http.StatusForbidden, err
	}
	return http.StatusServiceUnavailable, err
}
