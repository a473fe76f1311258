// Package registry reads image manifests and configurations, and remembers them briefly.
//
// It reaches only what its HTTP client allows, and never runs a credential helper. A Reader is safe for
// concurrent use, and callers that want the same image share one fetch. Answers must not be modified.
package registry

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/distribution/reference"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	fetchTimeout      = 10 * time.Second
	concurrentFetches = 8
	// lifetime is how long a tag may have moved without a policy seeing it.
	lifetime  = time.Minute
	maxCached = 64
	// maxCachedBytes is of JSON. Few images come near it.
	maxCachedBytes = 64 << 10
)

// Reader implements policy.Images.
type Reader struct {
	client     *http.Client
	configFile string
	slots      *semaphore.Weighted
	fetches    singleflight.Group
	recent     *lru.Cache
}

type image struct {
	data    map[string]any
	bytes   int
	fetched time.Time
}

// New returns a Reader. configFile, if not empty, is a Docker config.json, which is read again for each fetch.
func New(client *http.Client, configFile string) (*Reader, error) {
	r := &Reader{client: client, configFile: configFile, slots: semaphore.NewWeighted(concurrentFetches), recent: lru.New(maxCached)}
	if _, err := r.authClient(); err != nil {
		return nil, err
	}
	return r, nil
}

// authClient keeps tokens for one fetch only, since a cache of them would grow with the repositories asked for.
func (r *Reader) authClient() (*auth.Client, error) {
	client := &auth.Client{Client: r.client, Cache: auth.NewCache()}
	client.SetUserAgent("plimsoll")
	if r.configFile == "" {
		return client, nil
	}
	data, err := os.ReadFile(r.configFile)
	if err != nil {
		return nil, err
	}
	store, err := credentials.NewMemoryStoreFromDockerConfig(data)
	if err != nil {
		// The library's message may quote the credentials.
		return nil, fmt.Errorf("%s is not a Docker config.json with valid auths", r.configFile)
	}
	client.Credential = credentials.Credential(store)
	return client, nil
}

// Image returns an image's metadata.
func (r *Reader) Image(ctx context.Context, text string) (map[string]any, error) {
	cached, _ := r.recent.Get(text)
	if known, found := cached.(*image); found && time.Since(known.fetched) < lifetime {
		return known.data, nil
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return nil, fmt.Errorf("image %.300q: %w", text, err)
	}
	var result singleflight.Result
	select {
	// One caller's deadline must not fail the others.
	case result = <-r.fetches.DoChan(text, func() (any, error) { return r.load(context.WithoutCancel(ctx), text, named) }):
	case <-ctx.Done():
		result.Err = ctx.Err()
	}
	if result.Err != nil {
		return nil, fmt.Errorf("image %q: %w", text, result.Err)
	}
	data, _ := result.Val.(map[string]any)
	return data, nil
}

func (r *Reader) load(ctx context.Context, text string, named reference.Named) (map[string]any, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("waiting behind other images: %w", err)
	}
	defer r.slots.Release(1)
	client, err := r.authClient()
	if err != nil {
		return nil, err
	}
	found := &image{data: map[string]any{"image": text}, fetched: time.Now()}
	if err := found.fetch(ctx, client, named); err != nil {
		return nil, err
	}
	if found.bytes <= maxCachedBytes {
		r.recent.Add(text, found)
	}
	return found.data, nil
}

// Inspect implements policy.Images.
func (r *Reader) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	metadata, err := r.Image(ctx, query.Reference)
	return policy.ImageAnswer{Metadata: metadata}, err
}
