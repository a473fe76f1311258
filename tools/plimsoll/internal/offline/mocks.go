package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/distribution/reference"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/registries"
)

// Send implements policy.HTTP.
func (c *Cluster) Send(_ context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	answer, found := c.response(call.Method, call.URL)
	if !found {
		return answer, fmt.Errorf("%s %s: %w", call.Method, call.URL, c.notLoaded("HTTP responses"))
	}
	return answer, nil
}

// Call implements policy.API.
func (c *Cluster) Call(_ context.Context, method, path string, _ any) (any, error) {
	answer, found := c.response(method, path)
	if !found {
		return nil, fmt.Errorf("%s %s: %w", method, path, c.notLoaded("API responses"))
	}
	return apiBody(answer, path)
}

func apiBody(answer policy.HTTPAnswer, path string) (any, error) {
	switch {
	case answer.Status == http.StatusNotFound:
		return nil, fmt.Errorf("%s: %w", path, policy.ErrNotFound)
	case answer.Status >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("%s: the API server answered %d %s", path, answer.Status, http.StatusText(answer.Status))
	}
	return answer.Body, nil
}

// response prefers a mock for this very method to one for any method.
func (c *Cluster) response(method, target string) (answer policy.HTTPAnswer, found bool) {
	for _, mock := range c.data.Responses {
		exact := strings.EqualFold(mock.Method, cmp.Or(method, http.MethodGet))
		if !exact && mock.Method != "" || canonicalURL(cmp.Or(mock.URL, mock.URLPath)) != canonicalURL(target) {
			continue
		}
		answer, found = policy.HTTPAnswer{Status: cmp.Or(mock.Response.StatusCode, http.StatusOK), Body: mock.Response.Body.JSON}, true
		if exact {
			break
		}
	}
	return answer, found
}

// canonicalURL undoes the differences that the engine makes when it rebuilds a path.
func canonicalURL(text string) string {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return text
	}
	parsed.Path, parsed.RawPath, parsed.RawQuery = strings.TrimSuffix(parsed.Path, "/"), "", parsed.Query().Encode()
	return parsed.String()
}

// Inspect implements policy.Images. A mock gives metadata, and never a signature.
func (c *Cluster) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	wantsMetadata := query.Metadata && query.Attestor == nil
	if wantsMetadata {
		if metadata := c.imageMetadata(query.Reference); metadata != nil {
			return policy.ImageAnswer{Digest: jsonvalue.String(metadata, "digest"), Metadata: metadata}, nil
		}
	}
	if c.data.Registries != nil {
		if answer, err := c.data.Registries.Inspect(ctx, query); !errors.Is(err, policy.ErrNotLoaded) {
			return answer, err
		}
	}
	if wantsMetadata {
		return policy.ImageAnswer{}, fmt.Errorf("image %q: %w", query.Reference, c.notLoaded("image data"))
	}
	return registries.Refused{}.Inspect(ctx, query)
}

// imageMetadata fills in what the mock leaves out of the reference's parts. It returns nil if there is no mock.
func (c *Cluster) imageMetadata(name string) map[string]any {
	wanted := imageParts(name)
	for _, mock := range c.data.Images {
		if given := mock.String("image"); given != name && imageParts(given)["resolvedImage"] != wanted["resolvedImage"] {
			continue
		}
		maps.Copy(wanted, mock)
		if config, given := mock["config"]; given {
			wanted["configData"] = config
			delete(wanted, "config")
		}
		return wanted
	}
	return nil
}

func imageParts(name string) map[string]any {
	parts := map[string]any{"image": name, "resolvedImage": name}
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return parts
	}
	named = reference.TagNameOnly(named)
	parts["resolvedImage"], parts["registry"], parts["repository"] = named.String(), reference.Domain(named), reference.Path(named)
	if tagged, ok := named.(reference.Tagged); ok {
		parts["tag"], parts["identifier"] = tagged.Tag(), tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		parts["digest"], parts["identifier"] = digested.Digest().String(), digested.Digest().String()
	}
	return parts
}
