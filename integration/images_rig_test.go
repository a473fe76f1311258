package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

const imageUnverified = "failed to verify image"

func startRegistry(t *testing.T) *imagetest.Registry {
	registry := imagetest.Start(imagetest.Options{})
	t.Cleanup(registry.Close)
	return registry
}

// pushImage pushes an image that no other has the digest of.
func pushImage(registry *imagetest.Registry, name string) imagetest.Image {
	return registry.Push("shop/"+name, "v1", fmt.Sprintf(`{"config": {"User": %q}}`, name))
}

// tryImage creates a Pod as a dry run, and returns its image as admitted.
func tryImage(cluster *harness.Cluster, namespace, image string, pullSecrets ...corev1.LocalObjectReference) (string, error) {
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}, ImagePullSecrets: pullSecrets}}
	pod.Name = "web"
	body, err := json.Marshal(pod)
	if err == nil {
		body, err = cluster.Client.Raw(context.Background(), http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", body, 1<<20)
	}
	if err == nil {
		err = json.Unmarshal(body, &pod)
	}
	return pod.Spec.Containers[0].Image, err
}

// imagePinned returns nil if a Pod with an image's tag is admitted with its digest.
func imagePinned(cluster *harness.Cluster, namespace string, image imagetest.Image, pullSecrets ...corev1.LocalObjectReference) error {
	got, err := tryImage(cluster, namespace, image.Tagged, pullSecrets...)
	if want := image.Tagged + "@" + image.Digest; err == nil && got != want {
		return fmt.Errorf("the Pod has the image %s, want %s", got, want)
	}
	return err
}

// cosign is the real program, with a key pair of its own.
type cosign struct {
	dir       string
	variables []string
	publicKey string
}

func newCosign(t *testing.T, registry *imagetest.Registry) *cosign {
	t.Helper()
	// cosign looks for Sigstore's public root even when it needs none. This proxy keeps that on loopback.
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(proxy.Close)
	c := &cosign{dir: t.TempDir()}
	c.variables = []string{"HOME=" + c.dir, "COSIGN_PASSWORD=", "COSIGN_EXPERIMENTAL=1", "SSL_CERT_FILE=" + registry.CAFile, "HTTPS_PROXY=" + proxy.URL}
	c.run(t, "generate-key-pair")
	key, err := os.ReadFile(filepath.Join(c.dir, "cosign.pub"))
	harness.Check(t, err)
	c.publicKey = string(key)
	return c
}

func (c *cosign) run(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), env.Tool(t, "cosign"), args...)
	cmd.Dir, cmd.Env = c.dir, c.variables
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

func (c *cosign) sign(t *testing.T, image imagetest.Image, flags ...string) imagetest.Image {
	t.Helper()
	c.run(t, append([]string{"sign", "--key=cosign.key", "--yes", "--use-signing-config=false", "--tlog-upload=false", image.Pinned}, flags...)...)
	return image
}
