// Package imagecheck holds what verifyImages and ImageValidatingPolicy have in common: finding an object's images,
// matching and pinning them, and asking about them.
//
// Both run twice on a request. After all mutations they pin, and in validation they judge the final object. Nothing
// is carried from the first run to the second, because whatever the object holds, its requester can write too.
package imagecheck

import (
	"cmp"
	_ "crypto/sha256" // Digests are parsed only for hashes that are linked.
	_ "crypto/sha512"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// stepsPerImage is about what parsing a reference costs.
	stepsPerImage = 200
	defaultTag    = "latest"
	officialPath  = "library/"
)

// Image is a parsed reference.
type Image struct {
	// Name has the registry filled in, unless the settings keep names as they are written.
	Name string
	// Tag is latest if the reference has neither a tag nor a digest.
	Tag, Digest string

	// repository is the name that the registry knows.
	repository string
	// names are all the spellings of it. shortNames are those without a host, which the image does not use itself.
	names, shortNames []string
}

// Parse reads a reference.
func Parse(run *eval.Run, text string) (Image, error) {
	if err := run.Budget.Step(stepsPerImage + len(text)); err != nil {
		return Image{}, err
	}
	named, hasHost, err := jmespath.ParseImage(text, run.Env.DefaultRegistry)
	if err != nil {
		return Image{}, fmt.Errorf("invalid image %.200q: %w", text, err)
	}
	image := Image{Name: named.Name(), repository: named.Name()}
	if digested, ok := named.(reference.Digested); ok {
		image.Digest = digested.Digest().String()
	}
	if tagged, ok := named.(reference.Tagged); ok {
		image.Tag = tagged.Tag()
	} else if image.Digest == "" {
		image.Tag = defaultTag
	}

	host, paths := policy.CanonicalHost(reference.Domain(named)), []string{reference.Path(named)}
	if host == policy.DockerHub {
		if short := strings.TrimPrefix(paths[0], officialPath); !strings.Contains(short, "/") {
			paths = []string{officialPath + short, short}
		}
		image.repository = host + "/" + paths[0]
	}
	image.names = []string{named.Name()}
	for _, path := range paths {
		if name := host + "/" + path; name != named.Name() {
			image.names = append(image.names, name)
		}
	}
	if host == policy.CanonicalHost(cmp.Or(run.Env.DefaultRegistry, policy.DockerHub)) {
		image.shortNames = paths
	}
	if !hasHost {
		written := text[:strings.IndexAny(text+":", ":@")]
		image.names = append(image.names, written)
		if run.Env.KeepImageNames {
			image.Name = written
		}
	}
	return image, nil
}

// String is how Kyverno names an image in messages and in its annotation: by its digest alone, if it has one.
func (i Image) String() string {
	if i.Digest != "" {
		return i.Name + "@" + i.Digest
	}
	return i.Name + ":" + i.Tag
}

// Written is the name with both the tag and the digest.
func (i Image) Written() string { return i.Name + i.version() }

// Reference is the full form, with all that is known.
func (i Image) Reference() string { return i.repository + i.version() }

func (i Image) version() (suffix string) {
	if i.Tag != "" {
		suffix = ":" + i.Tag
	}
	if i.Digest != "" {
		suffix += "@" + i.Digest
	}
	return suffix
}

// Spellings returns the text that the image was parsed from and its normalised form, each with and without the digest.
// So pinning an image cannot take it out of what an expression matches.
func (i Image) Spellings(written string) (all []string) {
	host, path, _ := strings.Cut(i.repository, "/")
	for _, text := range []string{written, policy.CanonicalHost(host) + "/" + path + i.version()} {
		unpinned, _, _ := strings.Cut(text, "@")
		for _, spelling := range []string{text, unpinned} {
			if !slices.Contains(all, spelling) {
				all = append(all, spelling)
			}
		}
	}
	return all
}
