package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

func TestUpVerifiesImagesInACluster(t *testing.T) {
	cluster, registry, key := env.Cluster(t), startRegistry(t), imagetest.NewKey()
	t.Cleanup(func() { cluster.RemoveWebhooksAndLeases(t) })
	t.Setenv("SSL_CERT_FILE", registry.CAFile)
	env.Binary(t, "plimsoll-image-verifier")
	signed, unsigned := pushImage(registry, "signed"), pushImage(registry, "unsigned")
	signed.Sign(key, imagetest.Bundle, nil)
	start := func(flags ...string) upRig {
		up := launchUp(t, t.TempDir(), append(flags, "--kubeconfig", cluster.Kubeconfig, "--webhook-host", "127.0.0.1", "--services", "admission,image-verifier")...)
		up.ready(t)
		return up
	}
	awaitRefusal := func(up upRig, image imagetest.Image, text string) {
		up.Await(t, image.Tagged+" to be refused", func() error {
			_, err := tryImage(cluster, "default", image.Tagged)
			return admissionRefusal(err, text)
		})
	}
	expectVerified := func(up upRig) {
		awaitRefusal(up, unsigned, "signatures")
		up.Await(t, "the signed image to be pinned", func() error { return imagePinned(cluster, "default", signed) })
	}

	named := harness.SignedImagesPolicy("signed", registry.Host, key.PEM)
	cluster.Apply(t, named)
	up := start()
	expectVerified(up)
	status := harness.StartProcess(t, env.Binary(t, "plimsoll"), "status", "--state-dir", up.dir)
	if status.Wait(t); !regexp.MustCompile(`image-verifier +\S+ +reachable`).MatchString(status.Log(t)) {
		t.Errorf("the status lacks the verifier:\n%s", status.Log(t))
	}

	// Under a wildcard it is the requester who chooses the host.
	cluster.Apply(t, strings.Replace(named, registry.Host+"/*", "*", 1))
	awaitRefusal(up, signed, "--lookup-allow-registries")
	up.Stop(t)
	expectVerified(start("--set", "image-verifier.lookup-allow-registries="+registry.Host))
}
