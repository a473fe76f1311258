package evidence

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

const (
	// MaxLayers is how many of one manifest are examined.
	MaxLayers = 1000
	// copies is how often a layer is in memory while it is decoded and hashed.
	copies = 4
)

// Referrer is a manifest that refers to a digest.
type Referrer struct {
	ocispec.Manifest
	// Descriptor is its own.
	Descriptor ocispec.Descriptor
}

// DescriptorOf describes a manifest.
func DescriptorOf(manifest registry.Document) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: manifest.MediaType, Digest: manifest.Digest, Size: int64(len(manifest.Data))}
}

// EachReferrer is Each for the referrers of a digest.
func EachReferrer(ctx context.Context, from *registry.Repository, subject digest.Digest, all bool, examine func(context.Context, Referrer) Finding) Finding {
	listed, listErr := from.Referrers(ctx, subject)
	finding := Each(ctx, listed, all, func(ctx context.Context, want digest.Digest) Finding {
		document, err := from.Manifest(ctx, want)
		manifest, err := registry.Artifact(document, err)
		if err != nil {
			return Unfetched(fmt.Sprintf("the referrer %.19s", want), err)
		}
		// The list is only the registry's word, and could offer what was signed for another image.
		if manifest.Subject == nil || manifest.Subject.Digest != subject {
			return Finding{}
		}
		return examine(ctx, Referrer{manifest, DescriptorOf(document)})
	})
	if listErr != nil {
		finding.Add(Unlisted("the list of referrers", listErr))
	}
	return finding
}

// Unlisted is Unfetched for a list, whose damage leaves unknown what it holds.
func Unlisted(what string, err error) Finding {
	if errors.Is(err, registry.ErrDamaged) {
		return Unread(fmt.Errorf("%s: %w", what, err))
	}
	return Unfetched(what, err)
}

// EachLayer is Each for the content of layers.
func EachLayer(
	ctx context.Context, from *registry.Repository, layers []ocispec.Descriptor, all bool, examine func(context.Context, ocispec.Descriptor, []byte) Finding,
) Finding {
	finding := Each(ctx, layers[:min(len(layers), MaxLayers)], all, func(ctx context.Context, layer ocispec.Descriptor) (finding Finding) {
		memory := copies * layer.Size
		if layer.Size > registry.MaxLayerBytes {
			memory = 0 // it is refused unread
		}
		err := memlimit.For(ctx, memory, func() error {
			data, err := from.Blob(ctx, layer, registry.MaxLayerBytes)
			if err == nil {
				finding = examine(ctx, layer, data)
			}
			return err
		})
		if err != nil {
			return Unfetched(fmt.Sprintf("the layer %.19s", layer.Digest), err)
		}
		return finding
	})
	if len(layers) > MaxLayers {
		finding.Add(Unread(fmt.Errorf("a manifest is over the limit of %d layers", MaxLayers)))
	}
	return finding
}
