package template

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

const markerPrefix = "plimsoll_variable_"

var markerSyntax = regexp.MustCompile(markerPrefix + `(\d+)_`)

// CompileYAML prepares a JSON patch that is written as YAML text with variables.
//
// The text is parsed before anything is substituted, so a value from a request cannot add to
// its structure. Quoting still counts as it would in text: a quoted variable gives a string,
// and a bare one whatever YAML makes of its value.
func CompileYAML(source string) (*Template, error) {
	marked, written := markVariables(source)
	document, err := decodeYAML(marked)
	if err != nil {
		return nil, &Error{Err: err}
	}
	var tree yamlv3.Node
	if err := yamlv3.Unmarshal([]byte(marked), &tree); err != nil {
		return nil, &Error{Err: err}
	}
	bare := map[string]bool{}
	findBare(&tree, bare)

	c := &compiler{document: document}
	c.leaf = func(s string, at Location) (node, error) {
		n, err := c.compileString(restoreVariables(s, written), at)
		if err != nil || isConstant(n) {
			return n, err
		}
		if t, ok := n.(*text); ok && len(at) == 2 && (at[1].Key == "path" || at[1].Key == "from") {
			t.guard = inPointer
		}
		return scalar{text: n, bare: bare[s]}, nil
	}
	root, err := c.compile(document, nil)
	if err != nil {
		return nil, err
	}
	return &Template{root: root, variables: c.variables, nested: c.nested}, nil
}

// inPointer keeps a value one key of a JSON pointer. A tilde stays, since policies escape keys themselves.
func inPointer(v Value) (string, error) {
	if v.Before == "" || !strings.Contains(v.Text, "/") {
		return v.Text, nil
	}
	if origin := v.Origin(); origin.AuthorWrote(v.Text) || origin.AuthorAdds("/") {
		return v.Text, nil
	}
	return strings.ReplaceAll(v.Text, "/", "~1"), nil
}

// markVariables replaces each outermost variable by a word that YAML reads as plain text.
func markVariables(source string) (marked string, written []string) {
	var out strings.Builder
	for {
		start := strings.Index(source, opening)
		end := -1
		if start >= 0 {
			end = closingBrace(source[start:])
		}
		if end < 0 {
			return out.String() + source, written
		}
		end += start + 1
		if !strings.HasSuffix(source[:end], "}}") {
			out.WriteString(source[:start+1])
			source = source[start+1:]
			continue
		}
		if start > 0 && source[start-1] == '\\' {
			start--
		}
		fmt.Fprintf(&out, "%s%s%d_", source[:start], markerPrefix, len(written))
		written, source = append(written, source[start:end]), source[end:]
	}
}

func closingBrace(s string) int {
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

func restoreVariables(s string, written []string) string {
	return markerSyntax.ReplaceAllStringFunc(s, func(marker string) string {
		if i, err := strconv.Atoi(marker[len(markerPrefix) : len(marker)-1]); err == nil && i < len(written) {
			return written[i]
		}
		return marker
	})
}

func findBare(n *yamlv3.Node, bare map[string]bool) {
	if n.Kind == yamlv3.ScalarNode && n.Style == 0 {
		bare[n.Value] = true
	}
	for _, item := range n.Content {
		findBare(item, bare)
	}
}

func decodeYAML(text string) (any, error) {
	data, err := jsonops.YAMLToJSON(budget.New(context.Background()), text)
	if err != nil {
		return nil, err
	}
	return jsonops.Decode(data)
}

// scalar is a YAML scalar that holds variables.
type scalar struct {
	text node
	bare bool
}

func (s scalar) resolve(r Resolver) (any, error) {
	keeping, keepsBare := r.(keepingBare)
	if keepsBare {
		r = keeping.Resolver
	}
	value, err := s.text.resolve(r)
	if err != nil {
		return nil, err
	}
	if !s.bare {
		return jmespath.ToString(r.Budget(), value)
	}
	if text, ok := value.(string); ok {
		value, err = readBare(r, text)
		if _, isText := value.(string); keepsBare && !isText {
			value = Bare{text, value}
		}
		return value, err
	}
	return value, nil
}

// readBare gives numbers, booleans and JSON their type. Anything else stays text.
func readBare(r Resolver, text string) (any, error) {
	const bytesPerStep = 32
	if err := r.Budget().Step(len(text) / bytesPerStep); err != nil || !json.Valid([]byte(text)) {
		return text, err
	}
	if err := jmespath.ChargeDecoding(r.Budget(), text); err != nil {
		return nil, err
	}
	if value, err := jsonops.Decode([]byte(text)); err == nil {
		return value, nil
	}
	return text, nil
}
