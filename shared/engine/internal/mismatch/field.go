// Package mismatch puts into words what is wrong with an object: the container and field, and the value wanted and found.
//
// Each kind of check finds its own Findings, and this package names their fields, combines them and bounds their text.
// It is used only for explanations, after the verdict is known. A check that is unsure of a field names its expression.
package mismatch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

var plainKey = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// Field is a value and the way to it. It is immutable.
type Field struct {
	Value any
	// IsSet is false if the field is missing, and true if it is null.
	IsSet bool
	// InObject is false for a field of anything but the object that is judged, and for an expression.
	InObject bool

	parent *Field
	key    string
	// path is from the root, and local is from the container if there is one.
	path, local, container string
	// template is the path of the Pod template, at the root of a Pod that stands for its controller and at its metadata.
	template string
}

// Root is the object. With the path of a template, object is the Pod made from it, and fields are named as in the controller.
func Root(object any, template []string) *Field {
	return &Field{Value: object, IsSet: true, InObject: true, template: strings.Join(template, ".")}
}

// Named is a value from outside the object, such as oldObject.
func Named(name string, value any) *Field { return &Field{Value: value, IsSet: true, path: name} }

// Expression is a value that is worked out from the container that f is in, if any. f may be nil.
func (f *Field) Expression(text string, value any) *Field {
	text = strings.Join(strings.Fields(text), " ")
	e := &Field{Value: value, IsSet: value != nil, path: text, local: text}
	if f != nil {
		e.container = f.container
	}
	return e
}

// Key returns a field of an object, which need not have it.
func (f *Field) Key(key string) *Field {
	child := &Field{InObject: f.InObject, parent: f, key: key, container: f.container, path: join(f.path, key), local: join(f.local, key)}
	child.Value, child.IsSet = jsonvalue.Object(f.Value)[key]
	switch isRoot := f.parent == nil; {
	case f.template == "":
	case isRoot && key == "metadata":
		child.path, child.template = join(f.template, key), f.template
	case isRoot && key == "spec":
		child.path = join(f.template, key)
	case isRoot:
		child.path = "the Pod's " + child.path
	case key == "name" || key == "namespace":
		child.path = "metadata." + key
	case key == "generateName" || key == "ownerReferences":
		child.path = "the Pod's metadata." + key
	}
	return child
}

func join(path, key string) string {
	switch {
	case !plainKey.MatchString(key) || len(key) > maxTextBytes:
		return path + "[" + strconv.Quote(truncate.Bytes(key, maxTextBytes)) + "]"
	case path == "":
		return key
	default:
		return path + "." + key
	}
}

// Item returns an element of a list, which need not have it.
func (f *Field) Item(index int) *Field {
	step := "[" + strconv.Itoa(index) + "]"
	child := &Field{InObject: f.InObject, parent: f, container: f.container, path: f.path + step, local: f.local + step}
	if items := jsonvalue.List(f.Value); index >= 0 && index < len(items) {
		child.Value, child.IsSet = items[index], true
	}
	isContainer := f.InObject && slices.Contains([]string{"containers", "initContainers", "ephemeralContainers"}, f.key)
	if name := jsonvalue.String(child.Value, "name"); isContainer && name != "" {
		child.container, child.local = name, ""
	}
	return child
}

// Follow goes down by keys, which in a list are indexes.
func (f *Field) Follow(steps ...string) *Field {
	for _, step := range steps {
		if index, err := strconv.Atoi(step); err == nil && jsonvalue.List(f.Value) != nil {
			f = f.Item(index)
		} else {
			f = f.Key(step)
		}
	}
	return f
}

// KeyName returns one key of an object, as opposed to its value.
func (f *Field) KeyName(key string) *Field {
	name := f.Expression("a key of "+f.Name(), key)
	name.InObject = f.InObject
	return name
}

// Name is the path from the container, or else from the object.
func (f *Field) Name() string {
	switch {
	case f.container != "" && f.local != "":
		return f.local
	case f.path != "":
		return f.path
	default:
		return "the object"
	}
}

// Container is the name of the container that the field is or is in.
func (f *Field) Container() string { return f.container }

// HoldsLabels reports whether the field is known to be a map even if it is missing.
func (f *Field) HoldsLabels() bool { return f.key == "labels" || f.key == "annotations" }

// IsItem reports whether the field is an element of a list.
func (f *Field) IsItem() bool { return f.parent != nil && f.key == "" }

// Is reports whether both are the same field.
func (f *Field) Is(other *Field) bool { return f.path == other.path && f.container == other.container }

// holds reports whether other is inside f.
func (f *Field) holds(other *Field) bool {
	for other = other.parent; other != nil; other = other.parent {
		if f.Is(other) {
			return true
		}
	}
	return false
}
