package autogen

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	// celRead is a string literal, which is passed over, or a mention of an object and what is selected from it.
	celRead = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|([\w.?]*)\b(object|oldObject)\b(\s*[!=]=\s*null\b|[\w.?]*)`)
	// jmesPathRead has the same groups.
	jmesPathRead = regexp.MustCompile(`\b(request\.)("(?:object|oldObject)"|(?:object|oldObject)\b)(\s*[!=]=\s*null\b|[\w.]*)`)
	inTemplate   = regexp.MustCompile(`^\.(spec|metadata\.\??(labels|annotations))\b`)
	fromOwner    = regexp.MustCompile(`^\.metadata\.\??(name|namespace)\b`)
)

// Read is a place where a policy reads the object.
type Read struct {
	Path *field.Path
	// Text is how it is spelt.
	Text string
	// Inherited names the field of metadata, if it is one that a Pod gets from its controller.
	Inherited string
	// Moved is set for a plain path into the spec, labels or annotations.
	Moved bool
}

// Respell returns a copy of a part of a policy in which the plain paths into a Pod lead into the template, as someone
// would write them for the controller. Nothing runs that text: it is for the status and for migration notes.
// It calls visit for each read, including those that it cannot move.
func Respell(value any, path *field.Path, template []string, visit func(Read)) any {
	return speller{"." + strings.Join(template, "."), visit}.value(value, "", path)
}

type speller struct {
	template string
	visit    func(Read)
}

func (s speller) value(value any, key string, path *field.Path) any {
	switch v := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(v))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			object[s.text(name, "", path)] = s.value(v[name], name, path.Child(name))
		}
		return object
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = s.value(item, "", path.Index(i))
		}
		return list
	case string:
		return s.text(v, key, path)
	}
	return value
}

func (s speller) text(text, key string, path *field.Path) string {
	syntax := jmesPathRead
	switch {
	case !strings.Contains(text, "bject"):
		return text
	case key == "expression" || key == "messageExpression" || key == "valueExpression":
		syntax = celRead
	case key != "list" && key != "jmesPath" && !strings.Contains(text, "{{"):
		return text
	}
	return syntax.ReplaceAllStringFunc(text, func(written string) string {
		parts := syntax.FindStringSubmatch(written)
		root, name, rest := parts[1], parts[2], parts[3]
		if name == "" || root != "" && root != "request." && root != "request.?" || strings.Contains(rest, "=") {
			return written
		}
		read := Read{Path: path, Text: written}
		if isPlain := root != "request.?" && name[0] != '"'; isPlain {
			read.Moved = inTemplate.MatchString(rest)
			if found := fromOwner.FindStringSubmatch(rest); found != nil {
				read.Inherited = found[1]
			}
		}
		s.visit(read)
		if read.Moved {
			return root + name + s.template + rest
		}
		return written
	})
}

// IsPlain reports whether the respelt text reads from a controller what the rule reads from its Pod.
func (r Read) IsPlain() bool { return r.Moved || r.Inherited != "" }

// Note is the migration note for a read to which Kyverno gives another value.
func (r Read) Note() string {
	if r.Inherited != "" {
		return r.Path.String() + ": for a Pod controller, " + r.Text + " is the controller's " + r.Inherited + ", and Kyverno looks for it in the template"
	}
	return r.Path.String() + ": for a Pod controller, " + r.Text + " reads the Pod that it would make, and Kyverno reads the controller or its bare template"
}
