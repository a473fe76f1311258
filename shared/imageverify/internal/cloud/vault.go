package cloud

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

var vaultKeyName = regexp.MustCompile(`^\w[\w.-]*$`)

// vaultKey reads the latest version of a transit key. The environment, which is cosign's, names the server: no policy can.
func (c *Clouds) vaultKey(ctx context.Context, name string) (crypto.PublicKey, error) {
	if !vaultKeyName.MatchString(name) {
		return nil, errors.New("want hashivault://KEY")
	}
	address := strings.TrimSuffix(cmp.Or(os.Getenv("VAULT_ADDR"), os.Getenv("BAO_ADDR")), "/")
	if address == "" {
		return nil, errors.New("VAULT_ADDR is not set")
	}
	header := http.Header{"X-Vault-Token": {vaultToken()}}
	if namespace := os.Getenv("VAULT_NAMESPACE"); namespace != "" {
		header.Set("X-Vault-Namespace", namespace)
	}
	answer, err := get[struct {
		Data struct {
			Type   string
			Latest int `json:"latest_version"`
			Keys   map[string]struct {
				PublicKey string `json:"public_key"`
			}
		}
	}](ctx, c, address+"/v1/"+cmp.Or(os.Getenv("TRANSIT_SECRET_ENGINE_PATH"), "transit")+"/keys/"+name, header)
	if err != nil {
		return nil, err
	}
	key := answer.Data.Keys[strconv.Itoa(answer.Data.Latest)].PublicKey
	if answer.Data.Type == "ed25519" {
		raw, err := base64.StdEncoding.DecodeString(key)
		return ed25519.PublicKey(raw), err
	}
	return cryptoutils.UnmarshalPEMToPublicKey([]byte(key))
}

func vaultToken() string {
	if token := cmp.Or(os.Getenv("VAULT_TOKEN"), os.Getenv("BAO_TOKEN")); token != "" {
		return token
	}
	// Without a token the request may still pass, through Vault's agent.
	home, _ := os.UserHomeDir()
	token, _ := os.ReadFile(filepath.Join(home, ".vault-token"))
	return strings.TrimSpace(string(token))
}
