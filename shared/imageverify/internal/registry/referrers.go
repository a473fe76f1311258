package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// MaxReferrers is how many are examined for one digest.
	MaxReferrers = 1000
	maxPages     = 100
)

// TagOf returns sha256-<hex>, the tag that stands for a digest.
func TagOf(subject digest.Digest) string { return strings.Replace(subject.String(), ":", "-", 1) }

// Referrers lists the manifests that refer to a digest. With an error it still returns those that it found.
//
// It leaves out their artifact types, which cosign and some registries list wrongly. Only the manifest is right.
func (r *Repository) Referrers(ctx context.Context, subject digest.Digest) (found []digest.Digest, err error) {
	page, err := r.shared(ctx, r.path("referrers", subject.String()), ocispec.MediaTypeImageIndex, "", MaxManifestBytes)
	if lacksReferrersAPI(page, err) {
		page, err = r.Tagged(ctx, TagOf(subject))
		if errors.Is(err, ErrMissing) {
			return nil, nil
		}
	}
	for pages := 1; err == nil; pages++ {
		index, failure := Decode[struct {
			Manifests []struct {
				Digest digest.Digest `json:"digest"`
			} `json:"manifests"`
		}](page.Data)
		for _, manifest := range index.Manifests {
			found = append(found, manifest.Digest)
		}
		switch {
		case len(found) > MaxReferrers:
			return found[:MaxReferrers], fmt.Errorf("%w of %d", ErrTooLarge, MaxReferrers)
		case failure != nil || page.next == "":
			return found, failure
		case pages == maxPages:
			return found, fmt.Errorf("%w of %d pages", ErrTooLarge, maxPages)
		}
		page, err = r.shared(ctx, page.next, ocispec.MediaTypeImageIndex, "", MaxManifestBytes)
	}
	return found, err
}

// lacksReferrersAPI knows the ways in which older registries, and the proxies before them, answer a path that is new to them.
func lacksReferrersAPI(page Document, err error) bool {
	switch statusOf(err) {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		return true
	}
	return errors.Is(err, ErrMissing) || err == nil && !strings.HasSuffix(page.MediaType, "json")
}

// nextPage keeps only the path and query of a Link, so that it cannot lead to another host.
func nextPage(response *http.Response) string {
	for link := range strings.SplitSeq(strings.Join(response.Header.Values("Link"), ","), "<") {
		target, parameters, _ := strings.Cut(link, ">")
		if next, err := response.Request.URL.Parse(target); err == nil && next.Opaque == "" && strings.Contains(parameters, "next") {
			return next.RequestURI()
		}
	}
	return ""
}

// Artifact returns a referrer or the manifest under a tag, with ArtifactType filled in.
func Artifact(document Document, err error) (ocispec.Manifest, error) {
	if err != nil {
		return ocispec.Manifest{}, err
	}
	manifest, err := Decode[ocispec.Manifest](document.Data)
	manifest.ArtifactType = cmp.Or(manifest.ArtifactType, manifest.Config.MediaType)
	return manifest, err
}
