package manifest

import (
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxLocatedBytes bounds the text that is parsed again for each problem, at up to sixty times its size.
const maxLocatedBytes = 512 << 10

// LineOf returns the file line of a field such as spec.rules[0].validate.pattern, or that of its
// nearest existing parent. A key that has dots in it may be written plainly, as [key] or as ["key"].
// LineOf uses only Line and Source, which it parses on each call. Past 512 KiB it returns Line.
func (d Document) LineOf(fieldPath string) int {
	if len(d.Source) > maxLocatedBytes {
		return d.Line
	}
	return span{d.Source, d.Line}.lineOf(fieldPath)
}

func (s span) lineOf(path string) int {
	line := 1
	for node := s.tree(); node != nil && path != ""; {
		var at *yaml.Node
		at, node, path = descend(node, strings.TrimPrefix(path, "."))
		if at != nil {
			line = at.Line
		}
	}
	return s.line + line - 1
}

// tree parses the span with positions. It returns nil if that fails.
func (s span) tree() *yaml.Node {
	var document yaml.Node
	if yaml.Unmarshal(s.text, &document) != nil || len(document.Content) == 0 {
		return nil
	}
	return document.Content[0]
}

// descend takes the first step of path. It returns the node that marks the place, the value
// there and the rest of the path.
func descend(node *yaml.Node, path string) (at, value *yaml.Node, rest string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if inner, ok := strings.CutPrefix(path, "["); ok {
		name, rest, _ := strings.Cut(inner, "]")
		at, value = child(node, strings.Trim(name, `"'`))
		return at, value, rest
	}
	if node.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(path, ".")
		at, value = child(node, index)
		return at, value, rest
	}
	// The longest key wins, because label and annotation keys contain dots.
	for key, v := range entries(node) {
		after, ok := strings.CutPrefix(path, key.Value)
		if ok && key.Value != "" && (after == "" || after[0] == '.' || after[0] == '[') && (at == nil || len(after) <= len(rest)) {
			at, value, rest = key, v, after
		}
	}
	return at, value, rest
}

// child finds a map's key or a list's index.
func child(node *yaml.Node, name string) (at, value *yaml.Node) {
	if node == nil {
		return nil, nil
	}
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i]
		}
	}
	for key, v := range entries(node) {
		if key.Value == name {
			at, value = key, v
		}
	}
	return at, value
}

// entries yields a map's keys and values, merged ones included. The last of a name is the one in force.
func entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node.Kind == yaml.MappingNode {
			yieldEntries(node, map[*yaml.Node]bool{}, yield)
		}
	}
}

func yieldEntries(node *yaml.Node, seen map[*yaml.Node]bool, yield func(key, value *yaml.Node) bool) bool {
	if seen[node] {
		return true
	}
	seen[node] = true
	more := true
	switch node.Kind {
	case yaml.AliasNode:
		more = yieldEntries(node.Alias, seen, yield)
	case yaml.SequenceNode:
		for i := len(node.Content) - 1; more && i >= 0; i-- {
			more = yieldEntries(node.Content[i], seen, yield)
		}
	case yaml.MappingNode:
		for i := 0; more && i+1 < len(node.Content); i += 2 {
			if key, value := node.Content[i], node.Content[i+1]; key.Tag == "!!merge" {
				more = yieldEntries(value, seen, yield)
			} else {
				more = yield(key, value)
			}
		}
	default:
	}
	return more
}

// complexKey finds the first key that is a map or a list, which is how {{ x }} parses.
func complexKey(node *yaml.Node) *yaml.Node {
	if node == nil {
		return nil
	}
	for i, c := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && (c.Kind == yaml.MappingNode || c.Kind == yaml.SequenceNode) {
			return c
		}
		if key := complexKey(c); key != nil {
			return key
		}
	}
	return nil
}
