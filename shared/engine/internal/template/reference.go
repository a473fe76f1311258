package template

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
)

// maxReferenceBytes keeps many references to one long string from multiplying it.
const maxReferenceBytes = 1024

// referenceSyntax is $(path) with an optional comparison in front of the path. A path starts
// with a dot or a slash, so a container's $(VARIABLE) is left alone.
var referenceSyntax = regexp.MustCompile(`(\\?)\$\((>=|<=|>|<|!)?([./][^ ()]*)\)`)

// Location is a place in a JSON value.
type Location []Step

// Step is a key of an object or an index of a list.
type Step struct {
	Key    string
	Index  int
	InList bool
}

// inRequestObject returns the expression for the same place in the object under review.
func (l Location) inRequestObject() string {
	var source strings.Builder
	source.WriteString("request.object")
	for _, step := range l {
		if step.InList {
			fmt.Fprintf(&source, "[%d]", step.Index)
		} else {
			_, key := pattern.ParseKey(step.Key)
			source.WriteString("." + strconv.Quote(key))
		}
	}
	return source.String()
}

// expandReferences replaces each $(path) by the value at that path in the same document.
func (c *compiler) expandReferences(s string, at Location) (any, error) {
	if !strings.Contains(s, "$(") {
		return s, nil
	}
	var out strings.Builder
	from := 0
	for _, span := range referenceSyntax.FindAllStringSubmatchIndex(s, -1) {
		if isEscaped := span[3] > span[2]; isEscaped {
			continue
		}
		value := c.follow(at, s[span[6]:span[7]])
		text, err := asString(value)
		if err != nil || len(text) > maxReferenceBytes {
			return nil, fmt.Errorf("the reference %.200s does not lead to a short string, a number or a boolean", s[span[0]:span[1]])
		}
		if hasOperator := span[4] >= 0; hasOperator {
			text = s[span[4]:span[5]] + text
		} else if span[1]-span[0] == len(s) {
			return value, nil
		}
		out.WriteString(s[from:span[0]] + text)
		from = span[1]
	}
	return strings.ReplaceAll(out.String()+s[from:], `\$(`, "$("), nil
}

func (c *compiler) follow(from Location, reference string) any {
	var steps []string
	if !path.IsAbs(reference) {
		for _, step := range from {
			if step.InList {
				steps = append(steps, strconv.Itoa(step.Index))
			} else {
				steps = append(steps, step.Key)
			}
		}
	}
	for step := range strings.SplitSeq(reference, "/") {
		switch {
		case step == ".." && len(steps) > 0:
			steps = steps[:len(steps)-1]
		case step != "" && step != ".":
			steps = append(steps, step)
		}
	}
	value := c.document
	for _, step := range steps {
		value = child(value, step)
	}
	return value
}

// child ignores anchors, so that a reference need not spell them.
func child(value any, step string) any {
	switch v := value.(type) {
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(v) {
			return v[i]
		}
	case map[string]any:
		for _, key := range []string{step, "(" + step + ")", "=(" + step + ")", "<(" + step + ")", "^(" + step + ")", "+(" + step + ")"} {
			if item, found := v[key]; found {
				return item
			}
		}
	}
	return nil
}
