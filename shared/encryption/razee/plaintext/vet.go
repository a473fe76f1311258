package plaintext

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

var (
	errRepeatedKey = errors.New("a key is given twice; is a --- missing between two objects?")
	errBooleanKey  = errors.New("a key such as on, no or y would become true or false; put it in quotes")
	errEmptyList   = errors.New("a List has no items")
)

// Vet finds mistakes that make kubectl drop an object or a field without an error. Here that loss would
// prune a child. Syntax is left to package manifest.
func Vet(text []byte) *manifest.Error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return nil
		}
		for _, root := range document.Content {
			if err := vetKeys(root); err != nil {
				return err
			}
			if err := vetList(root); err != nil {
				return err
			}
		}
	}
}

func vetKeys(node *yaml.Node) *manifest.Error {
	seen := map[string]bool{}
	for i, inner := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && inner.Kind == yaml.ScalarNode && inner.Tag != "!!merge" {
			switch {
			case seen[inner.Value]:
				return &manifest.Error{Line: inner.Line, Err: errRepeatedKey}
			case inner.Style == 0 && isOldBoolean(inner.Value):
				return &manifest.Error{Line: inner.Line, Err: errBooleanKey}
			}
			seen[inner.Value] = true
		}
		if err := vetKeys(inner); err != nil {
			return err
		}
	}
	return nil
}

// isOldBoolean reports a word that is a boolean to kubectl's YAML 1.1, and a string to razee's YAML 1.2.
func isOldBoolean(word string) bool {
	return slices.Contains([]string{"y", "Y", "yes", "Yes", "YES", "n", "N", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"}, word)
}

func vetList(object *yaml.Node) *manifest.Error {
	if !strings.EqualFold(field(object, "kind").Value, "List") {
		return nil
	}
	items := field(object, "items")
	if items.Kind != yaml.AliasNode && len(items.Content) == 0 {
		return &manifest.Error{Line: object.Line, Err: errEmptyList}
	}
	for _, item := range items.Content {
		if err := vetList(item); err != nil {
			return err
		}
	}
	return nil
}

// field returns an empty node for a key that is absent.
func field(object *yaml.Node, key string) *yaml.Node {
	for i := 0; object.Kind == yaml.MappingNode && i < len(object.Content); i += 2 {
		if object.Content[i].Value == key {
			return object.Content[i+1]
		}
	}
	return &yaml.Node{}
}
