package library

import (
	"cmp"
	_ "crypto/sha256" // Digests are parsed only for hashes that are linked.
	_ "crypto/sha512"
	"fmt"
	"maps"

	"github.com/distribution/reference"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

// image may have both a tag and a digest. The digest then identifies it.
type image struct {
	registry, repository, tag, digest string
}

func imageFunctions() []overload {
	text, imageType := types.StringType, types.NewOpaqueType("Image")
	part := func(name string, of func(image) string) overload {
		return overload{name, takes(imageType), text, func(_ *eval.Run, args []ref.Val) (any, error) {
			return of(unwrap[image](args[0])), nil
		}}
	}
	return []overload{
		{"image parseImageReference", takes(text), imageType, func(run *eval.Run, args []ref.Val) (any, error) {
			parsed, err := parseImage(run, str(args[0]))
			return opaque[image]{imageType, parsed}, err
		}},
		{"isImage", takes(text), types.BoolType, func(run *eval.Run, args []ref.Val) (any, error) {
			_, err := parseImage(run, str(args[0]))
			return err == nil, nil
		}},
		part(".registry", func(i image) string { return i.registry }),
		part(".repository", func(i image) string { return i.repository }),
		part(".tag", func(i image) string { return i.tag }),
		part(".digest", func(i image) string { return i.digest }),
		part(".identifier", func(i image) string { return cmp.Or(i.digest, i.tag) }),
		{".containsDigest", takes(imageType), types.BoolType, func(_ *eval.Run, args []ref.Val) (any, error) {
			return unwrap[image](args[0]).digest != "", nil
		}},
		{"image.GetMetadata image.getMetadata", takes(text), types.DynType, imageMetadata},
	}
}

func parseImage(run *eval.Run, text string) (image, error) {
	const stepsPerByte = 2
	if err := run.Budget.Step(stepsPerByte * len(text)); err != nil {
		return image{}, err
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return image{}, fmt.Errorf("could not parse reference %.200q", text)
	}
	parsed := image{registry: reference.Domain(named), repository: reference.Path(named)}
	if parsed.registry == "docker.io" {
		parsed.registry = "index.docker.io"
	}
	if digested, ok := named.(reference.Digested); ok {
		parsed.digest = digested.Digest().String()
	}
	if tagged, ok := named.(reference.Tagged); ok {
		parsed.tag = tagged.Tag()
	} else if parsed.digest == "" {
		parsed.tag = "latest"
	}
	return parsed, nil
}

func imageMetadata(run *eval.Run, args []ref.Val) (any, error) {
	data, err := run.Image(str(args[0]), run.Policy.Credentials)
	return withConfig(data), err
}

func withConfig(data map[string]any) map[string]any {
	if config, found := data["configData"]; found {
		data = maps.Clone(data)
		data["config"] = config
	}
	return data
}
