// Package crds embeds the CustomResourceDefinitions of the kinds that Plimsoll runs.
package crds

//go:generate go run ../../tools/crdgen ../../shared/engine/internal/...

import (
	"embed"
	"io/fs"
)

//go:embed *.yaml
var files embed.FS

// YAML returns every CRD, as one stream of documents in a fixed order.
func YAML() []byte {
	var all []byte
	// Reading embedded files cannot fail.
	names, _ := fs.Glob(files, "*.yaml")
	for _, name := range names {
		data, _ := files.ReadFile(name)
		all = append(append(all, "---\n"...), data...)
	}
	return all
}
