// Package imagetest runs a registry on loopback, and pushes and signs images in it, for tests and benchmarks.
//
//	registry := imagetest.Start(imagetest.Options{})
//	defer registry.Close()
//	key := imagetest.NewKey()
//	image := registry.Push("shop/web", "v1", `{"config":{"User":"app"}}`)
//	image.Sign(key, imagetest.Bundle, nil)
//
// A client trusts the registry through SSL_CERT_FILE=registry.CAFile. The signatures are in no transparency log.
// Only a defect can make a function here fail, so they panic, as httptest does.
package imagetest

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Options describe a registry.
type Options struct {
	// NoReferrersAPI makes clients fall back on an index under a tag.
	NoReferrersAPI bool
	PlainHTTP      bool
}

// Registry is safe for concurrent use.
type Registry struct {
	// Host is 127.0.0.1 with a port.
	Host string
	// CAFile holds the certificate, which is the same for every Registry. It is empty for plain HTTP.
	CAFile string
	// Handler is the registry itself, which no Interceptor comes before.
	Handler http.Handler
	// Requests counts those that came over the network.
	Requests atomic.Int64

	options     Options
	server      *httptest.Server
	interceptor atomic.Pointer[Interceptor]
	// attaching guards the manifests that are read, extended and written back.
	attaching sync.Mutex
}

// An Interceptor sees a request first, and reports whether it has answered it.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Start starts an empty registry.
func Start(options Options) *Registry {
	quiet := log.New(io.Discard, "", 0)
	r := &Registry{options: options, Handler: registry.New(registry.Logger(quiet), registry.WithReferrersSupport(!options.NoReferrersAPI))}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.server.Config.ErrorLog = quiet
	r.Host = r.server.Listener.Addr().String()
	if options.PlainHTTP {
		r.server.Start()
		return r
	}
	r.server.StartTLS()
	file := must(os.CreateTemp("", "registry-ca-*.pem"))
	defer file.Close()
	must(file.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.server.Certificate().Raw})))
	r.CAFile = file.Name()
	return r
}

// Close stops the registry and removes CAFile.
func (r *Registry) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
	_ = os.Remove(r.CAFile)
}

// Intercept replaces the Interceptor. Nil removes it.
func (r *Registry) Intercept(interceptor Interceptor) { r.interceptor.Store(&interceptor) }

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	r.Requests.Add(1)
	if intercept := r.interceptor.Load(); intercept == nil || *intercept == nil || !(*intercept)(w, request) {
		r.Handler.ServeHTTP(w, request)
	}
}

// call reaches the registry without the network. It returns nil for what is not found.
func (r *Registry) call(method, path, mediaType string, body []byte) []byte {
	request := httptest.NewRequest(method, "/v2/"+path, bytes.NewReader(body)) //nolint:noctx // It never waits.
	request.Header.Set("Content-Type", mediaType)
	answer := httptest.NewRecorder()
	r.Handler.ServeHTTP(answer, request)
	if method == http.MethodGet && answer.Code == http.StatusNotFound {
		return nil
	}
	if answer.Code >= http.StatusMultipleChoices {
		panic(fmt.Sprintf("%s %s: %d %s", method, path, answer.Code, answer.Body))
	}
	return answer.Body.Bytes()
}

func encode[T any](value T) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
