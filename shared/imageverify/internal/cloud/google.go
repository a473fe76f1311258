package cloud

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"path"
	"regexp"
	"strconv"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/oauth2/google"
)

var googleKeyName = regexp.MustCompile(
	`^(projects/\w[\w.:-]*/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+)(?:/(?:cryptoKeyVersions|versions)/(\d+))?$`)

func googleToken(ctx context.Context) (string, error) {
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return "", err
	}
	token, err := source.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

// googleKey takes the newest enabled version if the reference names none.
func (c *Clouds) googleKey(ctx context.Context, reference string) (crypto.PublicKey, error) {
	parts := googleKeyName.FindStringSubmatch(reference)
	if parts == nil {
		return nil, errors.New("want gcpkms://projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY[/cryptoKeyVersions/VERSION]")
	}
	token, err := googleToken(ctx)
	if err != nil {
		return nil, err
	}
	versions, newest := "https://cloudkms.googleapis.com/v1/"+parts[1]+"/cryptoKeyVersions", 0
	if parts[2] == "" {
		list, err := get[struct{ CryptoKeyVersions []struct{ Name string } }](ctx, c, versions+"?filter=state%3DENABLED&pageSize=1000", bearer(token))
		if err != nil {
			return nil, err
		}
		for _, version := range list.CryptoKeyVersions {
			number, _ := strconv.Atoi(path.Base(version.Name))
			newest = max(newest, number)
		}
		if newest == 0 {
			return nil, errors.New("it has no enabled version")
		}
	}
	answer, err := get[struct{ PEM string }](ctx, c, versions+"/"+cmp.Or(parts[2], strconv.Itoa(newest))+"/publicKey", bearer(token))
	if err != nil {
		return nil, err
	}
	return cryptoutils.UnmarshalPEMToPublicKey([]byte(answer.PEM))
}
