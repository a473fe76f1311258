// Package catalogtest makes catalog entries from YAML for tests.
package catalogtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// Entries compiles each document, as generation 1 of an object whose UID is its name.
func Entries(t testing.TB, yaml ...string) []*catalog.Entry {
	t.Helper()
	documents, err := manifest.Parse("test.yaml", []byte(strings.Join(yaml, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	var entries []*catalog.Entry
	for _, d := range documents {
		kinds := catalog.Kinds(engine.Builtin())
		i := slices.IndexFunc(kinds, func(k engine.Kind) bool { return k.Kind == d.Kind && strings.HasPrefix(d.APIVersion, k.Group) })
		object := kube.ObjectRef{APIVersion: d.APIVersion, Kind: d.Kind, Namespace: d.Namespace, Name: d.Name, UID: d.Name}
		entry := &catalog.Entry{Kind: kinds[i], Object: object, Generation: 1, Document: d.JSON}
		entry.Policy, entry.Problem = engine.Builtin().CompileStored(d.JSON)
		entry.Size = entry.Policy.Size(len(d.JSON))
		// With no room, every test also shows that a namespaced policy works when it is compiled on use.
		entry.Policy = engine.NewCache(0).Adopt(entry.Policy, engine.Builtin(), d.JSON)
		entries = append(entries, entry)
	}
	return entries
}

// Validating is a ValidatingPolicy that wants an expression to hold when a core resource is created or updated.
func Validating(name, resource, expression string, spec ...string) string {
	return `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: ` + name + `}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [` + resource + `]}]}
  validations: [{expression: "` + expression + `", message: not so}]
  ` + strings.Join(spec, "\n  ")
}
