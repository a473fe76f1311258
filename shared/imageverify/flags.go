package imageverify

import (
	"errors"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultCacheBudget   = 16 << 20
	defaultCacheLifetime = time.Hour
)

// Flags are the settings of a Verifier. The zero value has the defaults.
type Flags struct {
	allowRegistries, insecureRegistries []string

	registryConfig string
	pullSecrets    []string
	// providers is nil for all of them.
	providers []string

	tufMirror, tufRoot, trustedRoot string

	cacheBudget   byteCount
	cacheLifetime time.Duration
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.setDefaults()
	flags.StringSliceVar(&f.allowRegistries, "lookup-allow-registries", nil,
		"further registries and hosts that any policy may reach, private ones too: host, host:port, *.domain, address or CIDR range")
	flags.StringSliceVar(&f.insecureRegistries, "insecure-registries", nil,
		"registries that may use plain HTTP or an unverified certificate, written as for --lookup-allow-registries")
	flags.StringVar(&f.registryConfig, "lookup-registry-config", "", "Docker config.json with logins for cluster-wide policies")
	flags.StringSliceVar(&f.pullSecrets, "image-pull-secrets", nil, "pull Secrets, as name or namespace/name, for cluster-wide policies that name no credentials")
	flags.StringSliceVar(&f.providers, "registry-credential-providers", nil,
		"logins for cluster-wide policies that name no credentials: default, amazon, azure, google, github, or none (default all)")
	flags.StringVar(&f.tufMirror, "tuf-mirror", "", "URL of the TUF repository that has Sigstore's trusted root (default the public one)")
	flags.StringVar(&f.tufRoot, "tuf-root", "", "root.json of that repository (default the public one's)")
	flags.StringVar(&f.trustedRoot, "trusted-root", "", "Sigstore trusted_root.json to use in place of TUF")
	flags.Var(&f.cacheBudget, "image-cache-budget", "memory for what is known of images")
	flags.DurationVar(&f.cacheLifetime, "image-cache-lifetime", defaultCacheLifetime, "how long a verified digest is remembered")
}

func (f *Flags) setDefaults() {
	if f.cacheBudget == 0 {
		f.cacheBudget, f.cacheLifetime = defaultCacheBudget, defaultCacheLifetime
	}
}

// byteCount is a flag that is written as a Kubernetes quantity.
type byteCount int64

func (b *byteCount) Set(text string) error {
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<40) > 0 {
		return errors.New("want a size from 1 to 1Ti, such as 32Mi")
	}
	*b = byteCount(quantity.Value())
	return nil
}

func (b *byteCount) String() string {
	return resource.NewQuantity(int64(*b), resource.BinarySI).String()
}

func (*byteCount) Type() string { return "size" }
