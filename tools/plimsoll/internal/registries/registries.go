// Package registries lets a command read and verify images. It reaches no registry unless the user asks.
package registries

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/imageverify"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Flags are --registry and the image verifier's own.
type Flags struct {
	all       bool
	allowlist *pflag.Flag
	verify    imageverify.Flags
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.all, "registry", false, "read and verify images in their registries, with your Docker logins")
	f.verify.Register(flags)
	f.allowlist = flags.Lookup("lookup-allow-registries")
	f.allowlist.Usage = "without --registry, reach only these registries and hosts: host, host:port, *.domain, address or CIDR range"
}

// Cluster is where the Secrets that policies and Pods name are read. The zero value is none.
type Cluster struct {
	Secrets imageverify.Secrets
	// Namespace is Plimsoll's.
	Namespace string
}

// Open returns nil unless the flags allow a registry. The caller calls stop if there is no error.
func (f *Flags) Open(ctx context.Context, cluster Cluster) (_ policy.Images, stop func(), err error) {
	if !f.all && !f.allowlist.Changed {
		return nil, func() {}, nil
	}
	config := imageverify.Config{Flags: f.verify, Secrets: cluster.Secrets, Namespace: cluster.Namespace, Local: f.all, Log: slog.New(slog.DiscardHandler)}
	if cluster.Secrets == nil {
		config.Secrets, config.Namespace = noCluster{}, "plimsoll"
	}
	verifier, err := imageverify.New(config)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { verifier.Run(ctx) })
	return images{verifier: verifier, onlyListed: !f.all, offline: cluster.Secrets == nil}, func() {
		cancel()
		running.Wait()
	}, nil
}

type images struct {
	verifier            policy.Images
	onlyListed, offline bool
}

func (i images) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	if i.onlyListed {
		query.RegistryAddresses, query.AttestorAddresses = policy.ListedAddresses, policy.ListedAddresses
	}
	if i.offline {
		// The user's own logins stand in for the cluster's.
		query.Credentials.Secrets, query.Credentials.PullSecrets = nil, nil
	}
	return i.verifier.Inspect(ctx, query)
}

type noCluster struct{}

func (noCluster) Secret(context.Context, string, string) (map[string][]byte, error) {
	return nil, errors.New("this command reads no cluster; put the key in the policy, or use plimsoll scan")
}

// Refused answers every query with an error, so that an image that was not verified never passes.
type Refused struct{}

// Inspect implements policy.Images.
func (Refused) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{}, fmt.Errorf("image %.300q: no registry is contacted without --registry", query.Reference)
}
