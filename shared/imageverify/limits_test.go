package imageverify

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
)

func padded(data []byte, size int) []byte {
	return append(data, bytes.Repeat([]byte(" "), size-len(data))...)
}

func TestLayerLimit(t *testing.T) {
	r := newRig(t)
	attach := func(size int, label string) imagetest.Image {
		image := r.push()
		image.Attest(r.key, imagetest.Tags, scanType, "1")
		data := padded(r.key.Envelope(image.Statement(scanType, "2", nil)), size)
		image.Append(image.Tag()+".att", imagetest.Layer{MediaType: imagetest.EnvelopeType, Data: data, Annotations: map[string]string{"predicateType": label}})
		return image
	}
	if got := predicatesOf(r.expect("at the limit", askStatements(attach(registry.MaxLayerBytes, scanType).Pinned, keyAttestor(r.key)), "")); got != "12" {
		t.Errorf("the predicates are %s", got)
	}
	// The one that is not read might be the one that fails the conditions.
	r.expect("over it", askStatements(attach(registry.MaxLayerBytes+1, scanType).Pinned, keyAttestor(r.key)), "over the limit of 10485760 bytes")
	r.expect("over it, of another type", askStatements(attach(registry.MaxLayerBytes+1, "https://spdx.dev/Document").Pinned, keyAttestor(r.key)), "")

	image := r.push()
	image.Append(image.Tag()+".sig", imagetest.SignatureLayer(make([]byte, registry.MaxLayerBytes+1), []byte("x")))
	r.expect("a signature", ask(image.Pinned, keyAttestor(r.key)), "over the limit of 10485760 bytes")
	image.Sign(r.key, imagetest.Tags, nil)
	query := ask(image.Pinned, keyAttestor(r.key))
	query.NoCache = true
	r.expect("beside a good one", query, "")
}

func TestManifestLimit(t *testing.T) {
	r := newRig(t)
	for size, refusal := range map[int]string{registry.MaxManifestBytes: "", registry.MaxManifestBytes + 1: "over the limit of 2097152 bytes"} {
		image := r.registry.PushManifest("big", "", "application/vnd.oci.image.manifest.v1+json", padded([]byte("{}"), size))
		image.Sign(r.key, imagetest.Tags, nil)
		r.expect(fmt.Sprint(size), ask(image.Pinned, keyAttestor(r.key)), refusal)
	}
	for values, refusal := range map[int]string{32_768: "", 32_769: "over the limit of 32768 JSON values"} {
		image := r.registry.PushManifest("big", "", "application/vnd.oci.image.manifest.v1+json", []byte(`{"a":[0`+strings.Repeat(",0", values-1)+`]}`))
		image.Sign(r.key, imagetest.Tags, nil)
		r.expect(fmt.Sprint(values), ask(image.Pinned, keyAttestor(r.key)), refusal)
	}
}

func TestCountLimits(t *testing.T) {
	r := newRig(t)
	for extra, refusal := range []string{"", "over the limit of 1000"} {
		image := r.push()
		image.Append(image.Tag()+".sig", slices.Repeat([]imagetest.Layer{{Data: []byte("x")}}, evidence.MaxLayers-1+extra)...)
		image.Sign(r.key, imagetest.Tags, nil)
		r.expect("layers", ask(image.Pinned, keyAttestor(r.key)), refusal)

		image = r.push()
		image.Attest(r.key, imagetest.Tags, scanType, "1")
		listed := slices.Repeat([]string{fmt.Sprintf(`{"digest":%q}`, image.Digest)}, registry.MaxReferrers+extra)
		r.answer("/referrers/", http.StatusOK, `{"manifests":[`+strings.Join(listed, ",")+`]}`)
		r.expect("referrers", askStatements(image.Pinned, keyAttestor(r.key)), refusal)
		r.registry.Intercept(nil)
	}
	r.expectError("a long reference", ask(r.registry.Host+"/"+strings.Repeat("a", maxReferenceBytes), nil), "over the limit of 1024 bytes")
}

func TestEnvelopeAndPageLimits(t *testing.T) {
	r := newRig(t)
	for extra, refusal := range []string{"", "over the limit of"} {
		image := r.push()
		envelope := bytes.Replace(r.key.Envelope(image.Statement(scanType, "1", nil)), []byte(`[{"sig"`), []byte("["+strings.Repeat(`{"sig":"AA=="},`, 7+extra)+`{"sig"`), 1)
		image.Append(image.Tag()+".att", imagetest.Layer{MediaType: imagetest.EnvelopeType, Data: envelope})
		r.expect("signatures in an envelope", askStatements(image.Pinned, keyAttestor(r.key)), refusal)

		image = r.push()
		image.Attest(r.key, imagetest.Tags, scanType, "1")
		r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
			if !strings.Contains(request.URL.Path, "/referrers/") {
				return false
			}
			if earlier := request.URL.RawQuery; len(earlier) < 99+extra {
				w.Header().Set("Link", "<?x"+earlier+`>; rel="next"`)
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, "{}")
			return true
		})
		r.expect("pages", askStatements(image.Pinned, keyAttestor(r.key)), refusal)
		r.registry.Intercept(nil)
	}
}
