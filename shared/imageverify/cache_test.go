package imageverify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestAMovedTagIsSeenAtOnce(t *testing.T) {
	r := newRig(t)
	image := r.pushSigned()
	query := ask(image.Tagged, keyAttestor(r.key))
	query.Metadata = true
	r.expect("before", query, "")
	moved := r.registry.Push("shop/web", "v1", `{"moved":true}`)
	if answer := r.expect("after", query, "no signatures found"); answer.Digest != moved.Digest || answer.Metadata["digest"] != moved.Digest {
		t.Errorf("the answer is %+v", answer)
	}
	r.expect("a digest beside the tag", ask(image.Tagged+"@"+image.Digest, keyAttestor(r.key)), "")

	r.registry.Push("shop/web", "v1", `{"n":1}`)
	query.ReuseTag = true
	r.expect("a scan may lag", query, "no signatures found")
	query.NoCache = true
	r.expect("unless it uses no cache", query, "")
}

func TestALyingRegistry(t *testing.T) {
	r := newRig(t)
	signed, unsigned := r.pushSigned(), r.push()
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.HasSuffix(request.URL.Path, "/v2") && !strings.HasSuffix(request.URL.Path, signed.Digest) {
			return false
		}
		w.Header().Set("Docker-Content-Digest", signed.Digest)
		fmt.Fprint(w, `{"schemaVersion":2}`)
		return true
	})
	r.expect("other bytes under a signed digest", ask(unsigned.Tagged, keyAttestor(r.key)), "is damaged: mismatched digest")

	text := r.registry.PushManifest("shop/web", "text", signed.Descriptor.MediaType, []byte("text"))
	r.expect("no JSON", ask(text.Tagged, keyAttestor(r.key)), "is damaged: invalid character")
	image := r.pushSigned()
	r.answer(".sig", http.StatusOK, `{"layers":7}`)
	r.expect("a damaged list of signatures", ask(image.Pinned, keyAttestor(r.key)), "the manifest of the tag sha256-")

	for _, missing := range []string{signed.Name + ":missing", signed.Name + "@sha256:" + strings.Repeat("0", 64)} {
		if err := r.errorOf("missing", ask(missing, keyAttestor(r.key)), "not found"); !errors.Is(err, policy.ErrNotFound) {
			t.Errorf("%v does not wrap ErrNotFound", err)
		}
	}
}

func TestAPageOfReferrersCannotStandInForAManifest(t *testing.T) {
	r := newRig(t)
	signed, unsigned, other := r.pushSigned(), r.push(), r.push()
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/referrers/"+other.Digest) {
			w.Header().Set("Link", "</v2/shop/web/manifests/"+unsigned.Digest+`>; rel="next"`)
		}
		request.URL.Path = strings.Replace(request.URL.Path, "/manifests/"+unsigned.Digest, "/manifests/"+signed.Digest, 1)
		return false
	})
	r.expect("the image with that page", ask(other.Pinned, keyAttestor(r.key)), "no signatures found")
	r.expect("the image at its path", ask(unsigned.Pinned, keyAttestor(r.key)), "mismatched digest")
}

func TestFetchesAreShared(t *testing.T) {
	r := newRig(t)
	image := r.pushSigned()
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() { r.expect("at once", ask(image.Pinned, keyAttestor(r.key)), "") })
	}
	group.Wait()
	r.expect("only a digest", ask(r.push().Pinned, nil), "")
	if n := r.registry.Requests.Swap(0); n != 3 {
		t.Errorf("%d requests; want the manifest, the signatures and one payload", n)
	}
	r.expect("by tag", ask(image.Tagged, keyAttestor(r.key)), "")
	if n := r.registry.Requests.Load(); n != 1 {
		t.Errorf("%d requests for the tag of a known digest", n)
	}

	query := ask(image.Pinned, keyAttestor(r.key))
	if n := testing.AllocsPerRun(100, func() { must(r.verifier.Inspect(t.Context(), query)) }); n > 12 {
		t.Errorf("a known digest takes %v allocations", n)
	}
	r.answer(".sig", http.StatusNotFound, "")
	r.expect("after the signature has gone", query, "")
	query.NoCache = true
	r.expect("without the cache", query, "no signatures found")
}

func TestASlowRegistry(t *testing.T) {
	r := newRig(t)
	slow, image := r.registry, r.pushSigned()
	arrived, release := make(chan struct{}, 8), make(chan struct{})
	slow.Intercept(func(http.ResponseWriter, *http.Request) bool {
		arrived <- struct{}{}
		<-release
		return false
	})
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		<-arrived
		giveUp()
	}()
	if _, err := r.verifier.Inspect(ctx, ask(image.Pinned, keyAttestor(r.key))); !errors.Is(err, context.Canceled) {
		t.Errorf("the caller that gave up got %v", err)
	}
	r.registry = r.startRegistry(imagetest.Options{})
	r.expect("another registry meanwhile", ask(r.pushSigned().Tagged, keyAttestor(r.key)), "")

	close(release)
	<-arrived // The fetch goes on to the signatures, with nobody waiting.
	r.expect("the retry", ask(image.Pinned, keyAttestor(r.key)), "")
	if n := slow.Requests.Load(); n != 3 {
		t.Errorf("%d requests; the retry began again", n)
	}
}

func TestARateLimitPausesTheRegistry(t *testing.T) {
	r := newRig(t)
	known := r.pushSigned()
	r.expect("before", ask(known.Pinned, keyAttestor(r.key)), "")
	r.registry.Requests.Store(0)
	r.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	for range 10 {
		r.expectError("limited", ask(r.pushSigned().Tagged, keyAttestor(r.key)), "answered 429 Too Many Requests")
	}
	r.expect("a known digest", ask(known.Pinned, keyAttestor(r.key)), "")
	if n := r.registry.Requests.Load(); n != 1 {
		t.Errorf("the registry got %d requests", n)
	}
	r.registry.Intercept(nil)
	r.pullSecret("plimsoll/own", r.registry.Host, "ann:pass")
	query := ask(r.pushSigned().Tagged, keyAttestor(r.key))
	query.Credentials.Secrets = []policy.SecretName{{Name: "own"}}
	r.expect("another account", query, "")
}

func TestTheCacheKeepsToItsFlags(t *testing.T) {
	r, metrics := newRig(t), prometheus.NewRegistry()
	r.restart(Config{Metrics: metrics}, "--image-cache-budget=16Ki")
	for range 20 {
		image := r.push()
		image.Attest(r.key, imagetest.Tags, scanType, `"`+strings.Repeat("x", 2000)+`"`)
		r.expect("filling it", askStatements(image.Pinned, keyAttestor(r.key)), "")
	}
	values := map[string]float64{}
	for _, family := range must(metrics.Gather()) {
		values[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue() + family.GetMetric()[0].GetCounter().GetValue()
	}
	if used := values["plimsoll_image_cache_bytes"]; used < 12<<10 || used > 16<<10 || values["plimsoll_image_cache_misses_total"] != 20 {
		t.Errorf("the metrics are %v", values)
	}

	r.restart(Config{}, "--image-cache-lifetime=0")
	query := ask(r.pushSigned().Pinned, keyAttestor(r.key))
	r.expect("without a lifetime", query, "")
	if used := r.verifier.facts.Bytes(); used > 0 {
		t.Errorf("%d bytes are remembered", used)
	}
}

// A field that is missing from the key would give one attestor the verdict of another.
func TestEveryFieldIsInTheKey(t *testing.T) {
	attestor := &policy.Attestor{
		Key: &policy.KeyAttestor{}, Certificate: &policy.CertificateAttestor{}, Notary: &policy.NotaryAttestor{},
		Keyless: &policy.KeylessAttestor{Identities: make([]policy.Identity, 1)},
	}
	// These are in the key as what they lead to.
	resolved := map[string]bool{".Key.PEM": true, ".Key.Secret": true, ".Repository": true}
	var visit func(string, reflect.Value)
	visit = func(path string, value reflect.Value) {
		before := addAttestor(nil, attestor).Key()
		switch {
		case resolved[path]:
			return
		case value.Kind() == reflect.Pointer:
			visit(path, value.Elem())
		case value.Kind() == reflect.Slice:
			visit(path, value.Index(0))
		case value.Kind() == reflect.Struct:
			for field, inner := range value.Fields() {
				visit(path+"."+field.Name, inner)
			}
		case value.Kind() == reflect.Map:
			value.Set(reflect.ValueOf(map[string]string{"a": "b"}))
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		default:
			value.SetString("x")
		}
		if addAttestor(nil, attestor).Key() == before {
			t.Errorf("%s is not in the key", path)
		}
	}
	visit("", reflect.ValueOf(attestor))
}

func BenchmarkKnownDigest(b *testing.B) {
	registry, key := imagetest.Start(imagetest.Options{}), imagetest.NewKey()
	defer registry.Close()
	b.Setenv("SSL_CERT_FILE", registry.CAFile)
	image, verifier := registry.Push("shop/web", "v1", "{}"), must(New(Config{}))
	image.Sign(key, imagetest.Bundle, nil)
	query := ask(image.Pinned, keyAttestor(key))
	must(verifier.Inspect(b.Context(), query))
	b.ReportAllocs()
	for b.Loop() {
		if !must(verifier.Inspect(b.Context(), query)).Verified {
			b.Fatal("refused")
		}
	}
}
