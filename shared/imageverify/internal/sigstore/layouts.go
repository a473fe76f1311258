package sigstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
)

const (
	bundleTypePrefix   = "application/vnd.dev.sigstore.bundle"
	signatureType      = "application/vnd.dev.cosign.artifact.sig.v1+json"
	attestationType    = "application/vnd.dev.cosign.artifact.att.v1+json"
	signaturePredicate = "https://sigstore.dev/cosign/sign/v1"
	// smallLayerBytes is what is read whatever its annotations say it holds.
	smallLayerBytes = 64 << 10
)

var validTag = regexp.MustCompile(`^\w[\w.-]*$`)

// predicateURI knows the short names of cosign's --type.
func predicateURI(name string) string {
	uri, found := map[string]string{
		"custom":           "https://cosign.sigstore.dev/attestation/v1",
		"vuln":             "https://cosign.sigstore.dev/attestation/vuln/v1",
		"slsaprovenance":   "https://slsa.dev/provenance/v0.2",
		"slsaprovenance02": "https://slsa.dev/provenance/v0.2",
		"slsaprovenance1":  "https://slsa.dev/provenance/v1",
		"spdx":             "https://spdx.dev/Document",
		"spdxjson":         "https://spdx.dev/Document",
		"cyclonedx":        "https://cyclonedx.org/bom",
		"link":             "https://in-toto.io/Link/v1",
		"openvex":          "https://openvex.dev/ns",
	}[name]
	if !found {
		return name
	}
	return uri
}

// search is one look through a repository.
type search struct {
	*Attestor
	from  *registry.Repository
	image digest.Digest
	// all is set when statements are wanted, and not one signature.
	all bool
	// predicate is the type that a statement must have. Empty means any.
	predicate string
}

type parser func(annotations map[string]string, data []byte) (*signed, error)

// Examine looks for the attestor's signature of an image or, given an attestation type, for its statements.
func (a *Attestor) Examine(ctx context.Context, from *registry.Repository, manifest ocispec.Descriptor, attestation string) evidence.Finding {
	image := manifest.Digest
	s := search{Attestor: a, from: from, image: image, all: attestation != "", predicate: predicateURI(attestation)}
	suffix, artifactType, parse := ".att", attestationType, parser(parseAttestationLayer)
	if !s.all {
		suffix, artifactType, parse = ".sig", signatureType, parseSignatureLayer
		if !a.config.AnyPredicate {
			s.predicate = signaturePredicate
		}
	}
	finding := s.examineTag(ctx, a.config.TagPrefix+registry.TagOf(image)+suffix, parse)
	if finding.Accepted && !s.all {
		return finding
	}
	finding.Add(evidence.EachReferrer(ctx, from, image, s.all, func(ctx context.Context, referrer evidence.Referrer) evidence.Finding {
		isBundle := func(layer ocispec.Descriptor) bool { return strings.HasPrefix(layer.MediaType, bundleTypePrefix) }
		switch {
		case slices.ContainsFunc(referrer.Layers, isBundle):
			return s.examineLayers(ctx, referrer.Manifest, parseBundle)
		case referrer.ArtifactType == artifactType:
			return s.examineLayers(ctx, referrer.Manifest, parse)
		}
		return evidence.Finding{}
	}))
	return finding
}

func (s *search) examineTag(ctx context.Context, tag string, parse parser) evidence.Finding {
	if !validTag.MatchString(tag) {
		return evidence.Unread(fmt.Errorf("the tag prefix %.100q is not valid", s.config.TagPrefix))
	}
	manifest, err := registry.Artifact(s.from.Tagged(ctx, tag))
	if errors.Is(err, registry.ErrMissing) {
		return evidence.Finding{}
	}
	if err != nil {
		return evidence.Unlisted("the manifest of the tag "+tag, err)
	}
	return s.examineLayers(ctx, manifest, parse)
}

func (s *search) examineLayers(ctx context.Context, manifest ocispec.Manifest, parse parser) evidence.Finding {
	// An SBOM can be megabytes. Whoever could falsify its label to have it passed over could as well delete it.
	layers := slices.DeleteFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		label := layer.Annotations["predicateType"] + manifest.Annotations["dev.sigstore.bundle.predicateType"]
		return layer.Size > smallLayerBytes && s.predicate != "" && label != "" && predicateURI(label) != s.predicate
	})
	return evidence.EachLayer(ctx, s.from, layers, s.all, func(ctx context.Context, layer ocispec.Descriptor, data []byte) evidence.Finding {
		found, err := parse(layer.Annotations, data)
		var finding evidence.Finding
		if err == nil {
			finding, err = s.examine(ctx, found)
		}
		_, isUndecided := errors.AsType[undecidedError](err)
		switch {
		case isUndecided:
			return evidence.Undecided(err)
		case err != nil:
			return evidence.Refused(err)
		}
		return finding
	})
}
