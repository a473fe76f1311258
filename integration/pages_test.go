package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// pagesRender returns a file's document as Chromium has it once its scripts have run, and what the page logged.
func pagesRender(t *testing.T, file string) (document, console string) {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it.
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "chromium", append(args, "file://"+file)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out), strings.Join(regexp.MustCompile(`.*:CONSOLE.*`).FindAllString(stderr.String(), -1), "\n")
}

func TestE2EPagesShowHostileNamesAsText(t *testing.T) {
	// The name of a Role may hold anything but a slash and a percent sign.
	const name, message = `"'><img src=x onerror=console.log(1)><!--`, `</script></td></title><script>console.log(2)</script><iframe src=x>`
	cluster := env.Cluster(t)
	namespace := cluster.NewNamespace(t)
	cluster.MustKubectl(t, "", "create", "role", name, "--namespace="+namespace, "--verb=get", "--resource=pods")
	policy := harness.WriteFile(t, "policy.yaml", fmt.Sprintf(`apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: hostile, annotations: {policies.kyverno.io/title: %[1]q}}
spec:
  validationFailureAction: Enforce
  rules: [{name: <svg onload=console.log(3)>, match: {any: [{resources: {kinds: [Role]}}]}, validate: {message: %[1]q, deny: {}}}]
`, message))

	attributes, scripts := regexp.MustCompile(`="[^"]*"`), regexp.MustCompile(`(?s)<script.*?</script>`)
	asText := strings.NewReplacer("<", "&lt;", ">", "&gt;")
	for command, ownScripts := range map[string]int{"impact": 0, "scan": 2} {
		file := filepath.Join(t.TempDir(), "page.html")
		cmd := exec.CommandContext(t.Context(), env.Binary(t, "plimsoll"), command, policy, "--kubeconfig="+cluster.Kubeconfig, "--namespace="+namespace, "--save="+file)
		if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
		// A script that ran would log, and so would anything that the Content-Security-Policy blocked, the page's own style included.
		document, console := pagesRender(t, file)
		if console != "" {
			t.Errorf("%s logged:\n%s", command, console)
		}
		shown := attributes.ReplaceAllString(scripts.ReplaceAllString(document, ""), "")
		if element := regexp.MustCompile(`<(img|iframe|svg|!--)`).FindString(shown); element != "" || len(scripts.FindAllString(document, -1)) != ownScripts {
			t.Errorf("%s has markup from the cluster, such as %q:\n%s", command, element, document)
		}
		for _, text := range []string{name, message, "<svg onload=console.log(3)>"} {
			if !strings.Contains(shown, asText.Replace(text)) {
				t.Errorf("%s does not show %s:\n%s", command, text, shown)
			}
		}
	}
}
