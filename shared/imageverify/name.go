package imageverify

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/cloud"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const maxReferenceBytes = 1024

// name is a parsed reference. Without a digest it has a tag.
type name struct {
	// host is canonical, so that another spelling of it gets the same logins.
	host, path, tag string
	writtenHost     string
	digest          digest.Digest
	// isBare says that it was written with neither.
	isBare bool

	// isInsecure says that the flag lists the host.
	isInsecure, isLoopback, isCloud bool
}

func (v *Verifier) parse(text string) (*name, error) {
	cached, _ := v.names.Get(text)
	if known, found := cached.(*name); found {
		return known, nil
	}
	if len(text) > maxReferenceBytes {
		return nil, fmt.Errorf("the reference is over the limit of %d bytes", maxReferenceBytes)
	}
	text = strings.Clone(text) // it may be a part of a large request
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return nil, err
	}
	host := strings.ToLower(reference.Domain(named))
	n := &name{host: policy.CanonicalHost(host), writtenHost: host, path: reference.Path(named), isBare: reference.IsNameOnly(named)}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok {
		n.tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		n.digest = digested.Digest()
	}
	target := url.URL{Host: n.host}
	port, _ := strconv.ParseUint(cmp.Or(target.Port(), "443"), 10, 16)
	address, _ := netip.ParseAddr(target.Hostname())
	n.isInsecure = v.insecure.CheckHost(target.Hostname(), uint16(port)) == nil
	n.isLoopback = address.IsLoopback() || target.Hostname() == "localhost"
	n.isCloud = cloud.ProviderOf(n.host) != ""
	v.names.Add(text, n)
	return n, nil
}

func (n *name) pinned(image digest.Digest) string {
	return n.host + "/" + n.path + "@" + image.String()
}
