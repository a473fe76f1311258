package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/deploy/crds"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// Kubectl runs kubectl as the administrator. It returns standard output and error together, and on failure the
// error holds them too.
func (c *Cluster) Kubectl(stdin string, args ...string) (string, error) {
	flags := []string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.kubectlCache(), "--request-timeout=" + Patience.String()}
	cmd := command("", c.kubectl, slices.Concat(flags, args)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// MustKubectl is Kubectl that ends the test on failure.
func (c *Cluster) MustKubectl(t T, stdin string, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(stdin, args...)
	Check(t, err)
	return out
}

// Apply runs `kubectl apply` on YAML, and deletes the objects when the test ends. Use [Cluster.NewNamespace] for
// namespaces.
func (c *Cluster) Apply(t T, yaml string) string {
	t.Helper()
	t.Cleanup(func() {
		remove := func() error {
			_, err := c.Kubectl(yaml, "delete", "--ignore-not-found", "--wait=false", "--filename=-")
			return err
		}
		if err := remove(); err != nil && c.APIServer.Running() {
			// A webhook whose server the test has killed may be in the way.
			c.RemoveWebhooksAndLeases(t)
			if err := remove(); err != nil {
				t.Logf("cannot clean up: %v", err)
			}
		}
	})
	return c.MustKubectl(t, yaml, "apply", "--filename=-")
}

// NewNamespace creates a namespace with a new name and the given labels, each written as key=value.
func (c *Cluster) NewNamespace(t T, labels ...string) string {
	t.Helper()
	name, labelMap := "test-"+strings.ToLower(rand.Text()[:8]), map[string]string{}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		labelMap[key] = value
	}
	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
	object := map[string]any{"metadata": map[string]any{"name": name, "labels": labelMap}}
	Check(t, c.Client.Create(context.Background(), ref, object, nil))
	return name
}

// InstallRoles creates Plimsoll's namespace, and the ServiceAccounts and roles of all its services.
func (c *Cluster) InstallRoles(t T) {
	t.Helper()
	c.MustKubectl(t, "", "create", "namespace", Namespace)
	c.MustKubectl(t, "", "apply", "--server-side", "--filename", filepath.Join(Chart(t), "rbac"))
}

// InstallCRDs installs Plimsoll's CRDs and waits until they are served.
func (c *Cluster) InstallCRDs(t T) {
	t.Helper()
	c.MustKubectl(t, string(crds.YAML()), "apply", "--server-side", "--filename=-")
	c.AwaitCRDs(t)
}

// AwaitCRDs waits until every CRD is served.
func (c *Cluster) AwaitCRDs(t T) {
	t.Helper()
	Eventually(t, "the CRDs to be established", func() error {
		_, err := c.Kubectl("", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
		return err
	})
	// kubectl would resolve short names from what it discovered before.
	Check(t, os.RemoveAll(c.kubectlCache()))
}

func (c *Cluster) kubectlCache() string { return filepath.Join(c.dir, "kubectl") }

// RemoveWebhooksAndLeases deletes what a killed admission leaves behind.
func (c *Cluster) RemoveWebhooksAndLeases(t T) {
	t.Helper()
	if !c.APIServer.Running() {
		return
	}
	const ours = "?labelSelector=app.kubernetes.io/managed-by%3Dplimsoll"
	c.DeleteCollection(t, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"+ours)
	c.DeleteCollection(t, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"+ours)
	c.DeleteCollection(t, "/apis/coordination.k8s.io/v1/namespaces/"+Namespace+"/leases")
}

// DeleteCollection deletes all the objects at an API path, which may have a selector.
func (c *Cluster) DeleteCollection(t T, path string) {
	t.Helper()
	_, err := c.Client.Raw(context.Background(), http.MethodDelete, path, nil, 64<<20)
	Check(t, err)
}

// RemoveBackgroundLease deletes the Lease of a killed process, so that the next need not wait for it to expire.
func (c *Cluster) RemoveBackgroundLease(t T) {
	t.Helper()
	Check(t, c.removeLease("background"))
}

// RemoveDecryptionLease is RemoveBackgroundLease for decryption.
func (c *Cluster) RemoveDecryptionLease(t T) {
	t.Helper()
	Check(t, c.removeLease("decryption"))
}

func (c *Cluster) removeLease(service string) error {
	_, err := c.Kubectl("", "delete", "lease", "plimsoll-"+service, "--namespace="+Namespace, "--ignore-not-found")
	return err
}
