package cloud

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/plimsoll-io/plimsoll/shared/allowlist"
)

func TestWhoseRegistryAHostIs(t *testing.T) {
	for provider, hosts := range map[string]string{
		Amazon: "123456789012.dkr.ecr.eu-west-1.amazonaws.com 123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com 123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn",
		Google: "gcr.io eu.gcr.io europe-west1-docker.pkg.dev",
		Azure:  "shop.azurecr.io shop.azurecr.cn",
		GitHub: "ghcr.io",
		"": "123456789012.dkr.ecr.s3.amazonaws.com 123456789012.dkr.ecr.s3-us-west-2.amazonaws.com 123456789012.dkr.ecr.eu-west-1.amazonaws.com.example " +
			"notgcr.io gcr.io.example gcr.io:8443 mypkg.dev shop.azurecr.io.example myazurecr.io ghcr.io.example",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if got := ProviderOf(host); got != provider {
				t.Errorf("%s is %q, want %q", host, got, provider)
			}
		}
	}
}

// mockClouds stands in for every cloud's API, without the network. It answers a request that has all the words of a key.
type mockClouds map[string]string

func (m mockClouds) RoundTrip(request *http.Request) (*http.Response, error) {
	text := fmt.Sprint(request.URL, " ", request.Header)
	if request.Body != nil {
		body, _ := io.ReadAll(request.Body)
		text += string(body)
	}
	for words, answer := range m {
		matches := true
		for word := range strings.FieldsSeq(words) {
			matches = matches && strings.Contains(text, word)
		}
		if location, moved := strings.CutPrefix(answer, "moved to "); matches && moved {
			return &http.Response{StatusCode: http.StatusTemporaryRedirect, Header: http.Header{"Location": {location}}, Body: http.NoBody, Request: request}, nil
		}
		if matches {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer)), Request: request}, nil
		}
	}
	return nil, fmt.Errorf("unexpected request to %s", request.URL.Host)
}

// newClouds gives each maker's library an identity in the environment or on a local mock, so that none looks further.
func newClouds(t *testing.T, mock mockClouds) *Clouds {
	t.Helper()
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if resource := request.URL.Query().Get("resource"); resource != "" {
			fmt.Fprintf(w, `{"access_token":"for-%s","token_type":"Bearer","expires_on":"%d"}`, strings.TrimPrefix(resource, "https://"), time.Now().Add(time.Hour).Unix())
			return
		}
		fmt.Fprint(w, `{"access_token":"google-token","token_type":"Bearer","expires_in":3600}`)
	}))
	t.Cleanup(identity.Close)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		switch prefix, _, _ := strings.Cut(name, "_"); prefix {
		case "AWS", "AZURE", "GOOGLE", "CLOUDSDK", "IDENTITY", "MSI", "VAULT", "TRANSIT":
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME": t.TempDir(), "GITHUB_TOKEN": "github-token", "GCE_METADATA_HOST": identity.Listener.Addr().String(),
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1",
		"AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential", "IDENTITY_ENDPOINT": identity.URL, "IDENTITY_HEADER": "test",
		"VAULT_ADDR": "https://vault.test/", "VAULT_TOKEN": "vault-token",
	} {
		t.Setenv(name, value)
	}
	list, _ := allowlist.Parse("--allow", []string{"listed.test"})
	clouds := New(nil, list)
	clouds.client = func(string) *http.Client { return &http.Client{Transport: mock} }
	return clouds
}

func TestLogins(t *testing.T) {
	clouds := newClouds(t, mockClouds{
		"https://api.ecr.eu-west-1.amazonaws.com .GetAuthorizationToken Credential=AKID/ /eu-west-1/ecr/aws4_request":  `{"authorizationData":[{"authorizationToken":"QVdTOmVjcg=="}]}`,
		"https://shop.azurecr.io/oauth2/exchange access_token=for-containerregistry.azure.net service=shop.azurecr.io": `{"refresh_token":"acr"}`,
	})
	for host, want := range map[string]auth.Credential{
		"123456789012.dkr.ecr.eu-west-1.amazonaws.com": {Username: "AWS", Password: "ecr"},
		"shop.azurecr.io": {RefreshToken: "acr"},
		"gcr.io":          {Username: "oauth2accesstoken", Password: "google-token"},
		"ghcr.io":         {Username: "token", Password: "github-token"},
		"registry.test":   {},
	} {
		if got, err := clouds.Login(t.Context(), host); got != want || (err != nil) != (want == auth.EmptyCredential) {
			t.Errorf("%s: got %+v and %v", host, got, err)
		}
	}
}

func TestKeys(t *testing.T) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalPKIXPublicKey(private.Public())
	key, _ := cryptoutils.MarshalPublicKeyToPEM(private.Public())
	point, _ := private.PublicKey.Bytes()
	const googleKey = "projects/p/locations/global/keyRings/r/cryptoKeys/k"
	amazon, encode := fmt.Sprintf(`{"PublicKey":%q}`, base64.StdEncoding.EncodeToString(der)), base64.RawURLEncoding.EncodeToString
	clouds := newClouds(t, mockClouds{
		`https://kms.us-east-1.amazonaws.com TrentService.GetPublicKey /us-east-1/kms/ "alias/web"`: amazon,
		`https://kms.eu-west-1.amazonaws.com /eu-west-1/kms/ "arn:aws:kms:eu-west-1:1:key/k"`:       amazon,
		"https://listed.test": amazon,
		"https://cloudkms.googleapis.com/v1/" + googleKey + "/cryptoKeyVersions?filter=state%3DENABLED google-token": `{"cryptoKeyVersions":[{"name":"k/10"},{"name":"k/9"}]}`,
		"https://cloudkms.googleapis.com/v1/" + googleKey + "/cryptoKeyVersions/10/publicKey google-token":           fmt.Sprintf(`{"pem":%q}`, key),
		"https://shop.vault.azure.net/keys/web/abc? for-vault.azure.net":                                             fmt.Sprintf(`{"key":{"kty":"EC-HSM","crv":"P-256","x":%q,"y":%q}}`, encode(point[1:33]), encode(point[33:])),
		"https://vault.test/v1/transit/keys/web vault-token":                                                         fmt.Sprintf(`{"data":{"latest_version":2,"keys":{"1":{},"2":{"public_key":%q}}}}`, key),
		"https://vault.test/v1/transit/keys/moved":                                                                   "moved to https://other.test",
	})
	for reference, failure := range map[string]string{
		"awskms:///alias/web":                                "",
		"awskms:///arn:aws:kms:eu-west-1:1:key/k":            "",
		"awskms://kms.us-east-1.amazonaws.com/alias/web":     "",
		"awskms://listed.test/alias/web":                     "",
		"awskms://other.test/alias/web":                      "its endpoint is not Amazon's",
		"awskms://kms.s3.amazonaws.com/alias/web":            "its endpoint is not Amazon's",
		"gcpkms://" + googleKey:                              "",
		"gcpkms://" + googleKey + "/versions/10":             "",
		"gcpkms://" + googleKey + "/cryptoKeyVersions/9":     "unexpected request to cloudkms",
		"gcpkms://" + googleKey + "/../x":                    "want gcpkms://",
		"azurekms://shop.vault.azure.net/web/abc":            "",
		"azurekms://shop.vault.azure.net.other.test/web/abc": "want azurekms://",
		"hashivault://web":                                   "",
		"hashivault://moved":                                 "vault.test answered 307",
		"hashivault://../../secret/data/x":                   "want hashivault://",
	} {
		got, err := clouds.PublicKey(t.Context(), reference)
		if failure == "" && got != string(key) || failure != "" && !strings.Contains(fmt.Sprint(err), failure) {
			t.Errorf("%s: got %q and %v", reference, got, err)
		}
	}
}
