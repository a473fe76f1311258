package imageverify

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const scanType = "https://example.com/scan/v1"

// rig is a registry and a Verifier that reach nothing but this test's servers.
type rig struct {
	*testing.T
	registry *imagetest.Registry
	verifier *Verifier
	secrets  secretMap
	key      imagetest.Key
	images   int
}

// secretMap is keyed by namespace/name.
type secretMap map[string]map[string][]byte

func (m secretMap) Secret(_ context.Context, namespace, name string) (map[string][]byte, error) {
	if data, found := m[namespace+"/"+name]; found {
		return data, nil
	}
	return nil, policy.ErrNotFound
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{T: t, secrets: secretMap{}, key: imagetest.NewKey()}
	r.registry = r.startRegistry(imagetest.Options{})
	t.Setenv("SSL_CERT_FILE", r.registry.CAFile)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	r.restart(Config{})
	return r
}

func (r *rig) startRegistry(options imagetest.Options) *imagetest.Registry {
	registry := imagetest.Start(options)
	r.Cleanup(registry.Close)
	return registry
}

func (r *rig) serve(handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	r.Cleanup(server.Close)
	return server
}

func (r *rig) tryRestart(config Config, flags ...string) (err error) {
	unexpected := r.serve(func(w http.ResponseWriter, request *http.Request) {
		r.Errorf("TUF was asked for %s", request.URL)
		w.WriteHeader(http.StatusInternalServerError)
	})
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Flags.Register(set)
	if err := set.Parse(append([]string{"--tuf-mirror=" + unexpected.URL}, flags...)); err != nil {
		return err
	}
	config.Secrets, config.Namespace = r.secrets, "plimsoll"
	r.verifier, err = New(config)
	return err
}

func (r *rig) restart(config Config, flags ...string) {
	r.Helper()
	if err := r.tryRestart(config, flags...); err != nil {
		r.Fatal(err)
	}
}

// push pushes a new image to shop/web.
func (r *rig) push() imagetest.Image {
	r.images++
	return r.registry.Push("shop/web", fmt.Sprint("v", r.images), fmt.Sprintf(`{"n":%d}`, r.images))
}

func (r *rig) pushSigned() imagetest.Image {
	image := r.push()
	image.Sign(r.key, imagetest.Tags, nil)
	return image
}

func (r *rig) file(content string) string {
	name := filepath.Join(r.TempDir(), "file")
	must(0, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func keyAttestor(key imagetest.Key) *policy.Attestor {
	return &policy.Attestor{Key: &policy.KeyAttestor{PEM: key.PEM}, Trust: policy.SigstoreTrust{IgnoreLog: true}}
}

// ask is a query of a cluster-wide policy that names the registry.
func ask(reference string, attestor *policy.Attestor) policy.ImageQuery {
	return policy.ImageQuery{Reference: reference, Attestor: attestor, RegistryAddresses: policy.AnyAddress, AttestorAddresses: policy.AnyAddress}
}

func askStatements(reference string, attestor *policy.Attestor) policy.ImageQuery {
	query := ask(reference, attestor)
	query.Attestation = scanType
	return query
}

// expect wants a refusal that names the image and has the text or, without text, that the image is verified.
func (r *rig) expect(what string, query policy.ImageQuery, refusal string) policy.ImageAnswer {
	r.Helper()
	answer, err := r.verifier.Inspect(r.Context(), query)
	switch {
	case err != nil:
		r.Errorf("%s: %v", what, err)
	case refusal == "" && query.Attestor != nil && !answer.Verified:
		r.Errorf("%s: refused: %s", what, answer.Reason)
	case refusal != "" && (answer.Verified || answer.Statements != nil || !strings.Contains(answer.Reason, refusal) || !strings.Contains(answer.Reason, answer.Digest)):
		r.Errorf("%s: verified is %t for the reason %q; want a refusal with %q", what, answer.Verified, answer.Reason, refusal)
	}
	return answer
}

func (r *rig) expectError(what string, query policy.ImageQuery, want string) {
	r.Helper()
	_ = r.errorOf(what, query, want)
}

// errorOf wants an error that names the image and has the text.
func (r *rig) errorOf(what string, query policy.ImageQuery, want string) error {
	r.Helper()
	answer, err := r.verifier.Inspect(r.Context(), query)
	if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), query.Reference[:min(100, len(query.Reference))]) {
		r.Errorf("%s: got %v and %+v; want an error with %q", what, err, answer, want)
	}
	return err
}

// answer makes the registry give a status to every path that has the text.
func (r *rig) answer(path string, status int, body string) {
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.Contains(request.URL.Path, path) {
			return false
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	})
}

// journal is a list that servers append to.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) count(text string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(strings.Join(j.lines, "\n"), text)
}

func predicatesOf(answer policy.ImageAnswer) (predicates string) {
	for _, text := range answer.Statements {
		var statement struct{ Predicate json.RawMessage }
		must(0, json.Unmarshal(text, &statement))
		predicates += string(statement.Predicate)
	}
	return predicates
}

func b64[T string | []byte](data T) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
