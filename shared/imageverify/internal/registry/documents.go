package registry

import (
	"bytes"
	"context"
	_ "crypto/sha512" // for digests
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
)

const (
	// MaxManifestBytes also holds for an image's configuration and a list of referrers.
	MaxManifestBytes = 2 << 20
	// MaxLayerBytes is for a signature or an attestation.
	MaxLayerBytes = 10 << 20
	// maxSharedBytes is the largest blob that is kept for other callers.
	maxSharedBytes = 256 << 10
	maxJSONValues  = 32_768

	digestHeader  = "Docker-Content-Digest"
	manifestTypes = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest +
		", application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)

var (
	// ErrDamaged matches when the registry answered, but not with what was asked for. Asking again will not help.
	ErrDamaged = errors.New("damaged")
	// ErrMissing is a kind of ErrDamaged.
	ErrMissing error = damageError("not found")
	// ErrTooLarge is another.
	ErrTooLarge error = damageError("over the limit")
)

type damageError string

func (e damageError) Error() string { return string(e) }

func (damageError) Is(target error) bool { return target == ErrDamaged }

func tooLarge(limit int64) error { return fmt.Errorf("%w of %d bytes", ErrTooLarge, limit) }

// Document must not be modified.
type Document struct {
	MediaType string
	Digest    digest.Digest
	Data      []byte
	// next is the path of a list's next page.
	next string
}

// Decode decodes JSON that a stranger wrote. Since a tiny value can take a hundred times its text, their number is limited.
func Decode[T any](data []byte) (value T, err error) {
	if err := CheckValues(data); err != nil {
		return value, err
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &value); err != nil {
		return value, damageError(err.Error())
	}
	return value, nil
}

// CheckValues is the limit of Decode.
func CheckValues(data []byte) error {
	if bytes.Count(data, []byte(",")) >= maxJSONValues {
		return fmt.Errorf("%w of %d JSON values", ErrTooLarge, maxJSONValues)
	}
	return nil
}

func (r *Repository) path(kind, name string) string {
	return "/v2/" + r.access.Path + "/" + kind + "/" + name
}

// Resolve asks the registry what a tag points to. It tries HEAD first, which rate limits do not count.
func (r *Repository) Resolve(ctx context.Context, tag string) (resolved digest.Digest, err error) {
	err = r.send(ctx, &call{method: http.MethodHead, path: r.path("manifests", tag), accept: manifestTypes, read: func(response *http.Response) error {
		resolved = digest.Digest(response.Header.Get(digestHeader))
		return nil
	}})
	switch {
	case err == nil && resolved.Validate() == nil:
		return resolved, nil
	case err == nil, statusOf(err) == http.StatusMethodNotAllowed:
		manifest, err := r.get(ctx, r.path("manifests", tag), manifestTypes, "", MaxManifestBytes)
		return manifest.Digest, err
	case statusOf(err) == http.StatusNotFound:
		return "", ErrMissing
	}
	return "", err
}

// Tagged returns the manifest under a tag.
func (r *Repository) Tagged(ctx context.Context, tag string) (Document, error) {
	return r.shared(ctx, r.path("manifests", tag), manifestTypes, "", MaxManifestBytes)
}

// Manifest returns a manifest or an index.
func (r *Repository) Manifest(ctx context.Context, want digest.Digest) (Document, error) {
	if err := want.Validate(); err != nil {
		return Document{}, damageError(err.Error())
	}
	return r.shared(ctx, r.path("manifests", want.String()), manifestTypes, want, MaxManifestBytes)
}

// Blob returns a blob, which must not be modified.
func (r *Repository) Blob(ctx context.Context, blob ocispec.Descriptor, limit int64) ([]byte, error) {
	if err := blob.Digest.Validate(); err != nil {
		return nil, damageError(err.Error())
	}
	if blob.Size > limit {
		return nil, tooLarge(limit)
	}
	get := r.shared
	if blob.Size > maxSharedBytes {
		get = r.get
	}
	document, err := get(ctx, r.path("blobs", blob.Digest.String()), "*/*", blob.Digest, max(blob.Size, 0))
	if errors.Is(err, ErrTooLarge) {
		err = damageError("longer than its manifest says")
	}
	return document.Data, err
}

func (r *Repository) shared(ctx context.Context, path, accept string, want digest.Digest, limit int64) (Document, error) {
	key := memo.Parts(nil).With(r.key).Text(path).Number(int(limit)).Key()
	if r.fresh {
		r.client.documents.Forget(key)
	}
	return r.client.documents.Get(ctx, key, nil, func(ctx context.Context) (memo.Loaded[Document], error) {
		document, err := r.get(ctx, path, accept, want, limit)
		return memo.Loaded[Document]{Value: document, Bytes: int64(cap(document.Data) + len(document.next)), Lifetime: memo.Briefly}, err
	})
}

// get checks a document against want or, for a manifest without it, against the digest that the registry gives.
func (r *Repository) get(ctx context.Context, path, accept string, want digest.Digest, limit int64) (document Document, err error) {
	err = r.send(ctx, &call{method: http.MethodGet, path: path, accept: accept, read: func(response *http.Response) error {
		if claimed := digest.Digest(response.Header.Get(digestHeader)); want == "" && accept == manifestTypes && claimed.Validate() == nil {
			want = claimed
		}
		document, err = read(response, want, limit)
		return err
	}})
	if statusOf(err) == http.StatusNotFound {
		return document, ErrMissing
	}
	return document, err
}

func read(response *http.Response, want digest.Digest, limit int64) (document Document, err error) {
	if response.ContentLength > limit {
		return document, tooLarge(limit)
	}
	body := bytes.NewBuffer(make([]byte, 0, max(response.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(response.Body, limit+1)); err != nil {
		return document, fmt.Errorf("reading from %s: %w", response.Request.URL.Host, err)
	}
	if int64(body.Len()) > limit {
		return document, tooLarge(limit)
	}
	if want == "" {
		want = digest.FromBytes(body.Bytes())
	} else if want.Algorithm().FromBytes(body.Bytes()) != want {
		return document, damageError("mismatched digest")
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return Document{MediaType: strings.Clone(mediaType), Digest: want, Data: body.Bytes(), next: nextPage(response)}, nil
}
