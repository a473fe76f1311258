package jmespath

import (
	"cmp"
	_ "crypto/sha512" // an image's digest is valid only if its hash is linked
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// ParseImage parses an image reference, and reports whether it names its registry. One that does not
// gets defaultRegistry, or else docker.io.
func ParseImage(image, defaultRegistry string) (named reference.Named, hasRegistry bool, err error) {
	first, _, hasSlash := strings.Cut(image, "/")
	hasRegistry = hasSlash && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first))
	if !hasRegistry {
		image = cmp.Or(defaultRegistry, "docker.io") + "/" + image
	}
	parsed, err := reference.Parse(image)
	named, ok := parsed.(reference.Named)
	if err != nil || !ok {
		return nil, false, cmp.Or(err, reference.ErrNameEmpty)
	}
	return named, hasRegistry, nil
}

func imageNormalize(rt *Runtime, args arguments) (any, error) {
	image := args.text(0)
	if err := chargeParsing(rt, image); err != nil {
		return nil, err
	}
	named, _, err := ParseImage(image, rt.DefaultRegistry)
	if err != nil {
		return nil, fmt.Errorf("bad image %s: %w", excerpt(image), err)
	}
	if _, ok := named.(reference.Digested); ok {
		return named.String(), nil
	}
	return reference.TagNameOnly(named).String(), nil
}

// isExternalURL reports whether all of the host's addresses are public: none is loopback, link-local or private.
func isExternalURL(rt *Runtime, args arguments) (any, error) {
	if err := chargeParsing(rt, args.text(0)); err != nil {
		return nil, err
	}
	parsed, err := url.Parse(args.text(0))
	if err != nil {
		return nil, err
	}
	addresses, err := resolve(rt, parsed.Hostname())
	if err != nil {
		return nil, err
	}
	return !slices.ContainsFunc(addresses, func(address netip.Addr) bool {
		return !address.Unmap().IsGlobalUnicast() || address.Unmap().IsPrivate()
	}), nil
}

func resolve(rt *Runtime, host string) ([]netip.Addr, error) {
	// A budget pays for about a hundred queries.
	const querySteps = 100_000
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if host == "" {
		return nil, errors.New("the URL has no host")
	}
	if rt.ResolveHost == nil {
		return nil, fmt.Errorf("cannot resolve %s: name lookups are not enabled", excerpt(host))
	}
	if err := rt.Budget.Step(querySteps); err != nil {
		return nil, err
	}
	return rt.ResolveHost(host)
}
