package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

// bridgeAddress is the node's own on the Pods' network.
const bridgeAddress = "10.88.0.1"

// demandSignatures runs a registry that the Pods can reach, and enforces a policy on its images until the step ends.
// The policy uses no cache, so the request that it returns always reaches the verifier.
func (r *rig) demandSignatures(t *testing.T) (signed request) {
	t.Helper()
	registry, key := imagetest.Start(imagetest.Options{PlainHTTP: true}), imagetest.NewKey()
	t.Cleanup(registry.Close)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", bridgeAddress+":0")
	harness.Check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: registry.Handler}}
	server.Start()
	t.Cleanup(server.Close)
	host := listener.Addr().String()

	good, bad := registry.Push("shop/good", "v1", `{}`), registry.Push("shop/bad", "v1", `{"config": {}}`)
	good.Sign(key, imagetest.Bundle, nil)
	policy := harness.SignedImagesPolicy("signed", host, key.PEM, `"useCache": false`, `"imageRegistryCredentials": {"allowInsecureRegistry": true}`)
	r.mustEventually(t, "apply", "--filename="+harness.WriteFile(t, "policy.json", policy))
	t.Cleanup(func() { r.MustKubectl(t, "", "delete", "clusterpolicy/signed") })
	r.MustKubectl(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "clusterpolicy/signed")

	try := func(ctx context.Context, image imagetest.Image) (string, error) {
		body := `{"metadata": {"name": "load"}, "spec": {"containers": [{"name": "app", "image": "` +
			strings.Replace(image.Tagged, registry.Host, host, 1) + `"}]}}`
		answer, err := r.Client.Raw(ctx, http.MethodPost, "/api/v1/namespaces/default/pods?dryRun=All", []byte(body), 1<<20)
		return string(answer), err
	}
	signed = func(ctx context.Context) error {
		pod, err := try(ctx, good)
		if err == nil && !strings.Contains(pod, ":v1@"+good.Digest) {
			return fmt.Errorf("%w: a signed image was not pinned", errWrongVerdict)
		}
		return err
	}
	unsigned := func(ctx context.Context) error {
		_, err := try(ctx, bad)
		return refusedBy(err, "failed to verify image")
	}
	eventually(t, "signatures to be demanded", func() error { return errors.Join(signed(t.Context()), unsigned(t.Context())) })
	return signed
}

// verifyImages needs no flag for a private address, because the policy names it.
func (r *rig) verifyImages(t *testing.T) { r.demandSignatures(t) }
