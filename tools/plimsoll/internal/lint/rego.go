package lint

import (
	"encoding/json"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/rego"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// checkRego compiles all .rego files and labelled ConfigMaps together, as admission would.
func checkRego(documents []manifest.Document) (findings []Finding) {
	modules, owners := rego.Modules{}, map[string]int{}
	for _, d := range documents {
		if d.Kind != "ConfigMap" {
			continue
		}
		var configMap struct {
			Metadata struct{ Labels map[string]string }
			Data     map[string]string
		}
		if err := json.Unmarshal(d.JSON, &configMap); err != nil || configMap.Metadata.Labels[manifest.RegoLabel] != manifest.RegoLabelValue {
			continue
		}
		f := newFinding(d)
		f.Kind = "Rego"
		for key, source := range configMap.Data {
			name := path.Join(d.Namespace, d.Name, key)
			if strings.HasSuffix(d.File, manifest.RegoExtension) {
				name, f.Namespace, f.Name = d.File, "", ""
			}
			modules[name], owners[name] = source, len(findings)
		}
		findings = append(findings, f)
	}
	if len(modules) == 0 {
		return findings
	}
	bundle, problems := new(rego.Loader).Load(modules)
	for _, problem := range problems {
		f := &findings[owners[problem.Module]]
		located := input.Problem{File: f.File, Line: f.Line, Message: problem.Error()}
		if problem.Module == f.File {
			located.Line, located.Message = problem.Line, problem.Message
		}
		f.Status, f.Problems = Invalid, append(f.Problems, located)
	}
	for _, warning := range bundle.Warnings {
		f := &findings[owners[warning.Module]]
		f.Warnings = append(f.Warnings, warning.Error())
	}
	for _, kind := range sets.List(bundle.Reads) {
		f := &findings[owners[bundle.FirstReader[kind]]]
		f.Caches = append(f.Caches, "all "+kind+", whole")
	}
	return findings
}
