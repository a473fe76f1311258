package imagetest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Image is a manifest in a Registry.
type Image struct {
	// Name is host/repository, Tagged adds the tag, and Pinned the digest instead.
	Name, Tagged, Pinned string
	Digest               string
	Descriptor           ocispec.Descriptor

	registry   *Registry
	repository string
}

// Layer is one layer of what is attached to an image.
type Layer struct {
	MediaType   string
	Data        []byte
	Annotations map[string]string
}

// Push pushes an image without layers. Its digest depends on config alone, which is JSON. Pushing to a tag again moves it.
func (r *Registry) Push(repository, tag, config string) Image {
	manifest := r.manifest(repository, Layer{MediaType: ocispec.MediaTypeImageConfig, Data: []byte(config)}, nil)
	return r.PushManifest(repository, tag, manifest.MediaType, encode(manifest))
}

// PushManifest pushes any manifest or index. The tag may be empty.
func (r *Registry) PushManifest(repository, tag, mediaType string, data []byte) Image {
	descriptor := content.NewDescriptorFromBytes(mediaType, data)
	name, digest := r.Host+"/"+repository, descriptor.Digest.String()
	r.call(http.MethodPut, repository+"/manifests/"+cmp.Or(tag, digest), mediaType, data)
	return Image{Name: name, Tagged: name + ":" + tag, Pinned: name + "@" + digest, Digest: digest, Descriptor: descriptor, registry: r, repository: repository}
}

func (r *Registry) pushBlob(repository string, layer Layer) ocispec.Descriptor {
	descriptor := content.NewDescriptorFromBytes(layer.MediaType, layer.Data)
	descriptor.Annotations = layer.Annotations
	r.call(http.MethodPost, repository+"/blobs/uploads/?digest="+descriptor.Digest.String(), "application/octet-stream", layer.Data)
	return descriptor
}

func (r *Registry) manifest(repository string, config Layer, layers []Layer) ocispec.Manifest {
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: r.pushBlob(repository, config), Layers: []ocispec.Descriptor{},
	}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, r.pushBlob(repository, layer))
	}
	return manifest
}

// In returns the image as seen from another repository, where signatures can then be put.
func (i Image) In(registry *Registry, repository string) Image {
	i.registry, i.repository = registry, repository
	return i
}

// Tag returns sha256-<hex>, from which the tags of signatures are made.
func (i Image) Tag() string { return strings.Replace(i.Digest, ":", "-", 1) }

// Append adds layers to the manifest under a tag, as cosign's tag layout does.
func (i Image) Append(tag string, layers ...Layer) {
	i.registry.attaching.Lock()
	defer i.registry.attaching.Unlock()
	manifest := i.registry.manifest(i.repository, Layer{MediaType: ocispec.MediaTypeImageConfig, Data: []byte("{}")}, layers)
	manifest.Layers = append(read[ocispec.Manifest](i, tag).Layers, manifest.Layers...)
	i.registry.PushManifest(i.repository, tag, manifest.MediaType, encode(manifest))
}

// Refer pushes a referrer of the image.
func (i Image) Refer(artifactType string, layers ...Layer) Image {
	i.registry.attaching.Lock()
	defer i.registry.attaching.Unlock()
	manifest := i.registry.manifest(i.repository, Layer{MediaType: ocispec.MediaTypeEmptyJSON, Data: []byte("{}")}, layers)
	manifest.ArtifactType, manifest.Subject = artifactType, &i.Descriptor
	referrer := i.registry.PushManifest(i.repository, "", manifest.MediaType, encode(manifest))
	if i.registry.options.NoReferrersAPI {
		index := read[ocispec.Index](i, i.Tag())
		index.SchemaVersion, index.MediaType = 2, ocispec.MediaTypeImageIndex
		index.Manifests = append(index.Manifests, referrer.Descriptor)
		i.registry.PushManifest(i.repository, i.Tag(), index.MediaType, encode(index))
	}
	return referrer
}

func read[T ocispec.Manifest | ocispec.Index](i Image, tag string) (document T) {
	if data := i.registry.call(http.MethodGet, i.repository+"/manifests/"+tag, "", nil); data != nil {
		must(data, json.Unmarshal(data, &document))
	}
	return document
}
