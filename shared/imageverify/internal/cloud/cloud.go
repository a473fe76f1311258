// Package cloud logs in to the clouds' registries and reads public keys from key services, with the process's own identity.
//
// The makers' libraries find that identity. The few calls that use it are plain HTTP, because the client library of each service
// would cost megabytes. A token goes only to its cloud's own hosts, and no redirect is followed. Clouds is safe for concurrent use.
package cloud

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/plimsoll-io/plimsoll/shared/allowlist"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// The providers, as policies name them.
const (
	Amazon = "amazon"
	Azure  = "azure"
	Google = "google"
	GitHub = "github"
)

const (
	// lifetime is below what is left of any token that a metadata server hands out.
	lifetime       = 3 * time.Minute
	budget         = 1 << 20
	maxAnswerBytes = 1 << 20
	maxErrorBytes  = 500
)

// Clouds remembers logins and keys.
type Clouds struct {
	client func(host string) *http.Client
	list   *allowlist.List
	logins *memo.Cache[auth.Credential]
	keys   *memo.Cache[string]
}

// New returns Clouds. The list has the endpoints, beside Amazon's own, that an awskms:// reference may name.
func New(g *guard.Guard, list *allowlist.List) *Clouds {
	// Each host is a cloud's or an administrator's choice, and private endpoints give the former private addresses.
	client := func(host string) *http.Client { return g.Client(guard.Reach{Host: host, Addresses: policy.AnyAddress}) }
	return &Clouds{client: client, list: list, logins: memo.New[auth.Credential](budget), keys: memo.New[string](budget)}
}

// ProviderOf returns the provider that runs a registry, or nothing.
func ProviderOf(host string) string {
	switch {
	case host == "ghcr.io":
		return GitHub
	case host == "gcr.io", strings.HasSuffix(host, ".gcr.io"), strings.HasSuffix(host, ".pkg.dev"):
		return Google
	case azureRegistryScope(host) != "":
		return Azure
	case strings.Contains(host, ".dkr") && ecrHost.MatchString(host):
		return Amazon
	}
	return ""
}

// Login returns a credential for a registry that has a provider.
func (c *Clouds) Login(ctx context.Context, host string) (auth.Credential, error) {
	return c.logins.Get(ctx, memo.KeyOf(host), nil, func(ctx context.Context) (memo.Loaded[auth.Credential], error) {
		credential, err := c.login(ctx, host)
		if err != nil {
			err = fmt.Errorf("the %s login failed: %s", ProviderOf(host), oneLine(err))
		}
		return memo.Loaded[auth.Credential]{Value: credential, Bytes: int64(len(credential.Password) + len(credential.RefreshToken)), Lifetime: lifetime}, err
	})
}

func (c *Clouds) login(ctx context.Context, host string) (auth.Credential, error) {
	switch ProviderOf(host) {
	case Amazon:
		return c.amazonLogin(ctx, host)
	case Azure:
		return c.azureLogin(ctx, host)
	case Google:
		token, err := googleToken(ctx)
		return auth.Credential{Username: "oauth2accesstoken", Password: token}, err
	case GitHub:
		if token := os.Getenv("GITHUB_TOKEN"); token != "" {
			return auth.Credential{Username: "token", Password: token}, nil
		}
		return auth.EmptyCredential, errors.New("GITHUB_TOKEN is not set")
	}
	return auth.EmptyCredential, fmt.Errorf("%s is no cloud's registry", host)
}

// PublicKey returns, as PEM, the key that a reference such as awskms:// names.
func (c *Clouds) PublicKey(ctx context.Context, reference string) (string, error) {
	return c.keys.Get(ctx, memo.KeyOf(reference), nil, func(ctx context.Context) (memo.Loaded[string], error) {
		key, err := c.publicKey(ctx, reference)
		var text []byte
		if err == nil {
			text, err = cryptoutils.MarshalPublicKeyToPEM(key)
		}
		if err != nil {
			err = fmt.Errorf("the key %.300q: %s", reference, oneLine(err))
		}
		return memo.Loaded[string]{Value: string(text), Bytes: int64(len(text)), Lifetime: lifetime}, err
	})
}

func (c *Clouds) publicKey(ctx context.Context, reference string) (crypto.PublicKey, error) {
	switch scheme, rest, _ := strings.Cut(reference, "://"); scheme {
	case "awskms":
		return c.amazonKey(ctx, rest)
	case "azurekms":
		return c.azureKey(ctx, rest)
	case "gcpkms":
		return c.googleKey(ctx, rest)
	case "hashivault", "openbao":
		return c.vaultKey(ctx, rest)
	}
	return nil, errors.New("want PEM, or a reference that starts with k8s://, awskms://, azurekms://, gcpkms:// or hashivault://")
}

func oneLine(err error) string {
	return truncate.Bytes(strings.Join(strings.Fields(err.Error()), " "), maxErrorBytes)
}

func send[T any](c *Clouds, request *http.Request) (answer T, err error) {
	client := c.client(request.URL.Host)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	body, err := guard.Fetch(client, request, maxAnswerBytes)
	if err != nil {
		return answer, err
	}
	if json.Unmarshal(body, &answer) != nil {
		return answer, fmt.Errorf("the answer of %s is malformed", request.URL.Host)
	}
	return answer, nil
}

func get[T any](ctx context.Context, c *Clouds, url string, header http.Header) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) //nolint:gosec // Callers check the host.
	if err != nil {
		return answer, guard.WithoutURL(err)
	}
	request.Header = header
	return send[T](c, request)
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
