package imagecheck

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// The groups of a Pod's images.
const (
	Containers          = "containers"
	InitContainers      = "initContainers"
	EphemeralContainers = "ephemeralContainers"
	Volumes             = "volumes"
)

// Site is a place in an object that names an image.
type Site struct {
	Group string
	// Text is what the object holds, and Reference the image in it. They differ if an extractor rewrites the text.
	Text, Reference string
	// Image is set by the caller, once it has parsed the reference.
	Image Image

	// key tells the sites of a group apart, from one version of the object to the next.
	key string
	// path is nil for an image that an expression gave.
	path []string
	// stored is the same site in the object that an update replaces.
	stored    *Site
	rewritten bool
}

// Computed returns the site of an image that an expression gave.
func Computed(group, text string) *Site {
	return &Site{Group: group, Text: text, Reference: text, key: text}
}

// Extractor finds the images of one group.
type Extractor struct {
	Group string
	// Path leads to the text. A * is every element or field.
	Path []string
	// Key is the field on the way that names each image. Without it, its place does.
	Key string
}

// PodExtractors finds the containers and image volumes of a Pod, or of a controller's template.
func PodExtractors(kind string) []Extractor {
	template, isController := autogen.TemplateOf(kind)
	if !isController && kind != "Pod" {
		return nil
	}
	extractor := func(group string, field ...string) Extractor {
		return Extractor{Group: group, Path: slices.Concat(template, []string{"spec", group, "*"}, field), Key: "name"}
	}
	return []Extractor{
		extractor(InitContainers, "image"), extractor(Containers, "image"), extractor(EphemeralContainers, "image"), extractor(Volumes, "image", "reference"),
	}
}

// Find returns the sites below the root of an object, such as its Pod template. The caller checks the budget.
func (e Extractor) Find(b *budget.Budget, object map[string]any, root []string) (sites []*Site) {
	var walk func(value any, rest, path []string, key string)
	walk = func(value any, rest, path []string, key string) {
		if value == nil || b.Step(1) != nil {
			return
		}
		if len(rest) == 0 {
			if text := jsonvalue.String(value); strings.TrimSpace(text) != "" {
				if key == "" {
					key = strings.Join(path, "/")
				}
				sites = append(sites, &Site{Group: e.Group, Text: text, Reference: text, key: key, path: slices.Clone(path)})
			}
			return
		}
		key = cmp.Or(jsonvalue.String(value, e.Key), key)
		if rest[0] != "*" {
			walk(jsonvalue.Get(value, rest[0]), rest[1:], append(path, rest[0]), key)
			return
		}
		for i, item := range jsonvalue.List(value) {
			walk(item, rest[1:], append(path, strconv.Itoa(i)), key)
		}
		if fields := jsonvalue.Object(value); fields != nil {
			for _, name := range slices.Sorted(maps.Keys(fields)) {
				walk(fields[name], rest[1:], append(path, name), key)
			}
		}
	}
	walk(jsonvalue.Get(object, root...), e.Path, append(make([]string, 0, len(root)+len(e.Path)), root...), "")
	return sites
}

type place struct{ group, key string }

// Versions holds the sites of one version of an object.
type Versions map[place]*Site

// Index prepares sites for comparison with those of another version.
func Index(sites []*Site) Versions {
	index := make(Versions, len(sites))
	for _, site := range sites {
		index[place{site.Group, site.key}] = site
	}
	return index
}

// Has reports whether that version has the same text in the same place.
func (v Versions) Has(site *Site) bool {
	other := v[place{site.Group, site.key}]
	return other != nil && other.Text == site.Text
}

// Precede tells the sites of an update what is stored in their place.
func (v Versions) Precede(sites []*Site) {
	for _, site := range sites {
		site.stored = v[place{site.Group, site.key}]
	}
}

// IsUnchanged reports whether an update leaves the text as it is stored.
func (s *Site) IsUnchanged() bool { return s.stored != nil && s.stored.Text == s.Text }
