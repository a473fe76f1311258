// Package plaintext reads the objects in a decrypted message. Its errors give positions and never quote the text.
package plaintext

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// The default limits on all the messages of one EncryptedResource.
const (
	DefaultMaxBytes     = 4 << 20
	DefaultMaxDocuments = 2000
)

const (
	// maxMarks bounds the values in a text before it is parsed, since each takes a few hundred bytes then.
	maxMarks     = 250_000
	maxListDepth = 8
)

// ErrTooComplex is a text that may hold too many values to parse.
var ErrTooComplex = fmt.Errorf("the plaintext has more than %d of the characters , : - ? [ { that can start a value", maxMarks)

// Parse returns every object of a text, with Lists expanded, or none and the first problem.
func Parse(text []byte) ([]manifest.Document, error) {
	marks := 0
	for _, c := range text {
		switch c {
		case ',', ':', '-', '?', '[', '{':
			marks++
		}
	}
	if marks > maxMarks {
		return nil, ErrTooComplex
	}
	if err := Vet(text); err != nil {
		return nil, fmt.Errorf("line %d of the plaintext: %w", err.Line, err.Err)
	}
	documents, err := parse(text, 0)
	if err == nil && len(documents) == 0 {
		return nil, errors.New("the plaintext holds no object")
	}
	return documents, err
}

func parse(text []byte, depth int) ([]manifest.Document, error) {
	found, err := manifest.Parse("", text)
	if err, ok := errors.AsType[*manifest.Error](err); ok && err.Line > 0 && depth == 0 {
		// The YAML library may give only the document's first line, or the line before the mistake.
		return nil, fmt.Errorf("the plaintext is not valid YAML or JSON at or after line %d", err.Line)
	}
	if err != nil || depth > maxListDepth {
		return nil, errors.New("the plaintext is not valid YAML or JSON, or its Lists are nested too deeply")
	}
	var documents []manifest.Document
	for _, document := range found {
		// razee takes a List in any letter case.
		if !strings.EqualFold(document.Kind, "List") || !strings.EqualFold(document.APIVersion, "v1") {
			documents = append(documents, document)
			continue
		}
		var list struct {
			Items json.RawMessage `json:"items"`
		}
		_ = json.Unmarshal(document.JSON, &list) // It is an object, and any value suits.
		items, err := parse(fmt.Appendf(nil, `{"kind": "List", "items": %s}`, list.Items), depth+1)
		if err != nil {
			return nil, err
		}
		documents = append(documents, items...)
	}
	return documents, nil
}

// Object checks that a document can be a child and returns it as it is to be stored: without what only a server sets,
// and a Secret with its stringData moved into data.
func Object(document manifest.Document) (map[string]any, error) {
	if err := checkIdentity(document); err != nil {
		return nil, err
	}
	var object map[string]any
	if kjson.Unmarshal(document.JSON, &object) != nil {
		return nil, errors.New("it has a number that is out of range")
	}
	metadata, _ := object["metadata"].(map[string]any)
	if namespace := metadata["namespace"]; namespace != nil && namespace != document.Namespace {
		return nil, errors.New("metadata.namespace is not a string; put it in quotes")
	}
	for _, field := range []string{"labels", "annotations"} {
		if !isStringMap(metadata[field]) {
			return nil, fmt.Errorf("metadata.%s must map names to strings; put numbers and booleans in quotes", field)
		}
	}
	delete(object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "selfLink", "managedFields"} {
		delete(metadata, field)
	}
	if document.APIVersion != "v1" || document.Kind != "Secret" && document.Kind != "ConfigMap" {
		return object, nil
	}
	for _, field := range []string{"data", "stringData"} {
		if !isStringMap(object[field]) {
			return nil, fmt.Errorf("%s must map names to strings; put numbers and booleans in quotes", field)
		}
	}
	if document.Kind == "Secret" {
		return object, foldSecret(object)
	}
	return object, nil
}

// checkIdentity lets through only what is safe in a URL and in the parent's status.
func checkIdentity(d manifest.Document) error {
	version, err := schema.ParseGroupVersion(d.APIVersion)
	switch {
	case d.APIVersion == "" || d.Kind == "" || d.Name == "":
		return errors.New("apiVersion, kind and metadata.name are required")
	case err != nil || len(validation.IsDNS1123Label(version.Version)) > 0 ||
		version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0:
		return errors.New("apiVersion is not valid")
	case len(validation.IsDNS1035Label(strings.ToLower(d.Kind))) > 0,
		d.APIVersion == "v1" && slices.ContainsFunc([]string{"Secret", "ConfigMap"}, func(kind string) bool { return kind != d.Kind && strings.EqualFold(kind, d.Kind) }):
		return errors.New("kind is not valid; mind its spelling and letter case")
	case d.Namespace != "" && len(validation.IsDNS1123Label(d.Namespace)) > 0:
		return errors.New("metadata.namespace is not a valid name")
	case len(d.Name) > validation.DNS1123SubdomainMaxLength || d.Name == "." || d.Name == ".." || strings.ContainsAny(d.Name, "/%\r\n"),
		version.Group == "" && len(validation.IsDNS1123Subdomain(d.Name)) > 0:
		return errors.New("metadata.name is not a valid name")
	}
	return nil
}

func isStringMap(value any) bool {
	entries, ok := value.(map[string]any)
	for _, entry := range entries {
		if _, isString := entry.(string); !isString && entry != nil {
			return false
		}
	}
	return ok || value == nil
}

// foldSecret does what the API server would, so that the Secret can be compared with a stored one.
func foldSecret(secret map[string]any) error {
	data, _ := secret["data"].(map[string]any)
	stringData, _ := secret["stringData"].(map[string]any)
	folded := make(map[string]any, len(data)+len(stringData))
	for key, value := range data {
		text, _ := value.(string)
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return errors.New("a value in data is not base64; plain text belongs in stringData")
		}
		folded[key] = base64.StdEncoding.EncodeToString(decoded)
	}
	for key, value := range stringData {
		text, _ := value.(string)
		folded[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(secret, "stringData")
	delete(secret, "data")
	if len(folded) > 0 {
		secret["data"] = folded
	}
	return nil
}
