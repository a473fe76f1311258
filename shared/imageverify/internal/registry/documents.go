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
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

const (
	// MaxManifestBytes also holds for an image's configuration and a list of referrers.
	MaxManifestBytes = 2 << 20
	// MaxLayerBytes is for a signature or an attestation.
	MaxLayerBytes = 10 << 20
	// maxSharedBytes is the largest blob that is kept for other callers.
	maxSharedBytes = 256 << 10
	// smallBodyBytes is what is read without asking for room.
	smallBodyBytes = 64 << 10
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
	// The registry chooses the path of a next page, which must not pass for a document that was checked against its digest.
	key := memo.Parts(nil).With(r.key).Text(path, accept, want.String()).Number(int(limit)).Key()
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
	data, err := readBody(response, limit)
	if err != nil {
		return document, err
	}
	if want == "" {
		want = digest.FromBytes(data)
	} else if want.Algorithm().FromBytes(data) != want {
		return document, damageError("mismatched digest")
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return Document{MediaType: strings.Clone(mediaType), Digest: want, Data: data, next: nextPage(response)}, nil
}

// readBody finds room for a large body first, since hundreds can arrive at once from hosts that requesters chose.
func readBody(response *http.Response, limit int64) ([]byte, error) {
	if response.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, min(limit+1, smallBodyBytes)))
	if err == nil && len(data) == smallBodyBytes {
		size := limit
		if response.ContentLength > 0 {
			size = response.ContentLength
		}
		body := bytes.NewBuffer(data)
		grow := func() error {
			body.Grow(int(size) - len(data) + 1 + bytes.MinRead)
			return nil
		}
		if err := memlimit.For(response.Request.Context(), limit, grow); err != nil {
			return nil, err
		}
		_, err = body.ReadFrom(io.LimitReader(response.Body, limit+1-smallBodyBytes))
		data = body.Bytes()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading from %s: %w", response.Request.URL.Host, err)
	case int64(len(data)) > limit:
		return nil, tooLarge(limit)
	}
	return data, nil
}
