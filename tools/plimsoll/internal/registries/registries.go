// Package registries lets a command read and verify images. As in Kyverno's CLI, a policy in a file verifies images with
// no flag, and other policies read their metadata only with --registry.
package registries

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/imageverify"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// Flags are --registry and the image verifier's own.
type Flags struct {
	all       bool
	allowlist *pflag.Flag
	verify    imageverify.Flags
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.all, "registry", false, "let policies read images' metadata from their registries, with your Docker logins")
	f.verify.Register(flags)
	f.allowlist = flags.Lookup("lookup-allow-registries")
	f.allowlist.Usage = "without --registry, reach only these registries and hosts: host, host:port, *.domain, address or CIDR range"
}

// Open returns nil unless the flags allow a registry. The caller calls stop if there is no error.
// secrets is nil without a cluster, and namespace is Plimsoll's there.
func (f *Flags) Open(ctx context.Context, secrets imageverify.Secrets, namespace string) (_ policy.Images, stop func(), err error) {
	if !f.all && !f.allowlist.Changed {
		return nil, func() {}, nil
	}
	config := imageverify.Config{Flags: f.verify, Secrets: secrets, Namespace: namespace, Local: f.all, Log: slog.New(slog.DiscardHandler)}
	verifier, err := imageverify.New(config)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { verifier.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	if !f.all {
		return onlyListed{verifier}, stop, nil
	}
	return verifier, stop, nil
}

// OpenForFiles is Open for a command that has no cluster. Without a flag, it still verifies images.
func (f *Flags) OpenForFiles(ctx context.Context) (_ policy.Images, stop func(), err error) {
	if f.all || f.allowlist.Changed {
		return f.Open(ctx, nil, "")
	}
	everywhere, stopOpened := *f, func() {}
	everywhere.all = true
	// Most runs ask about no image, and must not fail for a bad SSL_CERT_FILE.
	open := sync.OnceValues(func() (policy.Images, error) {
		images, stop, err := everywhere.Open(ctx, nil, "")
		if err == nil {
			stopOpened = stop
		}
		return images, err
	})
	return onlyVerifying(open), func() { stopOpened() }, nil
}

// onlyVerifying opens the verifier on first use, and answers only the rules that verify images.
type onlyVerifying func() (policy.Images, error)

func (open onlyVerifying) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	if rule := waiting.RuleOf(ctx); rule == nil || !rule.VerifiesImages {
		return policy.ImageAnswer{}, policy.ErrNotLoaded
	}
	images, err := open()
	if err != nil {
		return policy.ImageAnswer{}, err
	}
	return images.Inspect(ctx, query)
}

// onlyListed keeps every policy to the allowlist.
type onlyListed struct{ policy.Images }

func (o onlyListed) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	query.RegistryAddresses, query.AttestorAddresses = policy.ListedAddresses, policy.ListedAddresses
	return o.Images.Inspect(ctx, query)
}

// Refused answers every query with an error, so that an image that was not verified never passes.
type Refused struct{}

// Inspect implements policy.Images.
func (Refused) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{}, fmt.Errorf("image %.300q: no registry is contacted without --registry", query.Reference)
}
