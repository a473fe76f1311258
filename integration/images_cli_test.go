package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

// runWithRegistry runs the CLI, which trusts the registry and has none of the developer's logins.
func runWithRegistry(t *testing.T, registry *imagetest.Registry, code int, want string, args ...string) {
	t.Helper()
	cli := harness.StartProcess(t, "env", append([]string{"SSL_CERT_FILE=" + registry.CAFile, "DOCKER_CONFIG=" + t.TempDir(), env.Binary(t, "plimsoll")}, args...)...)
	if got := cli.Wait(t); got != code || !strings.Contains(cli.Log(t), want) {
		t.Errorf("plimsoll %s exited with %d, want %d and %q in:\n%s", strings.Join(args, " "), got, code, want, cli.Log(t))
	}
}

func imagePod(image string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [{"name": "app", "image": %q}]}}`, image)
}

const imageRunsAsSigned = `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: user}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "image.GetMetadata(object.spec.containers[0].image).config.config.User == 'signed'", message: Another user}]
`

const imageUserWithDefault = `apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: not-root}
spec:
  rules:
    - name: user
      match: {any: [{resources: {kinds: [Pod]}}]}
      context:
        - {name: data, imageRegistry: {reference: "{{ request.object.spec.containers[0].image }}"}}
        - {name: user, variable: {jmesPath: data.configData.config.User, default: app}}
      validate: {deny: {conditions: {any: [{key: "{{ user }}", operator: Equals, value: root}]}}}
`

func TestImagesWithoutACluster(t *testing.T) {
	registry, key := startRegistry(t), imagetest.NewKey()
	signed, unsigned := pushImage(registry, "signed"), pushImage(registry, "unsigned")
	signed.Sign(key, imagetest.Bundle, nil)
	policy := harness.WriteFile(t, "signed.json", harness.SignedImagesPolicy("signed", registry.Host, key.PEM))
	metadata := harness.WriteFile(t, "user.yaml", imageRunsAsSigned)

	t.Run("the CLI", func(t *testing.T) {
		good, bad := harness.WriteFile(t, "pod.json", imagePod(signed.Tagged)), harness.WriteFile(t, "pod.json", imagePod(unsigned.Tagged))
		test := harness.WriteFile(t, "kyverno-test.yaml", fmt.Sprintf(`apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: signed}
policies: [%q]
resources: [%q]
results: [{policy: signed, rule: signed, resources: [web], result: pass}]
`, policy, good))
		mock := harness.WriteFile(t, "context.yaml", fmt.Sprintf(`apiVersion: cli.kyverno.io/v1alpha1
kind: Context
spec: {images: [{image: %q, digest: %q, config: {config: {User: signed}}}]}
`, unsigned.Tagged, unsigned.Digest))

		runWithRegistry(t, registry, 1, "error: 1", "apply", metadata, "-r", good)
		runWithRegistry(t, registry, 1, "--lookup-allow-registries", "apply", policy, "-r", good, "--lookup-allow-registries=")
		runWithRegistry(t, registry, 0, "pass: 1", "apply", metadata, "-r", bad, "--context-file", mock, "--registry")
		if n := registry.Requests.Load(); n > 0 {
			t.Errorf("the registry has had %d requests", n)
		}
		runWithRegistry(t, registry, 0, signed.Digest, "apply", policy, metadata, "-r", good, "--registry")
		// Signatures need no flag, and no mock stands in for one.
		runWithRegistry(t, registry, 1, imageUnverified, "apply", policy, "-r", bad, "--context-file", mock)
		runWithRegistry(t, registry, 0, imageUnverified, "explain", policy, "-r", bad)
		inCEL := strings.NewReplacer("kind: V", "kind: ImageV", "image.GetMetadata", "getImageData", "spec:", "spec:\n  validationConfigurations: {required: false}")
		runWithRegistry(t, registry, 0, "pass: 1", "apply", harness.WriteFile(t, "data.yaml", inCEL.Replace(imageRunsAsSigned)), "-r", good)
		runWithRegistry(t, registry, 0, "1 tests passed", "test", test, "--strict")

		// An image can be pushed after the review, so a default must not stand in for one that is missing.
		defaulted := harness.WriteFile(t, "default.yaml", imageUserWithDefault)
		runWithRegistry(t, registry, 0, "pass: 1", "apply", defaulted, "-r", good, "--registry")
		runWithRegistry(t, registry, 1, "error: 1", "apply", defaulted, "-r", harness.WriteFile(t, "pod.json", imagePod(signed.Name+":later")), "--registry")
	})

	t.Run("up", func(t *testing.T) {
		t.Setenv("SSL_CERT_FILE", registry.CAFile)
		env.Binary(t, "plimsoll-image-verifier")
		folder := filepath.Dir(policy)
		harness.Check(t, os.Rename(metadata, filepath.Join(folder, "user.yaml")))
		state := launchUp(t, t.TempDir(), "--policies", folder, "--services", "image-verifier", "--set", "image-verifier.lookup-allow-registries="+registry.Host).ready(t)
		ca, err := os.ReadFile(state.CAFile)
		harness.Check(t, err)
		for image, wanted := range map[string][]string{signed.Pinned: {`"allowed":true`}, unsigned.Pinned: {`"allowed":false`, imageUnverified, "Another user"}} {
			answer, err := harness.Send(t.Context(), harness.Trusting(t, ca), http.MethodPost, state.Services["admission"].URL+"/validate", `{
				"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE", "namespace": "shop", "name": "web",
				"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"}, "object": `+imagePod(image)+`}}`)
			for _, want := range wanted {
				if err != nil || !strings.Contains(string(answer), want) {
					t.Errorf("%s got %s, %v; want %s", image, answer, err, want)
				}
			}
		}
	})
}
