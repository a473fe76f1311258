package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
)

const maxTokenBytes = 16 << 10

// session is what is known of logging in to one repository.
type session struct {
	// working is the login that the registry took last.
	working atomic.Int64
	// tokens has one for each login.
	tokens []token
}

// token is an auth.Cache of one, so that a registry cannot grow it by naming new scopes.
type token struct{ current atomic.Pointer[grant] }

type grant struct {
	scheme auth.Scheme
	text   string
}

func (t *token) GetScheme(context.Context, string) (auth.Scheme, error) {
	if current := t.current.Load(); current != nil {
		return current.scheme, nil
	}
	return auth.SchemeUnknown, errdef.ErrNotFound
}

func (t *token) GetToken(_ context.Context, _ string, scheme auth.Scheme, _ string) (string, error) {
	if current := t.current.Load(); current != nil && current.scheme == scheme {
		return current.text, nil
	}
	return "", errdef.ErrNotFound
}

func (t *token) Set(ctx context.Context, _ string, scheme auth.Scheme, _ string, fetch func(context.Context) (string, error)) (string, error) {
	text, err := fetch(ctx)
	if err == nil && len(text) <= maxTokenBytes {
		t.current.Store(&grant{scheme, text})
	}
	return text, err
}

// call is one request to the repository.
type call struct {
	// path comes after the host, and may have a query.
	method, path, accept string
	// read takes an answer of 200.
	read func(*http.Response) error
	// retryAfter is set by an answer that has one.
	retryAfter time.Duration
}

func (r *Repository) send(ctx context.Context, c *call) (err error) {
	if err := r.gate.enter(ctx); err != nil {
		r.client.requests.WithLabelValues("paused").Inc()
		return err
	}
	defer func() {
		r.gate.leave(err, c.retryAfter)
		r.client.requests.WithLabelValues(resultOf(err)).Inc()
	}()
	if !r.gate.plainHTTP.Load() {
		err = r.tryLogins(ctx, "https", c)
		if !r.access.PlainHTTP || !r.lacksHTTPS(err) {
			return err
		}
	}
	err = r.tryLogins(ctx, "http", c)
	// An HTTPS server answers plain HTTP with 400.
	r.gate.plainHTTP.Store(!isOutage(err) && statusOf(err) != http.StatusBadRequest)
	return err
}

func (r *Repository) lacksHTTPS(err error) bool {
	_, _, noPort := net.SplitHostPort(r.access.Host)
	failed, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, http.ErrSchemeMismatch) || noPort != nil && ok && failed.Op == "dial"
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case statusOf(err) == http.StatusNotFound:
		return "not_found"
	case statusOf(err) == http.StatusTooManyRequests:
		return "rate_limited"
	case IsDenied(err):
		return "denied"
	}
	return "failed"
}

// tryLogins starts with the one that worked last, and goes on for as long as the registry denies them.
func (r *Repository) tryLogins(ctx context.Context, scheme string, c *call) error {
	logins, first := r.access.Logins.List, int(r.session.working.Load())
	var denied error
	var notes strings.Builder
	for i := range logins {
		at := (first + i) % len(logins)
		credential, err := logins[at](ctx)
		if err != nil {
			notes.WriteString("; " + err.Error())
			continue
		}
		err = r.try(ctx, scheme, c, credential, &r.session.tokens[at])
		if !IsDenied(err) {
			if err == nil {
				r.session.working.Store(int64(at))
			}
			return err
		}
		if denied == nil {
			denied = err
		}
	}
	return fmt.Errorf("%w%s", denied, notes.String())
}

func (r *Repository) try(ctx context.Context, scheme string, c *call, credential auth.Credential, cache auth.Cache) error {
	ctx = auth.WithScopes(ctx, auth.ScopeRepository(r.access.Path, auth.ActionPull))
	request, err := http.NewRequestWithContext(ctx, c.method, scheme+"://"+r.access.Host+c.path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", c.accept)
	client := auth.Client{
		Client:     r.client.guard.Client(r.access.Reach),
		Header:     http.Header{"User-Agent": {guard.UserAgent}},
		Credential: auth.StaticCredential(r.access.Host, credential),
		Cache:      cache,
		// The guard decides on token servers, as it dials them.
		BlockedRealmPrefixes: []netip.Prefix{},
	}
	response, err := client.Do(request)
	if err != nil {
		return r.loginError(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
		c.retryAfter = time.Duration(seconds) * time.Second
		return guard.ErrorOf(response)
	}
	return c.read(response)
}

func (r *Repository) loginError(err error) error {
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status := answer.StatusCode
		if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			// A token server's 404 must not pass for a missing signature.
			status = http.StatusUnauthorized
		}
		return &guard.StatusError{Host: answer.URL.Host, Status: status, Detail: "no token was granted"}
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return &guard.StatusError{Host: r.access.Host, Status: http.StatusUnauthorized, Detail: "it wants a login"}
	}
	return guard.WithoutURL(err)
}
