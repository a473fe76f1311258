package input

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// Context is cluster objects and image metadata for policies to look up.
type Context struct {
	Resources []Object `json:"resources"`
	Images    []Object `json:"images"`
}

// Context reads a context file. An empty path gives an empty context.
func (r *Reader) Context(path string) (Context, error) {
	var file struct {
		Header
		Spec Context `json:"spec"`
	}
	document, err := decodeFile(r, path, &file, "Context")
	if err != nil {
		return Context{}, err
	}
	for i, image := range file.Spec.Images {
		if image.String("image") == "" {
			return Context{}, Errorf(document, fmt.Sprintf("spec.images[%d]", i), "image is required")
		}
	}
	return file.Spec, checkEmbedded(document, file.Spec.Resources)
}

// ClusterObjects reads ClusterResource documents, with the CRDs that they name, and plain objects.
func (r *Reader) ClusterObjects(paths ...string) ([]Object, error) {
	objects, err := readAs(r, paths, clusterObjects)
	return slices.Concat(objects...), err
}

func clusterObjects(document manifest.Document) ([]Object, error) {
	if document.Kind != "ClusterResource" {
		object, err := ObjectOf(document)
		return []Object{object}, err
	}
	var file struct {
		Header
		Spec struct {
			CRDs      []string `json:"crds"`
			Resources []Object `json:"resources"`
		} `json:"spec"`
	}
	if err := Decode(document, &file, "ClusterResource"); err != nil {
		return nil, err
	}
	beside := Reader{Dir: filepath.Dir(document.File)}
	crds, err := beside.Objects(file.Spec.CRDs...)
	if err != nil {
		return nil, err
	}
	return append(crds, file.Spec.Resources...), checkEmbedded(document, file.Spec.Resources)
}

func checkEmbedded(document manifest.Document, objects []Object) error {
	for i, object := range objects {
		if kind := object.Kind(); kind.Kind == "" || kind.Version == "" {
			return Errorf(document, fmt.Sprintf("spec.resources[%d]", i), "an object needs an apiVersion and a kind")
		}
	}
	return nil
}

// Response is the answer to give when a policy calls a URL or an API path.
type Response struct {
	URL     string `json:"url"`
	URLPath string `json:"urlPath"`
	// Method is empty for any.
	Method   string `json:"method"`
	Response struct {
		StatusCode int   `json:"statusCode"`
		Body       Value `json:"body"`
	} `json:"response"`
}
