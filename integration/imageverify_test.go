package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/imageverify"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestWhatCosignWritesIsVerified(t *testing.T) {
	program, folder := env.Tool(t, "cosign"), t.TempDir()
	// Whatever cosign might want beyond loopback ends at this proxy.
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	cosign := func(args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir, command.Env = folder, []string{
			"HOME=" + folder, "COSIGN_PASSWORD=", "COSIGN_EXPERIMENTAL=1", "SSL_CERT_FILE=" + os.Getenv("SSL_CERT_FILE"),
			"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "TUF_MIRROR=" + proxy.URL,
		}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("cosign %s: %v\n%s", args, err, out)
		}
	}
	cosign("generate-key-pair")
	key, err := os.ReadFile(filepath.Join(folder, "cosign.pub"))
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, "scan.json"), []byte(`{"findings":7}`), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}

	for _, options := range []imagetest.Options{{}, {NoReferrersAPI: true}} {
		registry := imagetest.Start(options)
		t.Cleanup(registry.Close)
		t.Setenv("SSL_CERT_FILE", registry.CAFile)
		verifier, err := imageverify.New(imageverify.Config{})
		if err != nil {
			t.Fatal(err)
		}
		for layout, flags := range map[imagetest.Layout]string{
			imagetest.Bundle:   "",
			imagetest.Tags:     "--new-bundle-format=false",
			imagetest.Referrer: "--new-bundle-format=false --registry-referrers-mode=oci-1-1",
		} {
			image := registry.Push("shop/web", string(layout), fmt.Sprintf(`{"layout":%q}`, layout))
			flags += " --key=cosign.key --yes --use-signing-config=false --tlog-upload=false " + image.Pinned
			cosign(strings.Fields("sign --annotations=team=a " + flags)...)
			expect := func(key, team, attestation, want string) {
				t.Helper()
				attestor := &policy.Attestor{Key: &policy.KeyAttestor{PEM: key}, Trust: policy.SigstoreTrust{IgnoreLog: true}}
				if team != "" {
					attestor.Annotations = map[string]string{"team": team}
				}
				answer, err := verifier.Inspect(t.Context(), policy.ImageQuery{
					Reference: image.Tagged, RegistryAddresses: policy.AnyAddress, Attestor: attestor, Attestation: attestation, NoCache: true,
				})
				if got := fmt.Sprintf("verified=%t %s %s", answer.Verified, answer.Reason, answer.Statements); err != nil || !strings.Contains(got, want) {
					t.Errorf("%s, %+v: got %s and %v, want %s", layout, options, got, err, want)
				}
			}
			expect(string(key), "a", "", "verified=true")
			expect(string(key), "b", "", "annotations mismatch")
			expect(imagetest.NewKey().PEM, "", "", "invalid signature")
			if layout != imagetest.Referrer {
				const scan = "https://example.com/scan/v1"
				cosign(strings.Fields("attest --predicate=scan.json --type=" + scan + " " + flags)...)
				expect(string(key), "", scan, `{"findings":7}`)
				expect(imagetest.NewKey().PEM, "", scan, "invalid signature")
			}
			registry.Push("shop/web", string(layout), `{"moved":true}`)
			expect(string(key), "", "", "no signatures found")
		}
	}
}
