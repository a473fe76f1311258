package cloud

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	azpolicy "github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"oras.land/oras-go/v2/registry/remote/auth"
)

var azureKeyName = regexp.MustCompile(
	`^([a-zA-Z0-9-]+)\.((?:vault|managedhsm)\.(?:azure\.net|azure\.cn|usgovcloudapi\.net))/([a-zA-Z0-9-]+)(?:/([a-z0-9]*))?$`)

// azureRegistryScope is empty for a host that is not Azure's. A token of this scope is good for registries alone.
func azureRegistryScope(host string) string {
	if strings.HasSuffix(host, ".azurecr.io") || strings.HasSuffix(host, ".azurecr.cn") || strings.HasSuffix(host, ".azurecr.us") {
		return "https://containerregistry.azure.net/.default"
	}
	return ""
}

func azureToken(ctx context.Context, scope string) (string, error) {
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return "", err
	}
	token, err := identity.GetToken(ctx, azpolicy.TokenRequestOptions{Scopes: []string{scope}})
	return token.Token, err
}

func (c *Clouds) azureLogin(ctx context.Context, host string) (auth.Credential, error) {
	token, err := azureToken(ctx, azureRegistryScope(host))
	if err != nil {
		return auth.EmptyCredential, err
	}
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
	if err != nil {
		return auth.EmptyCredential, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer, err := send[struct {
		RefreshToken string `json:"refresh_token"`
	}](c, request)
	return auth.Credential{RefreshToken: answer.RefreshToken}, err
}

// azureKey reads VAULT.vault.azure.net/KEY[/VERSION].
func (c *Clouds) azureKey(ctx context.Context, reference string) (crypto.PublicKey, error) {
	parts := azureKeyName.FindStringSubmatch(reference)
	if parts == nil {
		return nil, errors.New("want azurekms://VAULT.vault.azure.net/KEY[/VERSION]")
	}
	vault, domain, name, version := parts[1], parts[2], parts[3], parts[4]
	token, err := azureToken(ctx, "https://"+domain+"/.default")
	if err != nil {
		return nil, err
	}
	answer, err := get[struct{ Key webKey }](ctx, c, fmt.Sprintf("https://%s.%s/keys/%s/%s?api-version=7.4", vault, domain, name, version), bearer(token))
	if err != nil {
		return nil, err
	}
	return answer.Key.public()
}

// webKey is a JSON Web Key, whose type may end in -HSM.
type webKey struct {
	Kty, Crv   string
	X, Y, N, E webNumber
}

type webNumber struct{ big.Int }

func (n *webNumber) UnmarshalJSON(text []byte) error {
	data, err := base64.RawURLEncoding.DecodeString(strings.Trim(string(text), `"=`))
	n.SetBytes(data)
	return err
}

func (k *webKey) public() (crypto.PublicKey, error) {
	if strings.HasPrefix(k.Kty, "RSA") {
		return &rsa.PublicKey{N: &k.N.Int, E: int(k.E.Int64())}, nil
	}
	curve := map[string]elliptic.Curve{"P-256": elliptic.P256(), "P-384": elliptic.P384(), "P-521": elliptic.P521()}[k.Crv]
	if curve == nil || max(k.X.BitLen(), k.Y.BitLen()) > curve.Params().BitSize {
		return nil, fmt.Errorf("a key of the type %.20q and the curve %.20q is not supported", k.Kty, k.Crv)
	}
	size := (curve.Params().BitSize + 7) / 8
	point := make([]byte, 1+2*size)
	point[0] = 4 // uncompressed
	k.X.FillBytes(point[1 : 1+size])
	k.Y.FillBytes(point[1+size:])
	return ecdsa.ParseUncompressedPublicKey(curve, point)
}
