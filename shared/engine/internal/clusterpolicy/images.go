package clusterpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// stepsPerImage is about what parsing a reference costs.
const stepsPerImage = 200

// extractor finds the images of one group, such as initContainers.
type extractor struct {
	group string
	// path leads to the objects that hold the field value; * is every element.
	path       []string
	value, key string
	rewrite    *jmespath.Expression
}

func (c *compiler) extractors(written map[string][]kyverno.ImageExtractor, path *field.Path) map[string][]extractor {
	byKind := map[string][]extractor{}
	for _, kind := range slices.Sorted(maps.Keys(written)) {
		for i, w := range written[kind] {
			at := path.Key(kind).Index(i)
			e := extractor{
				group:   cmp.Or(w.Name, "custom"),
				path:    strings.FieldsFunc(w.Path, func(r rune) bool { return r == '/' }),
				value:   w.Value,
				key:     w.Key,
				rewrite: c.fixedExpression(w.JMESPath, at.Child("jmesPath")),
			}
			if len(e.path) == 0 {
				c.Refuse(field.Required(at.Child("path"), ""))
			} else if last := len(e.path) - 1; e.value == "" {
				e.path, e.value = e.path[:last], e.path[last]
			}
			byKind[kind] = append(byKind[kind], e)
		}
	}
	return byKind
}

func podExtractors(kind string) []extractor {
	prefix, isController := autogen.TemplateOf(kind)
	if !isController && kind != "Pod" {
		return nil
	}
	var extractors []extractor
	for _, group := range []string{"initContainers", "containers", "ephemeralContainers"} {
		extractors = append(extractors, extractor{group: group, path: slices.Concat(prefix, []string{"spec", group, "*"}), value: "image", key: "name"})
	}
	return extractors
}

// findImages builds the images variable: for each group, each image by its key.
func (s *evaluation) findImages() (map[string]any, error) {
	kind, object := s.run.Request.Kind.Kind, s.asPod(s.object)
	if s.rule.podTemplate != nil {
		kind = jsonvalue.String(object, "kind")
	}
	extractors := s.rule.extractors[kind]
	if extractors == nil {
		extractors = podExtractors(kind)
	}
	images := map[string]any{}
	for i := range extractors {
		e := &extractors[i]
		group, _ := images[e.group].(map[string]any)
		if group == nil {
			group = map[string]any{}
		}
		if err := e.collect(s, object, e.path, "", group); err != nil {
			return nil, err
		}
		if len(group) > 0 {
			images[e.group] = group
		}
	}
	return images, nil
}

func (e *extractor) collect(s *evaluation, value any, rest []string, pointer string, into map[string]any) error {
	if err := s.run.Budget.Step(1); err != nil || value == nil {
		return err
	}
	switch {
	case len(rest) == 0:
		return e.add(s, value, pointer+"/"+e.value, into)
	case rest[0] != "*":
		return e.collect(s, jsonvalue.Get(value, rest[0]), rest[1:], pointer+"/"+rest[0], into)
	}
	for i, item := range jsonvalue.List(value) {
		if err := e.collect(s, item, rest[1:], pointer+"/"+strconv.Itoa(i), into); err != nil {
			return err
		}
	}
	fields := jsonvalue.Object(value)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if err := e.collect(s, fields[key], rest[1:], pointer+"/"+key, into); err != nil {
			return err
		}
	}
	return nil
}

func (e *extractor) add(s *evaluation, holder any, pointer string, into map[string]any) error {
	image := jsonvalue.String(holder, e.value)
	if strings.TrimSpace(image) == "" {
		return nil
	}
	if e.rewrite != nil {
		rewritten, err := e.rewrite.Eval(runtimeOf(s.run), image)
		if err != nil {
			return fmt.Errorf("extracting the image at %s: %w", pointer, err)
		}
		image = jsonvalue.String(rewritten)
	}
	if err := s.run.Budget.Step(stepsPerImage + len(image)); err != nil {
		return err
	}
	info, err := describeImage(image, s.run.Env)
	if err != nil {
		return fmt.Errorf("invalid image %.200q at %s: %w", image, pointer, err)
	}
	info["jsonPointer"] = pointer
	key := cmp.Or(jsonvalue.String(holder, e.key), pointer)
	if jsonvalue.String(into[key], "jsonPointer") != pointer {
		// An image must not hide an earlier one that has the same key.
		for into[key] != nil && s.run.Budget.Step(1+len(key)) == nil {
			key += pointer
		}
	}
	into[key] = info
	return nil
}

func describeImage(image string, env *policy.Env) (map[string]any, error) {
	named, hasRegistry, err := jmespath.ParseImage(image, env.DefaultRegistry)
	if err != nil {
		return nil, err
	}
	name := reference.Path(named)
	info := map[string]any{"path": name, "name": path.Base(name)}
	if hasRegistry || !env.KeepImageNames {
		info["registry"], name = reference.Domain(named), named.Name()
	}
	tagged, hasTag := named.(reference.Tagged)
	digested, hasDigest := named.(reference.Digested)
	tag := ""
	if hasTag {
		tag = tagged.Tag()
	} else if !hasDigest {
		tag = "latest"
	}
	info["reference"], info["referenceWithTag"] = name+":"+tag, name+":"+tag
	if tag != "" {
		info["tag"] = tag
	}
	if hasDigest {
		info["digest"], info["reference"] = digested.Digest().String(), name+"@"+digested.Digest().String()
	}
	return info, nil
}
