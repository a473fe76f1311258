package registry

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

// Metadata is an image's documents, decoded.
type Metadata struct {
	// Documents has the keys manifest, configData and, for a multi-platform image, imageIndex.
	Documents map[string]any
	Bytes     int64
}

// links are what an index and a manifest point to.
type links struct {
	Manifests []ocispec.Descriptor `json:"manifests"`
	Config    *ocispec.Descriptor  `json:"config"`
}

// Metadata reads the image whose manifest or index is given.
func (r *Repository) Metadata(ctx context.Context, image Document) (Metadata, error) {
	m := Metadata{Documents: map[string]any{}}
	top, err := m.addManifest(ctx, image)
	if err == nil && top.Config == nil {
		m.Documents["imageIndex"] = m.Documents["manifest"]
		platform := choose(top.Manifests)
		if platform == nil {
			return m, damageError("it has no manifest")
		}
		if image, err = r.Manifest(ctx, platform.Digest); err == nil {
			top, err = m.addManifest(ctx, image)
		}
	}
	if err != nil {
		return m, fmt.Errorf("its manifest: %w", err)
	}
	if top.Config == nil {
		return m, damageError("it has no configData")
	}
	config, err := r.Blob(ctx, *top.Config, MaxManifestBytes)
	if err == nil {
		err = m.add(ctx, "configData", config)
	}
	if err != nil {
		return m, fmt.Errorf("its configData: %w", err)
	}
	return m, nil
}

func (m *Metadata) addManifest(ctx context.Context, manifest Document) (links, error) {
	next, err := Decode[links](manifest.Data)
	if err != nil {
		return next, err
	}
	return next, m.add(ctx, "manifest", manifest.Data)
}

func (m *Metadata) add(ctx context.Context, key string, data []byte) error {
	var document map[string]any
	size := memlimit.Decoded(data)
	err := memlimit.For(ctx, size, func() error { return kjson.UnmarshalCaseSensitivePreserveInts(data, &document) })
	m.Documents[key] = document
	m.Bytes += size
	return err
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
