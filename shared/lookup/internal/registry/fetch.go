package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

const maxDocumentBytes = 2 << 20

// links are what an index and a manifest point to.
type links struct {
	Manifests []ocispec.Descriptor `json:"manifests"`
	Config    *ocispec.Descriptor  `json:"config"`
}

func (i *image) fetch(ctx context.Context, client remote.Client, named reference.Named) error {
	repository := &remote.Repository{
		Client:           client,
		Reference:        registry.Reference{Registry: reference.Domain(named), Repository: reference.Path(named)},
		MaxMetadataBytes: maxDocumentBytes,
	}
	tag, digest := identify(named)
	// A missing image is not policy.ErrNotFound, which rules may pass over: it can be pushed after the review.
	root, body, err := repository.FetchReference(ctx, cmp.Or(digest, tag))
	if err != nil {
		return err
	}
	top, err := i.read(ctx, "manifest", root, body)
	if err != nil {
		return err
	}
	if top.Config == nil {
		i.data["imageIndex"] = i.data["manifest"]
		top, err = i.follow(ctx, "manifest", repository.Manifests(), choose(top.Manifests))
		if err != nil {
			return err
		}
	}
	if _, err := i.follow(ctx, "configData", repository.Blobs(), top.Config); err != nil {
		return err
	}

	host := reference.Domain(named)
	if host == "docker.io" {
		host = "index.docker.io" // as policies written for Kyverno expect
	}
	i.data["registry"], i.data["repository"] = host, reference.Path(named)
	i.data["tag"], i.data["digest"], i.data["identifier"] = tag, root.Digest.String(), cmp.Or(digest, tag)
	i.data["resolvedImage"] = host + "/" + reference.Path(named) + "@" + root.Digest.String()
	return nil
}

func identify(named reference.Named) (tag, digest string) {
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		digest = digested.Digest().String()
	}
	return tag, digest
}

// choose picks linux/amd64 whatever we run on, so that replicas agree, or else the first real platform.
func choose(manifests []ocispec.Descriptor) *ocispec.Descriptor {
	for _, fits := range []func(*ocispec.Platform) bool{
		func(p *ocispec.Platform) bool { return p != nil && p.OS == "linux" && p.Architecture == "amd64" },
		func(p *ocispec.Platform) bool { return p == nil || p.OS != "unknown" }, // attestations are "unknown"
	} {
		if at := slices.IndexFunc(manifests, func(d ocispec.Descriptor) bool { return fits(d.Platform) }); at >= 0 {
			return &manifests[at]
		}
	}
	return nil
}

func (i *image) follow(ctx context.Context, key string, from content.Fetcher, target *ocispec.Descriptor) (links, error) {
	if target == nil {
		return links{}, fmt.Errorf("it has no %s", key)
	}
	if err := target.Digest.Validate(); err != nil {
		return links{}, fmt.Errorf("its %s: %w", key, err)
	}
	body, err := from.Fetch(ctx, *target)
	if err != nil {
		return links{}, fmt.Errorf("its %s: %w", key, err)
	}
	return i.read(ctx, key, *target, body)
}

// read checks a document against its digest and keeps it under key.
func (i *image) read(ctx context.Context, key string, descriptor ocispec.Descriptor, body io.ReadCloser) (next links, err error) {
	defer body.Close()
	if descriptor.Size > maxDocumentBytes {
		return next, fmt.Errorf("its %s is over the limit of %d bytes", key, maxDocumentBytes)
	}
	data, err := content.ReadAll(body, descriptor)
	var document map[string]any
	if err == nil {
		err = memlimit.For(ctx, memlimit.Decoded(data), func() error { return kjson.UnmarshalCaseSensitivePreserveInts(data, &document) })
	}
	if err == nil && key == "manifest" {
		err = json.Unmarshal(data, &next)
	}
	if err != nil {
		return next, fmt.Errorf("its %s: %w", key, err)
	}
	i.data[key] = document
	i.bytes += len(data)
	return next, nil
}
