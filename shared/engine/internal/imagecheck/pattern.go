package imagecheck

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Pattern matches images with the wildcards * and ?.
type Pattern struct {
	text string
	// name and tag are its two parts, if it has a tag and no digest.
	name, tag string
}

// NewPattern normalises the pattern's host, as Parse does an image's.
func NewPattern(text string) Pattern {
	if host, path, found := strings.Cut(text, "/"); found && wildcard.Has(host) {
		text = strings.ToLower(host) + "/" + path
	} else if found {
		text = policy.CanonicalHost(host) + "/" + path
	}
	p := Pattern{text: text}
	if colon := strings.LastIndexByte(text, ':'); colon > strings.LastIndexByte(text, '/') && !strings.Contains(text, "@") {
		p.name, p.tag = text[:colon], text[colon+1:]
	}
	return p
}

// HasTag reports whether the pattern says something about tags.
func (p Pattern) HasTag() bool { return p.tag != "" }

// Selects is for a pattern that has images checked. In doubt it matches: an image that has only a digest may be of any tag.
func (p Pattern) Selects(b *budget.Budget, image Image) bool {
	versions := []string{image.version()}
	if image.Tag != "" && image.Digest != "" {
		versions = append(versions, ":"+image.Tag, "@"+image.Digest)
	}
	if image.Tag == "" || image.Tag == defaultTag {
		versions = append(versions, "")
	}
	selects := func(name string) bool {
		return slices.ContainsFunc(versions, func(version string) bool { return b.Match(p.text, name+version) }) ||
			image.Tag == "" && p.HasTag() && b.Match(p.name, name)
	}
	return slices.ContainsFunc(image.names, selects) || slices.ContainsFunc(image.shortNames, selects)
}

// Exempts is for a pattern that spares images. It goes by no tag beside a digest, since nothing makes the two agree.
func (p Pattern) Exempts(b *budget.Budget, image Image) bool {
	return slices.ContainsFunc(image.names, func(name string) bool {
		if image.Digest == "" {
			return b.Match(p.text, name+":"+image.Tag) || image.Tag == defaultTag && b.Match(p.text, name)
		}
		return b.Match(p.text, name+"@"+image.Digest) || p.tag == "*" && b.Match(p.name, name)
	})
}

// CallOf describes the reads of the images that a pattern selects. The pattern may hold variables.
func CallOf(pattern string) policy.Call {
	start, _, _ := strings.Cut(pattern, "{{")
	start = start[:strings.IndexAny(start+"*", "*?")]
	// registry.example* names a host, and app:80* a tag.
	if name, _, _ := strings.Cut(start, ":"); strings.Contains(name, ".") || name == "localhost" {
		start += "/"
	}
	return policy.RegistryCall(start)
}
