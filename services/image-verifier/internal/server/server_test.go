package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/imageclient"
	"github.com/plimsoll-io/plimsoll/shared/imagewire"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	digest = "sha256:0123"
	pinned = "registry.test/app@" + digest
)

type images func(context.Context, policy.ImageQuery) (policy.ImageAnswer, error)

func (f images) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return f(ctx, query)
}

// rig is a real server and clients, over mutual TLS on loopback.
type rig struct {
	t     *testing.T
	ca    *pki.CA
	addr  string
	calls atomic.Int32
	stop  func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, answer images) *rig {
	r := &rig{t: t, ca: must(pki.NewCA("test", time.Hour)), addr: "127.0.0.1:0"}
	r.serve(answer)
	return r
}

func (r *rig) identity(service string) (*pki.Identity, error) {
	dir := r.t.TempDir()
	if err := r.ca.WriteIdentity(dir, service); err != nil {
		return nil, err
	}
	return pki.LoadIdentity(dir, slog.New(slog.DiscardHandler))
}

func (r *rig) serve(answer images) {
	listener := must(new(net.ListenConfig).Listen(r.t.Context(), "tcp", r.addr))
	r.addr = listener.Addr().String()
	counted := images(func(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
		r.calls.Add(1)
		return answer(ctx, query)
	})
	s := New(Config{Images: counted, TLS: must(r.identity("image-verifier")).ServerConfig(), Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()})
	ctx, cancel := context.WithCancel(r.t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := s.Serve(ctx, listener); err != nil {
			r.t.Error(err)
		}
	})
	r.stop = func() {
		cancel()
		serving.Wait()
	}
	r.t.Cleanup(r.stop)
}

func (r *rig) client(service string) *imageclient.Client {
	identity := func() (*pki.Identity, error) { return r.identity(service) }
	client := must(imageclient.New(imageclient.Flags{Addr: r.addr}, identity, prometheus.NewRegistry()))
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

// signedByGood verifies for the key "good".
func signedByGood(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	switch query.Reference {
	case "missing":
		return policy.ImageAnswer{}, fmt.Errorf("image missing: %w", policy.ErrNotFound)
	case "bug":
		panic("a bug")
	}
	return policy.ImageAnswer{Digest: digest, Verified: query.Attestor != nil && query.Attestor.Key.PEM == "good"}, nil
}

func key(pem string) *policy.Attestor { return &policy.Attestor{Key: &policy.KeyAttestor{PEM: pem}} }

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestOnlyServicesThatRunPoliciesMayAsk(t *testing.T) {
	r := newRig(t, signedByGood)
	for _, service := range []string{"admission", "background", "cleanup"} {
		if answer, err := r.client(service).Inspect(t.Context(), policy.ImageQuery{Reference: "app"}); err != nil || answer.Digest != digest {
			t.Errorf("%s got %v, %v", service, answer, err)
		}
	}
	_, err := r.client("decryption").Inspect(t.Context(), policy.ImageQuery{Reference: "app"})
	expectError(t, err, `image "app": the image verifier refused: only admission, background and cleanup may ask about images, and not decryption`)
	if r.calls.Load() != 3 {
		t.Errorf("%d calls were answered", r.calls.Load())
	}
}

func TestFailuresReachTheCaller(t *testing.T) {
	client := newRig(t, signedByGood).client("admission")
	_, err := client.Inspect(t.Context(), policy.ImageQuery{Reference: "bug"})
	expectError(t, err, "it hit a bug")
	if _, err := client.Inspect(t.Context(), policy.ImageQuery{Reference: "missing"}); !errors.Is(err, policy.ErrNotFound) {
		t.Errorf("a missing image gave %v", err)
	}
}

func TestWhatTheClientRemembers(t *testing.T) {
	r := newRig(t, signedByGood)
	client := r.client("admission")
	// In order: each query differs from one that is remembered by then.
	for _, test := range []struct {
		name  string
		query policy.ImageQuery
		calls int32
	}{
		{"a verified digest", policy.ImageQuery{Reference: pinned, Attestor: key("good")}, 1},
		{"NoCache", policy.ImageQuery{Reference: pinned, Attestor: key("good"), NoCache: true}, 2},
		{"another key", policy.ImageQuery{Reference: pinned, Attestor: key("bad")}, 2},
		{"a tenant's policy", policy.ImageQuery{Reference: pinned, Attestor: key("good"), Namespace: "shop"}, 1},
		{"a tag that may be reused", policy.ImageQuery{Reference: "app:1", ReuseTag: true}, 1},
		{"a tag", policy.ImageQuery{Reference: "app:1"}, 2},
		{"a verified tag", policy.ImageQuery{Reference: "app:1", Attestor: key("good")}, 2},
	} {
		r.calls.Store(0)
		for range 2 {
			want := must(signedByGood(t.Context(), test.query))
			if got, err := client.Inspect(t.Context(), test.query); err != nil || got.Verified != want.Verified || got.Digest != digest {
				t.Errorf("%s: got %v, %v", test.name, got, err)
			}
		}
		if r.calls.Load() != test.calls {
			t.Errorf("%s: two queries made %d calls, want %d", test.name, r.calls.Load(), test.calls)
		}
	}
}

func TestTheLargestQueryAndAnswer(t *testing.T) {
	sized := func(size int) policy.ImageAnswer {
		const framing = 5
		return policy.ImageAnswer{Statements: []json.RawMessage{make([]byte, size-framing)}}
	}
	client := newRig(t, func(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
		return sized(map[string]int{"a": 100, "largest": imagewire.MaxAnswerBytes, "larger": imagewire.MaxAnswerBytes + 1}[query.Reference]), nil
	}).client("admission")

	answer, err := client.Inspect(t.Context(), policy.ImageQuery{Reference: "largest"})
	if size := proto.Size(must(imagewire.EncodeAnswer(answer))); err != nil || size != imagewire.MaxAnswerBytes {
		t.Errorf("the largest answer came with %d bytes: %v", size, err)
	}
	_, err = client.Inspect(t.Context(), policy.ImageQuery{Reference: "larger"})
	expectError(t, err, `image "larger": its statements and metadata are over the limit of 16777216 bytes`)

	query := policy.ImageQuery{Reference: "a", Attestation: strings.Repeat("x", imagewire.MaxQueryBytes)}
	query.Attestation = query.Attestation[proto.Size(imagewire.EncodeQuery(query))-imagewire.MaxQueryBytes:]
	if _, err := client.Inspect(t.Context(), query); err != nil {
		t.Errorf("the largest query: %v", err)
	}
	query.Attestation += "x"
	_, err = client.Inspect(t.Context(), query)
	expectError(t, err, "over the limit of 1048576 bytes")
}

func TestASlowRegistryLeavesRoomForOthers(t *testing.T) {
	arrived, release := make(chan struct{}, maxPlaces), make(chan struct{})
	client := newRig(t, func(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
		if strings.HasPrefix(query.Reference, "slow") {
			arrived <- struct{}{}
			<-release
		}
		return policy.ImageAnswer{Digest: digest}, nil
	}).client("admission")
	ask := func(reference string) error {
		_, err := client.Inspect(t.Context(), policy.ImageQuery{Reference: reference})
		return err
	}
	var callers sync.WaitGroup
	fill := func(registry int) {
		for range maxPlacesPerRegistry {
			callers.Go(func() {
				if err := ask(fmt.Sprintf("slow%d.test/app", registry)); err != nil {
					t.Error(err)
					arrived <- struct{}{}
				}
			})
			<-arrived
		}
	}
	fill(0)
	expectError(t, ask("slow0.test/other"), "too many calls are waiting for this registry")
	if err := ask("quick.test/app"); err != nil {
		t.Error(err)
	}
	for registry := 1; registry < maxPlaces/maxPlacesPerRegistry; registry++ {
		fill(registry)
	}
	expectError(t, ask("quick.test/app"), "too many calls are waiting for registries")
	close(release)
	callers.Wait()
	if err := ask("slow0.test/app"); err != nil {
		t.Error(err)
	}
}

func TestAnAbsentVerifierIsNamedUntilItIsBack(t *testing.T) {
	none := must(imageclient.New(imageclient.Flags{}, nil, prometheus.NewRegistry()))
	_, err := none.Inspect(t.Context(), policy.ImageQuery{Reference: "app"})
	if !errors.Is(err, policy.ErrNoImageVerifier) || !errors.Is(none.Check(), policy.ErrNoImageVerifier) {
		t.Errorf("without an address: %v, %v", err, none.Check())
	}

	r := newRig(t, signedByGood)
	client := r.client("admission")
	must(client.Inspect(t.Context(), policy.ImageQuery{Reference: "app"}))
	r.stop()
	_, err = client.Inspect(t.Context(), policy.ImageQuery{Reference: "app"})
	expectError(t, err, `image "app": the image verifier cannot be reached at `+r.addr+": ")
	awaitCheck := func(want error) {
		for !errors.Is(client.Check(), want) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	awaitCheck(policy.ErrImageVerifierDown)
	r.serve(signedByGood)
	awaitCheck(nil)
	must(client.Inspect(t.Context(), policy.ImageQuery{Reference: "app"}))
}

func TestAQueryWithAnUnknownConditionIsRefused(t *testing.T) {
	s := New(Config{Images: images(signedByGood), Metrics: prometheus.NewRegistry()})
	query := imagewire.EncodeQuery(policy.ImageQuery{Attestor: &policy.Attestor{Key: key("good").Key, Keyless: &policy.KeylessAttestor{Identities: make([]policy.Identity, 1)}}})
	query.GetAttestor().GetKeyless().GetIdentities()[0].ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	if _, err := s.Inspect(t.Context(), &imagev1.InspectRequest{Query: query}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("got %v", err)
	}
}
