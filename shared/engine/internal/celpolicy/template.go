package celpolicy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/kinds"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// A placeholder is replaced by a mark before the YAML is parsed, so that its text need not be YAML.
// Values are filled in afterwards, and so never change the structure around them.
const markPrefix = "plimsoll0placeholder"

var mark = regexp.MustCompile(markPrefix + `(\d+)x`)

// objectTemplate is YAML documents with (( placeholders )) in their values.
type objectTemplate struct {
	path        string
	documents   []map[string]any
	expressions []*celenv.Expression
	kinds       []policy.Reach
}

func compileTemplate(c *celenv.Compiler, path *field.Path, spec *policies.Template) *objectTemplate {
	at := path.Child("value")
	t, text := &objectTemplate{path: at.String()}, spec.Value
	var (
		sources []string
		err     error
	)
	switch {
	case strings.Contains(text, markPrefix):
		err = fmt.Errorf("the text %s is reserved", markPrefix)
	case spec.Interpolate == "cel":
		text, sources, err = markPlaceholders(text)
	case spec.Interpolate != "" && spec.Interpolate != "none":
		c.Refuse(field.NotSupported(path.Child("interpolate"), spec.Interpolate, []string{"cel", "none"}))
	}
	if err == nil {
		err = t.parse(text)
	}
	if err != nil {
		c.Refuse(eval.Invalid(at, err))
		return t
	}
	t.expressions = make([]*celenv.Expression, len(sources))
	for _, document := range t.documents {
		// Only the marks that are left count: the others were in comments.
		if _, err := substitute(document, func(i int) (any, error) {
			if t.expressions[i] == nil {
				t.expressions[i] = c.Compile(at, sources[i], celenv.Anything)
			}
			return "", nil
		}); err != nil {
			c.Refuse(eval.Invalid(at, err))
		}
	}
	return t
}

func markPlaceholders(text string) (marked string, sources []string, err error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "((")
		if !found {
			return out.String() + text, sources, nil
		}
		if literal, escaped := strings.CutSuffix(before, `\`); escaped {
			out.WriteString(literal + "((")
			text = rest
			continue
		}
		end := placeholderEnd(rest)
		if end < 0 {
			return "", nil, fmt.Errorf(`the placeholder at %.40q has no )); write \(( for two plain parentheses`, "(("+rest)
		}
		out.WriteString(before + markPrefix + strconv.Itoa(len(sources)) + "x")
		sources, text = append(sources, rest[:end]), rest[end+2:]
	}
}

// placeholderEnd finds the first )) that is outside the expression's own parentheses and strings.
func placeholderEnd(text string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch ch := text[i]; {
		case quote != 0 && ch == '\\':
			i++
		case quote != 0:
			if ch == quote {
				quote = 0
			}
		case ch == '"' || ch == '\'':
			quote = ch
		case ch == '(':
			depth++
		case depth == 0 && strings.HasPrefix(text[i:], "))"):
			return i
		case ch == ')':
			depth--
		}
	}
	return -1
}

func (t *objectTemplate) parse(text string) error {
	reader, limit := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))), budget.New(context.Background())
	for {
		source, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var value any
		if err == nil {
			source, err = jsonops.YAMLToJSON(limit, string(source))
		}
		if err == nil {
			value, err = jsonops.Decode(source)
		}
		if err != nil {
			return err
		}
		if value == nil {
			continue
		}
		if jsonvalue.String(value, "apiVersion") == "" || jsonvalue.String(value, "kind") == "" {
			return fmt.Errorf("document %d needs an apiVersion and a kind", len(t.documents)+1)
		}
		reach := kinds.Of(constantAt(value, "apiVersion"), constantAt(value, "kind"))
		reach.Namespace = constantAt(value, "metadata", "namespace")
		t.documents, t.kinds = append(t.documents, jsonvalue.Object(value)), append(t.kinds, reach)
	}
	if len(t.documents) == 0 {
		return errors.New("it holds no object")
	}
	return nil
}

func constantAt(value any, keys ...string) string {
	if text := jsonvalue.String(value, keys...); !mark.MatchString(text) {
		return text
	}
	return ""
}

func (t *objectTemplate) generate(s subject) error {
	for _, document := range t.documents {
		object, err := substitute(document, func(i int) (any, error) { return t.expressions[i].JSON(s.scope) })
		if err == nil {
			// The namespace may be a number too.
			object, err = s.run.TextFields(jsonvalue.Object(object)).Convert(object, nil, nil)
		}
		if err == nil {
			err = s.run.Generate(jsonvalue.Object(object), jsonvalue.String(object, "metadata", "namespace"), nil)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.path, err)
		}
	}
	return nil
}

// substitute returns a copy of value with each mark replaced.
func substitute(value any, valueOf func(int) (any, error)) (_ any, err error) {
	switch v := value.(type) {
	case string:
		return substituteText(v, valueOf)
	case []any:
		items := make([]any, len(v))
		for i := range v {
			if items[i], err = substitute(v[i], valueOf); err != nil {
				return nil, err
			}
		}
		return items, nil
	case map[string]any:
		fields := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if mark.MatchString(key) {
				return nil, errors.New("a key cannot hold a placeholder; give the whole map as one")
			}
			if fields[key], err = substitute(v[key], valueOf); err != nil {
				return nil, err
			}
		}
		return fields, nil
	}
	return value, nil
}

func substituteText(text string, valueOf func(int) (any, error)) (any, error) {
	var out strings.Builder
	done := 0
	for _, at := range mark.FindAllStringSubmatchIndex(text, -1) {
		i, _ := strconv.Atoi(text[at[2]:at[3]])
		value, err := valueOf(i)
		if err != nil || at[1]-at[0] == len(text) {
			return value, err
		}
		switch value.(type) {
		case string, bool, int64, float64:
			fmt.Fprintf(&out, "%s%v", text[done:at[0]], value)
		default:
			return nil, errors.New("a placeholder within a string must give a string, a number or a bool")
		}
		done = at[1]
	}
	return out.String() + text[done:], nil
}
