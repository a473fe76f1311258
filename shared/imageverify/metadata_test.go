package imageverify

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func askMetadata(reference string) policy.ImageQuery {
	query := ask(reference, nil)
	query.Metadata = true
	return query
}

func decode(text string) (value any) {
	must(0, kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &value))
	return value
}

func TestMetadata(t *testing.T) {
	r := newRig(t)
	single, arm := r.registry.Push("shop/web", "latest", `{"user":"amd"}`), r.registry.Push("shop/web", "arm", `{"user":"arm"}`)
	listed := func(image imagetest.Image, architecture string) string {
		return fmt.Sprintf(`{"digest":%q,"size":%d,"platform":{"os":"linux","architecture":%q}}`, image.Digest, image.Descriptor.Size, architecture)
	}
	index := `{"manifests":[` + listed(arm, "arm64") + "," + listed(single, "amd64") + `]}`
	multi := r.registry.PushManifest("shop/web", "multi", ocispec.MediaTypeImageIndex, []byte(index))
	// Some registries give no digest.
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		answer := httptest.NewRecorder()
		r.registry.Handler.ServeHTTP(answer, request)
		_, _ = w.Write(answer.Body.Bytes())
		return true
	})
	for suffix, test := range map[string]struct{ tag, identifier, digest string }{
		"":                        {"latest", "latest", single.Digest},
		":multi":                  {"multi", "multi", multi.Digest},
		":multi@" + single.Digest: {"multi", single.Digest, single.Digest},
		"@" + single.Digest:       {"", single.Digest, single.Digest},
	} {
		want := map[string]any{
			"image": single.Name + suffix, "resolvedImage": single.Name + "@" + test.digest, "registry": r.registry.Host, "repository": "shop/web",
			"tag": test.tag, "identifier": test.identifier, "digest": test.digest, "configData": map[string]any{"user": "amd"},
			"manifest": decode(fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"layers":[],"config":{"mediaType":%q,"digest":%q,"size":14}}`,
				ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageConfig, digest.FromString(`{"user":"amd"}`))),
		}
		if test.digest == multi.Digest {
			want["imageIndex"] = decode(index)
		}
		if diff := cmp.Diff(want, r.expect(suffix, askMetadata(single.Name+suffix), "").Metadata); diff != "" {
			t.Errorf("%s (-want +got):\n%s", suffix, diff)
		}
	}
}

func TestMetadataOfBadImages(t *testing.T) {
	r := newRig(t)
	r.registry.Push("web", "altered", `{"a":1}`)
	r.answer(digest.FromString(`{"a":1}`).String(), http.StatusOK, `{"a":2}`)
	r.registry.Push("web", "large", strings.Repeat(" ", registry.MaxManifestBytes)+"{}")
	for tag, manifest := range map[string]string{
		"empty": `{"manifests":[]}`, "text": "text", "odd": `{"config":{"digest":"../x"}}`, "partial": fmt.Sprintf(`{"config":{"digest":%q}}`, digest.FromString("x")),
	} {
		r.registry.PushManifest("web", tag, ocispec.MediaTypeImageManifest, []byte(manifest))
	}
	for tag, want := range map[string]string{
		"altered": "its configData: mismatched digest",
		"large":   "its configData: over the limit of 2097152 bytes",
		"empty":   "it has no manifest",
		"text":    "its manifest: invalid character",
		"odd":     "its configData: invalid checksum digest format",
		"partial": "its configData: not found",
		"a b":     "invalid reference format",
	} {
		if err := r.errorOf(tag, askMetadata(r.registry.Host+"/web:"+tag), want); errors.Is(err, policy.ErrNotFound) {
			t.Errorf("%s passes for a missing image", tag)
		}
	}
}
