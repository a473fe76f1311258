package impact

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live/livetest"
)

const (
	good = "containers: [{name: app, image: 'app:1'}]"
	bad  = good + ", hostPID: true"

	shop = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"
	// noHostPID is the body of a rule.
	noHostPID = "validate: {message: no host PID, pattern: {spec: {=(hostPID): false}}}"
)

func apiVersionOf(kind string) string {
	switch kind {
	case job, cronJob:
		return "batch/v1"
	case deployment, replicaSet, statefulSet, daemonSet, "ControllerRevision":
		return "apps/v1"
	case "Database", "Tenant":
		return "example.com/v1"
	}
	return "v1"
}

// object is written Kind/name, in the namespace shop. metadata and fields are flow YAML.
func object(name, metadata, fields string) string {
	kind, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %q, namespace: shop, %s}, %s}\n", apiVersionOf(kind), kind, name, metadata, fields)
}

func ownedBy(owner string) string {
	kind, name, _ := strings.Cut(owner, "/")
	return fmt.Sprintf("ownerReferences: [{controller: true, apiVersion: %s, kind: %s, name: %s, uid: %[3]s}]", apiVersionOf(kind), kind, name)
}

func specWithTemplate(podSpec string) string { return "spec: {template: {spec: {" + podSpec + "}}}" }

func specOf(podSpec string) string { return "spec: {" + podSpec + "}" }

// clusterPolicy enforces one rule for a kind.
func clusterPolicy(name, kind, rule string) string {
	return fmt.Sprintf("---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: %s}, spec: {background: false, validationFailureAction: Enforce, "+
		"rules: [{name: r, match: {any: [{resources: {kinds: [%q]}}]}, %s}]}}\n", name, kind, rule)
}

// onNewPods is a ValidatingPolicy for the creation of Pods alone.
func onNewPods(name, expression string) string {
	return fmt.Sprintf("---\n{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: %s}, spec: {autogen: {podControllers: {controllers: []}}, "+
		"matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}, validations: [{expression: %q}]}}\n", name, expression)
}

func compileFiles(t *testing.T, yaml string) []input.Policy {
	t.Helper()
	documents, err := manifest.Parse("files.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	files, _ := input.Compile(documents)
	for _, file := range files {
		if err := file.Err(); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func configFor(t *testing.T, stored, files string, args ...string) (Config, *livetest.Cluster) {
	t.Helper()
	cluster, flags, set := livetest.New(t, shop+stored), &installed.Flags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Config{Files: compileFiles(t, files), Server: "test", Cluster: cluster, Discovery: cluster.Discovery, Env: policy.Env{Objects: cluster}, Installation: flags}, cluster
}

func run(t *testing.T, config Config) *Report {
	report := NewReport(time.Now())
	Run(t.Context(), config, report)
	return report
}

// outline has a line for each finding and gap.
func outline(r *Report) (lines []string) {
	add := func(prefix string, findings []Finding) {
		for _, f := range findings {
			line := prefix + f.Kind + "/" + f.Name
			for _, rule := range f.Rules {
				line += fmt.Sprintf(" %s:%s:%s", rule.Policy, rule.Operation, rule.Kind)
			}
			if f.Idle {
				line += " idle"
			}
			lines = append(lines, line)
		}
	}
	add("", r.Workloads)
	add("object ", r.Objects)
	add("already ", r.AlreadyRefused)
	add("no longer ", r.NoLongerRefused)
	return append(lines, r.Gaps()...)
}

func expect(t *testing.T, r *Report, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, outline(r)); diff != "" {
		t.Errorf("%s\nnotes: %q", diff, r.AllNotes())
	}
}

func documentOf(t *testing.T, yaml string) []byte {
	t.Helper()
	documents, err := manifest.Parse("object.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].JSON
}
