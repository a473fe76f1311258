// Package login decides which credentials a query may use for a registry, and reads the Secrets that policies name.
//
// A credential is offered only for the host that it is for. A namespaced policy gets none of Plimsoll's own.
// A Resolver is safe for concurrent use.
package login

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/cloud"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// dockerProvider is the Docker config.
	dockerProvider = "default"
	maxCredentials = 8
	secretBudget   = 4 << 20
)

// Login returns a credential, which is empty for an anonymous request.
type Login func(context.Context) (auth.Credential, error)

// Set is the logins to try, in order. One of them is anonymous.
type Set struct {
	List []Login
	// Key is the same for sets that have the same rights.
	Key memo.Key
	// Skipped says why Secrets were left out. It is not part of Key, so it must not get into anything that is shared.
	Skipped []error
}

// Config is what a Resolver needs.
type Config struct {
	Secrets   Secrets
	Namespace string
	// Local means that all logins are the user's own, and that the Secrets which policies name may not exist.
	Local      bool
	ConfigFile string
	// PullSecrets and Providers are the flags, for cluster-wide policies that name no credentials.
	PullSecrets, Providers []string
	Clouds                 *cloud.Clouds
}

// Resolver finds logins.
type Resolver struct {
	config      Config
	pullSecrets []policy.SecretName
	secrets     *memo.Cache[secret]
	helpers     *memo.Cache[auth.Credential]
}

func allProviders() []string {
	return []string{dockerProvider, cloud.Amazon, cloud.Azure, cloud.Google, cloud.GitHub}
}

func checkProviders(providers []string) error {
	for _, provider := range providers {
		if !slices.Contains(allProviders(), provider) {
			return fmt.Errorf("the credential provider %.50q is none of %s", provider, strings.Join(allProviders(), ", "))
		}
	}
	return nil
}

// New checks the flags.
func New(config Config) (*Resolver, error) {
	if config.Providers == nil {
		config.Providers = allProviders()
	} else if slices.Equal(config.Providers, []string{"none"}) {
		config.Providers = nil
	}
	if err := checkProviders(config.Providers); err != nil {
		return nil, fmt.Errorf("--registry-credential-providers: %w", err)
	}
	if config.ConfigFile != "" {
		if _, err := readFile(config.ConfigFile); err != nil {
			return nil, err
		}
	}
	r := &Resolver{config: config, secrets: memo.New[secret](secretBudget), helpers: memo.New[auth.Credential](secretBudget)}
	for _, text := range config.PullSecrets {
		r.pullSecrets = append(r.pullSecrets, ParseSecretName(strings.TrimSpace(text)))
	}
	return r, nil
}

// ParseSecretName reads name or namespace/name.
func ParseSecretName(text string) policy.SecretName {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return policy.SecretName{Namespace: namespace, Name: name}
	}
	return policy.SecretName{Name: text}
}

// search is one call of Logins.
type search struct {
	*Resolver
	host, repository string
	credentials      []auth.Credential
	skipped          []error
}

func (s *search) add(entries []entry, err error) {
	if err != nil {
		s.skipped = append(s.skipped, err)
	}
	s.credentials = appendFor(s.credentials, entries, s.host, s.repository)
}

// Logins returns the ways in which a query may log in to a repository.
func (r *Resolver) Logins(ctx context.Context, query *policy.ImageQuery, host, repository string) (Set, error) {
	s := search{Resolver: r, host: host, repository: repository}
	if err := s.addNamed(ctx, query); err != nil {
		return Set{}, err
	}
	// Only these are limited, so that an object's logins cannot crowd out Plimsoll's own.
	s.credentials = s.credentials[:min(len(s.credentials), maxCredentials)]
	providers := query.Credentials.Providers
	if err := checkProviders(providers); err != nil {
		return Set{}, err
	}
	switch {
	case query.Namespace != "" && !r.config.Local:
		if len(providers) > 0 {
			return Set{}, errors.New("a namespaced policy may not use credential providers, whose logins are Plimsoll's own")
		}
	case r.config.Local, len(providers) == 0 && len(query.Credentials.Secrets) == 0:
		providers = r.config.Providers
		for _, name := range r.pullSecrets {
			s.add(r.pullSecret(ctx, name, ""))
		}
	}
	if r.config.ConfigFile != "" && slices.Contains(providers, dockerProvider) {
		s.add(r.configFile(ctx))
	}
	if len(s.skipped) > 0 && ctx.Err() != nil {
		return Set{}, fmt.Errorf("%w: %w", s.skipped[len(s.skipped)-1], ctx.Err())
	}
	return s.set(providers), nil
}

func (s *search) addNamed(ctx context.Context, query *policy.ImageQuery) error {
	for _, name := range query.Credentials.Secrets {
		entries, err := s.pullSecret(ctx, name, query.Namespace)
		if _, forbidden := s.locate(name, query.Namespace); forbidden != nil || err != nil && !s.config.Local {
			return err
		}
		s.add(entries, err)
	}
	for i, name := range query.Credentials.PullSecrets {
		if i == policy.MaxPullSecrets {
			s.add(nil, fmt.Errorf("only the first %d pull Secrets are read", policy.MaxPullSecrets))
			break
		}
		// An object without a namespace must not get to choose among Plimsoll's Secrets.
		if name.Namespace != "" || query.Namespace != "" {
			s.add(s.pullSecret(ctx, name, query.Namespace))
		}
	}
	return nil
}

func (s *search) set(providers []string) Set {
	set, host, r := Set{Skipped: s.skipped}, s.host, s.Resolver
	parts := make(memo.Parts, 0, 256).Number(len(s.credentials))
	for _, c := range s.credentials {
		parts = parts.Text(c.Username, c.Password, c.RefreshToken, c.AccessToken)
		set.List = append(set.List, func(context.Context) (auth.Credential, error) { return c, nil })
	}
	useHelpers := r.config.Local && slices.Contains(providers, dockerProvider)
	if useHelpers {
		set.List = append(set.List, func(ctx context.Context) (auth.Credential, error) { return r.askDocker(ctx, host) })
	}
	set.List = append(set.List, func(context.Context) (auth.Credential, error) { return auth.EmptyCredential, nil })
	// It comes last, so that a public image causes no search for a cloud's identity.
	useCloud := slices.Contains(providers, cloud.ProviderOf(host))
	if useCloud {
		set.List = append(set.List, func(ctx context.Context) (auth.Credential, error) { return r.config.Clouds.Login(ctx, host) })
	}
	set.Key = parts.Flag(useHelpers, useCloud).Key()
	return set
}

// askDocker reads the user's own Docker config, and runs the credential helper that it names.
func (r *Resolver) askDocker(ctx context.Context, host string) (auth.Credential, error) {
	return r.helpers.Get(ctx, memo.KeyOf(host), nil, func(ctx context.Context) (loaded memo.Loaded[auth.Credential], err error) {
		store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
		if err == nil {
			loaded.Value, err = store.Get(ctx, credentials.ServerAddressFromRegistry(host))
		}
		if err != nil {
			return loaded, errors.New("your Docker config or its credential helper gave no login")
		}
		loaded.Lifetime = memo.LoadTimeout
		return loaded, nil
	})
}
