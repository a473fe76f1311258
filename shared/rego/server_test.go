package rego

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"pgregory.net/rapid"
)

func TestKeysAreOnlyData(t *testing.T) {
	keys := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("\"\\]`{}$#;\n a😀"))))
	for seed := range 500 {
		key := keys.Example(seed)
		ref, err := ast.ParseRef(string(appendKey([]byte("data"), key)))
		if err != nil || len(ref) != 2 || !ref[1].Equal(ast.StringTerm(key)) {
			t.Fatalf("%q became %v, %v", key, ref, err)
		}
	}
}

func fakeOPA(t *testing.T, handler http.HandlerFunc) (server *Server, connections *atomic.Int64) {
	connections = &atomic.Int64{}
	opa := httptest.NewUnstartedServer(handler)
	opa.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	opa.StartTLS()
	t.Cleanup(opa.Close)
	roots := x509.NewCertPool()
	roots.AddCert(opa.Certificate())
	return NewServer(ServerConfig{URL: opa.URL + "/v1", Roots: roots, Timeout: time.Minute}), connections
}

func TestDecisionsShareConnections(t *testing.T) {
	var calls atomic.Int64
	server, connections := fakeOPA(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1)%2 == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, "{}")
	})
	var clients sync.WaitGroup
	for range 4 * maxServerConnections {
		clients.Go(func() {
			for range 5 {
				_, _ = server.Ask(t.Context(), creation("pods", "a", "b"), Cluster{})
			}
		})
	}
	clients.Wait()
	if calls.Load() != 20*maxServerConnections || connections.Load() > maxServerConnections {
		t.Errorf("%d decisions took %d connections", calls.Load(), connections.Load())
	}
}

func TestBadAnswersAreErrors(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"OPA answered 401 Unauthorized: no token": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message": "no token"}`, http.StatusUnauthorized)
		},
		"OPA answered 307 Temporary Redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"OPA's answer is not a query result": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"OPA's answer is larger than the limit of 1 MiB": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, strings.Repeat(" ", maxAnswerBytes)+"{}")
		},
	} {
		server, _ := fakeOPA(t, handler)
		if _, err := server.Ask(t.Context(), creation("pods", "a", "b"), Cluster{}); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALongNameIsNotSent(t *testing.T) {
	server, connections := fakeOPA(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") })
	_, err := server.Ask(t.Context(), creation("pods", "a", strings.Repeat("~", maxKeyBytes+1)), Cluster{})
	if fmt.Sprint(err) != "the request's name or path is longer than the limit of 16 KiB" || connections.Load() > 0 {
		t.Errorf("got %v", err)
	}
}

func TestASilentServerTakesOnlyTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := NewServer(ServerConfig{URL: "http://opa/v1", Timeout: 2 * time.Second})
		server.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}
		var clients sync.WaitGroup
		for range 3 * maxServerConnections {
			clients.Go(func() {
				began := time.Now()
				if _, err := server.Ask(t.Context(), creation("pods", "a", "b"), Cluster{}); err == nil || time.Since(began) > 2*time.Second {
					t.Errorf("got %v after %s", err, time.Since(began))
				}
			})
		}
		clients.Wait()
		time.Sleep(serverIdleTimeout + time.Second)
	})
}
