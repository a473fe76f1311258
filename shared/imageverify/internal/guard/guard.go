// Package guard makes the HTTP clients through which registries, logs, TUF repositories and key services are reached.
//
// Every request, whether a redirect or for a token, gets a level from its host. The address is then checked against that level
// as it is dialled, so DNS cannot change it afterwards. Each level has its own connections, so a request never borrows one that
// it could not have opened. Everything is safe for concurrent use.
package guard

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/allowlist"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	connectTimeout = 10 * time.Second
	headerTimeout  = 30 * time.Second
	idleTimeout    = 30 * time.Second
	maxIdle        = 32
	maxRedirects   = 5
	maxHeaderBytes = 64 << 10
)

// ErrRefused is wrapped when a destination is not allowed.
var ErrRefused = errors.New("destination refused")

// Reach says where one client may go.
type Reach struct {
	// Host, with an optional port, is the one that was named. Addresses is about it, and a host that it sends us to gets less.
	Host      string
	Addresses policy.Addresses
	// Insecure permits unverified certificates, and redirects that leave HTTPS.
	Insecure bool
}

// level is the set of addresses that a request may be sent to.
type level int

const (
	public level = iota
	// private adds private networks, but not this machine, its link or a metadata service.
	private
	anywhere
)

// Config is what a Guard needs.
type Config struct {
	List *allowlist.List
	// Open allows every address.
	Open bool
	// CAs, as PEM, are trusted beside the system's.
	CAs []byte
}

// Guard holds the connections.
type Guard struct {
	list   *allowlist.List
	open   bool
	proxy  func(*http.Request) (*url.URL, error)
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// transports are made on first use, since reading the system's CAs takes time and memory.
	transports func() map[route]*http.Transport
}

type route struct {
	level    level
	insecure bool
}

// New returns a Guard, which uses the proxy that the environment names.
func New(config Config) *Guard {
	g := &Guard{list: config.List, open: config.Open, proxy: http.ProxyFromEnvironment, lookup: net.DefaultResolver.LookupNetIP}
	g.transports = sync.OnceValue(func() map[route]*http.Transport {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(config.CAs)
		transports := map[route]*http.Transport{}
		for level := range anywhere + 1 {
			for _, way := range []route{{level, false}, {level, true}} {
				transports[way] = g.newTransport(way, roots)
			}
		}
		return transports
	})
	return g
}

func (g *Guard) newTransport(way route, roots *x509.CertPool) *http.Transport {
	transport := &http.Transport{
		DialContext:            dialer{g, way.level, roots}.dial,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12, InsecureSkipVerify: way.insecure}, //nolint:gosec // Only if asked for.
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  headerTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	if way.level == anywhere {
		transport.Proxy, transport.DialContext = g.proxy, (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	return transport
}

// Client returns a client, which costs little.
func (g *Guard) Client(reach Reach) *http.Client {
	return &http.Client{
		Transport: roundTripper{g, reach},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if len(earlier) > maxRedirects {
				return fmt.Errorf("%w: more than %d redirects", ErrRefused, maxRedirects)
			}
			if !reach.Insecure && earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
				return fmt.Errorf("%w: a redirect may not leave HTTPS", ErrRefused)
			}
			return nil
		},
	}
}

type roundTripper struct {
	guard *Guard
	reach Reach
}

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	level, err := r.guard.levelOf(r.reach, request.URL)
	var proxy *url.URL
	if err == nil {
		proxy, err = r.guard.proxy(request)
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if proxy != nil {
		request = request.WithContext(context.WithValue(request.Context(), proxyKey{}, proxy))
	}
	return r.guard.transports()[route{level, r.reach.Insecure}].RoundTrip(request)
}

func (g *Guard) levelOf(reach Reach, target *url.URL) (level, error) {
	usualPort, known := map[string]string{"http": "80", "https": "443"}[target.Scheme]
	port, err := strconv.ParseUint(cmp.Or(target.Port(), usualPort), 10, 16)
	if !known || err != nil {
		return public, errors.New("the URL must start with http:// or https://, and have a valid port")
	}
	named := url.URL{Host: reach.Host}
	isNamed := reach.Addresses == policy.AnyAddress && strings.EqualFold(named.Hostname(), target.Hostname())
	notListed := g.list.CheckHost(target.Hostname(), uint16(port))
	switch {
	case g.open, isNamed && cmp.Or(named.Port(), usualPort) == cmp.Or(target.Port(), usualPort):
		return anywhere, nil
	case isNamed, notListed == nil:
		return private, nil
	case reach.Addresses == policy.PublicAddresses, reach.Addresses == policy.AnyAddress:
		return public, nil
	}
	return public, notListed
}

// WithoutURL drops the URL from a client's error, since its query may hold a credential.
func WithoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
