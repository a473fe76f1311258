package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/command"
)

const notDefaulted = "note: objects are judged as written, without the defaults that an API server would add\n"

// files maps paths to their content.
type files map[string]string

// enter writes the files to a new folder, and makes it the working directory.
func (f files) enter(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, content := range f {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type outcome struct {
	Code           int
	Stdout, Stderr string
}

// run runs a command line whose arguments have no spaces in them.
func run(line string) outcome { return runWithInput(line, "") }

func runWithInput(line, stdin string) outcome {
	var stdout, stderr strings.Builder
	code := command.Main(strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) is(t *testing.T, code int, stdout, stderr string) {
	t.Helper()
	if diff := cmp.Diff(outcome{code, strings.TrimPrefix(stdout, "\n"), stderr}, o); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// has checks the exit code, and that each part is somewhere in the output.
func (o outcome) has(t *testing.T, code int, parts ...string) {
	t.Helper()
	if o.Code != code {
		t.Errorf("exit code %d, want %d:\n%s%s", o.Code, code, o.Stdout, o.Stderr)
	}
	for _, part := range parts {
		if !strings.Contains(o.Stdout+o.Stderr, part) {
			t.Errorf("the output lacks %q:\n%s%s", part, o.Stdout, o.Stderr)
		}
	}
}

func stream(documents ...string) string { return strings.Join(documents, "---\n") }

// pod takes the entries of its metadata.
func pod(metadata string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {" + metadata + "}\nspec: {containers: [{name: app, image: app}]}\n"
}

// clusterPolicy has one rule for Pods, called "rule", whose further lines start on line 8.
func clusterPolicy(name string, lines ...string) string {
	return fmt.Sprintf(`apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %s}
spec:
  rules:
  - name: rule
    match: {resources: {kinds: [Pod]}}
    %s
`, name, strings.Join(lines, "\n    "))
}

func needsTeam() string {
	return clusterPolicy("needs-team", `validate: {failureAction: Enforce, message: Name a team, pattern: {metadata: {labels: {team: "?*"}}}}`)
}

func setsLabel(name, key, value string) string {
	return clusterPolicy(name, fmt.Sprintf("mutate: {patchStrategicMerge: {metadata: {labels: {%s: %s}}}}", key, value))
}

// passesIf is a ClusterPolicy "p" that passes only if the expression gives want.
func passesIf(expression, want string, lines ...string) string {
	deny := fmt.Sprintf(`validate: {deny: {conditions: {all: [{key: "{{ %s }}", operator: NotEquals, value: %s}]}}}`, expression, want)
	return strings.Replace(clusterPolicy("p", append(lines, deny)...), "spec:\n", "spec:\n  background: false\n", 1)
}

func celPolicy(kind, name, resource, rest string) string {
	return fmt.Sprintf(`apiVersion: policies.kyverno.io/v1
kind: %s
metadata: {name: %s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%s]}]}
  %s
`, kind, name, resource, rest)
}

// requires is a ValidatingPolicy "p" for Pods.
func requires(expression string) string {
	return celPolicy("ValidatingPolicy", "p", "pods", fmt.Sprintf("validations: [{expression: %q}]", expression))
}

func applies(name, resource, expression string) string {
	return celPolicy("MutatingPolicy", name, resource, fmt.Sprintf("mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: %q}}]", expression))
}

func verifies() string {
	return clusterPolicy("signed", "validate: {manifests: {}}")
}

const exception = `apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: spare, namespace: policies}
spec:
  exceptions: [{policyName: needs-team, ruleNames: [rule]}]
  match: {any: [{resources: {kinds: [Pod]}}]}
`

func cliFile(kind, body string) string {
	return "apiVersion: cli.kyverno.io/v1alpha1\nkind: " + kind + "\n" + body + "\n"
}
