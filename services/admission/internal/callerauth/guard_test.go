package callerauth_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// cluster knows the tokens "general" and "bound", and lets ann do anything in the namespace "a".
type cluster struct {
	ca            *x509.Certificate
	down, revoked atomic.Bool
	reviews       atomic.Int64
}

func (c *cluster) Get(_ context.Context, _ kube.Ref, into any) error {
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.ca.Raw})
	return json.Unmarshal(fmt.Appendf(nil, `{"data":{"client-ca-file":%q}}`, encoded), into)
}

func (c *cluster) Create(_ context.Context, _ kube.Ref, object, into any) error {
	c.reviews.Add(1)
	if c.down.Load() {
		return errors.New("connection refused")
	}
	body, isBytes := object.([]byte)
	if !isBytes {
		body, _ = json.Marshal(object)
	}
	var review struct {
		Spec struct {
			Token, User        string
			Audiences          []string
			ResourceAttributes struct{ Namespace string }
		}
	}
	if err := json.Unmarshal(body, &review); err != nil {
		return err
	}
	spec := review.Spec
	known := spec.Token == "general" && spec.Audiences == nil || spec.Token == "bound" && slices.Contains(spec.Audiences, callerauth.Audience)
	allowed := spec.User == "ann" && spec.ResourceAttributes.Namespace == "a" && !c.revoked.Load()
	const status = `{"status":{"authenticated":%t,"user":{"username":"ann"},"audiences":[%q],"allowed":%t}}`
	return json.Unmarshal(fmt.Appendf(nil, status, known, callerauth.Audience, allowed), into)
}

// certificate is self-signed, so it is its own CA.
func certificate(t *testing.T, subject pkix.Name, usage x509.ExtKeyUsage, lifetime time.Duration) *x509.Certificate {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: subject, NotAfter: time.Now().Add(lifetime), ExtKeyUsage: []x509.ExtKeyUsage{usage}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestCheckHTTP(t *testing.T) {
	const client = x509.ExtKeyUsageClientAuth
	ann := pkix.Name{CommonName: "ann"}
	var (
		ofCluster = certificate(t, ann, client, time.Hour)
		stranger  = certificate(t, ann, client, time.Hour)
		own       = certificate(t, ann, client, time.Hour)
		expired   = certificate(t, ann, client, -time.Hour)
		server    = certificate(t, ann, x509.ExtKeyUsageServerAuth, time.Hour)
		nameless  = certificate(t, pkix.Name{Organization: []string{"system:masters"}}, client, time.Hour)
		master    = certificate(t, pkix.Name{CommonName: "root", Organization: []string{"system:masters"}}, client, time.Hour)
	)
	roots := x509.NewCertPool()
	for _, trusted := range []*x509.Certificate{own, expired, server, nameless, master} {
		roots.AddCert(trusted)
	}
	for name, test := range map[string]struct {
		header, namespace string
		certificate       *x509.Certificate
		want, standalone  int
	}{
		"nothing":                       {"", "a", nil, 401, 401},
		"a token":                       {"Bearer general", "a", nil, 200, 401},
		"a token for Plimsoll":          {"bearer  bound", "a", nil, 200, 401},
		"a token in another namespace":  {"Bearer general", "b", nil, 403, 401},
		"a bad token and a certificate": {"Bearer wrong", "a", master, 401, 401},
		"a password":                    {"Basic general", "a", nil, 401, 401},
		"the cluster's CA":              {"", "a", ofCluster, 200, 401},
		"our CA":                        {"", "a", own, 200, 403},
		"another CA":                    {"", "a", stranger, 401, 401},
		"expired":                       {"", "a", expired, 401, 401},
		"a server's certificate":        {"", "a", server, 401, 401},
		"no name":                       {"", "a", nameless, 401, 401},
		"system:masters":                {"", "b", master, 200, 200},
	} {
		t.Run(name, func(t *testing.T) {
			r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
			r.Header.Set("Authorization", test.header)
			if test.certificate != nil {
				r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{test.certificate}}
			}
			right := callerauth.Right{Verb: "get", Resource: "pods", Namespace: test.namespace}
			config := callerauth.Config{Roots: func() *x509.CertPool { return roots }}
			if got, err := callerauth.New(config).CheckHTTP(r, right); got != test.standalone {
				t.Errorf("standalone: got %d (%v), want %d", got, err, test.standalone)
			}
			config.Cluster = &cluster{ca: ofCluster}
			if got, err := callerauth.New(config).CheckHTTP(r, right); got != test.want {
				t.Errorf("got %d (%v), want %d", got, err, test.want)
			}
		})
	}
}

func TestAnswersAreKeptBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{}
		guard := callerauth.New(callerauth.Config{Cluster: c})
		check := func() error {
			return guard.Check(t.Context(), policy.User{Username: "ann"}, callerauth.Right{Verb: "get", Group: "apps", Resource: "deployments", Namespace: "a", Name: "web"})
		}
		first := check()
		c.revoked.Store(true)
		if second := check(); first != nil || second != nil || c.reviews.Load() != 1 {
			t.Fatalf("got %v and %v from %d reviews, want one that allows", first, second, c.reviews.Load())
		}
		time.Sleep(11 * time.Second)
		const want = `forbidden: "ann" may not get deployments.apps "web" in namespace "a"`
		if err := check(); err == nil || err.Error() != want {
			t.Fatalf("got %v, want %s", err, want)
		}
		c.revoked.Store(false)
		time.Sleep(3 * time.Second)
		if err := check(); err != nil {
			t.Fatal(err)
		}
		c.down.Store(true)
		time.Sleep(11 * time.Second)
		if err := check(); !errors.Is(err, callerauth.ErrUnavailable) {
			t.Fatalf("with the API server down, got %v", err)
		}
	})
}

func TestUnknownTokensHarmNeitherTheAPIServerNorKnownCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{}
		guard := callerauth.New(callerauth.Config{Cluster: c})
		known := func() {
			t.Helper()
			start := time.Now()
			if _, err := guard.Authenticate(t.Context(), callerauth.Credentials{Authorization: "Bearer general"}); err != nil || time.Since(start) > 0 {
				t.Errorf("a known caller got %v after %s", err, time.Since(start))
			}
		}
		known()
		time.Sleep(time.Minute)
		var callers sync.WaitGroup
		for i := range 2000 {
			callers.Go(func() {
				if _, err := guard.Authenticate(t.Context(), callerauth.Credentials{Authorization: fmt.Sprint("Bearer ", i)}); err == nil {
					t.Error("an unknown token was accepted")
				}
			})
		}
		synctest.Wait()
		known()
		callers.Wait()
		if got := c.reviews.Load(); got > 500 {
			t.Errorf("%d reviews reached the API server", got)
		}
	})
}
