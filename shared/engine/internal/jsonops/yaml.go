package jsonops

import (
	"cmp"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

// YAMLToJSON converts the first document of text, after charging for what its aliases expand to.
func YAMLToJSON(b *budget.Budget, text string) ([]byte, error) {
	// The library builds a tree of nodes and two of values on its way to JSON.
	const nodeBytes = 256
	nodes := 1
	for _, separator := range []string{"\n", "\r", ",", ": ", "- ", "? ", "[", "{"} {
		nodes += strings.Count(text, separator)
	}
	if err := cmp.Or(b.Alloc(len(text)+nodes*nodeBytes), b.Step(100+2*len(text))); err != nil {
		return nil, err
	}
	// An aliased string is shared until it is encoded, so measure before that.
	if strings.Contains(text, "&") && strings.Contains(text, "*") {
		var shared any
		if err := yamlv2.Unmarshal([]byte(text), &shared); err != nil {
			return nil, err
		}
		if err := chargeYAML(b, shared); err != nil {
			return nil, err
		}
	}
	return yaml.YAMLToJSON([]byte(text))
}

func chargeYAML(b *budget.Budget, value any) error {
	const valueBytes = 64
	switch v := value.(type) {
	case string:
		return b.Alloc(valueBytes + len(v))
	case []any:
		for _, item := range v {
			if err := chargeYAML(b, item); err != nil {
				return err
			}
		}
	case map[any]any:
		for key, item := range v {
			if err := cmp.Or(chargeYAML(b, key), chargeYAML(b, item)); err != nil {
				return err
			}
		}
	}
	return b.Alloc(valueBytes)
}
