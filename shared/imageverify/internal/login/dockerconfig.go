package login

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"path"
	"slices"
	"strings"
	"unicode"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

// errMalformed says no more, because a decoder's message may quote the credentials.
var errMalformed = errors.New("is not a Docker config.json with valid auths")

// entry is one of the auths of a Docker config. As for the kubelet, a part of its host may be *, and it may have a path.
type entry struct {
	host, path string
	credential auth.Credential
}

type dockerAuth struct {
	Auth          string `json:"auth"`
	Username      string `json:"username"`
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

// parseConfig reads a config.json or, if legacy, a .dockercfg. The most specific entries come first.
func parseConfig(data []byte, legacy bool) (entries []entry, err error) {
	var config struct {
		Auths map[string]dockerAuth `json:"auths"`
	}
	if legacy {
		err = json.Unmarshal(textfile.Decode(data), &config.Auths)
	} else {
		err = json.Unmarshal(textfile.Decode(data), &config)
	}
	if err != nil {
		return nil, errMalformed
	}
	for address, written := range config.Auths {
		credential, err := written.credential()
		if err != nil {
			return nil, err
		}
		if credential != auth.EmptyCredential {
			host, path := splitAddress(address)
			entries = append(entries, entry{host, path, credential})
		}
	}
	order := func(e entry) string {
		return e.host + "/" + e.path + " " + e.credential.Username + " " + e.credential.Password
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(order(b), order(a)) })
	return entries, nil
}

func (a dockerAuth) credential() (auth.Credential, error) {
	credential := auth.Credential{Username: a.Username, Password: a.Password, RefreshToken: a.IdentityToken, AccessToken: a.RegistryToken}
	if strings.ContainsFunc(a.RegistryToken, unicode.IsControl) {
		return credential, errMalformed
	}
	if a.Auth == "" {
		return credential, nil
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(a.Auth), "="))
	user, password, found := strings.Cut(strings.TrimRight(string(pair), "\r\n"), ":")
	if err != nil || !found {
		return credential, errMalformed
	}
	credential.Username, credential.Password = user, password
	return credential, nil
}

func splitAddress(address string) (host, path string) {
	host, path, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://"), "/")
	host, path = policy.CanonicalHost(host), strings.Trim(path, "/")
	if path == "v1" || path == "v2" {
		path = ""
	}
	return host, path
}

func (e *entry) isFor(host string) bool {
	if !strings.Contains(e.host, "*") {
		return e.host == host
	}
	pattern, wantPort := splitPort(e.host)
	name, port := splitPort(host)
	// A star stands for no more than one label, as it does for one name in a path.
	matches, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matches && port == wantPort
}

func splitPort(host string) (name, port string) {
	if name, port, err := net.SplitHostPort(host); err == nil {
		return name, port
	}
	return host, ""
}

// appendFor adds the credentials for a host, with those for the repository's path first.
func appendFor(credentials []auth.Credential, entries []entry, host, repository string) []auth.Credential {
	for _, wanted := range [...]bool{true, false} {
		for i := range entries {
			e := &entries[i]
			if e.isFor(host) && strings.HasPrefix(repository, e.path) == wanted && !slices.Contains(credentials, e.credential) {
				credentials = append(credentials, e.credential)
			}
		}
	}
	return credentials
}
