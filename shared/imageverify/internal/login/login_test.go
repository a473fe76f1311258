package login

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestWhichHostsALoginIsFor(t *testing.T) {
	entries, err := parseConfig([]byte("\ufeff"+`{"https://index.docker.io/v1/":{"username":"hub"},"Registry.test":{"username":"host"},"registry.test/shop":{"username":"shop"},
		"*.mirror.test":{"username":"wild"},"registry.test:5000":{"auth":"cG9ydDp4Cg=="},"helper.test":{},"secure.test:443":{"username":"secure"}}`), true)
	if err != nil {
		t.Fatal(err)
	}
	for image, want := range map[string]string{
		"docker.io/library/web": "hub", "registry.test/shop/web": "shop host", "registry.test/bank": "host shop", "registry.test:5000/web": "port", "a.mirror.test/web": "wild",
		"secure.test/web":     "secure",
		"a.b.mirror.test/web": "", "a.mirror.test:5000/web": "", "mirror.test/web": "", "registry.test.example/web": "", "helper.test/web": "",
	} {
		host, repository, _ := strings.Cut(image, "/")
		var users []string
		for _, credential := range appendFor(nil, entries, host, repository) {
			users = append(users, credential.Username)
		}
		if got := strings.Join(users, " "); got != want {
			t.Errorf("%s gets %q, want %q", image, got, want)
		}
	}
}

// countingSecrets gives each read of a Secret a new key, and each name its own login.
type countingSecrets struct{ reads int }

func (s *countingSecrets) Secret(_ context.Context, _, name string) (map[string][]byte, error) {
	s.reads++
	return map[string][]byte{keyName: fmt.Append(nil, s.reads), ".dockercfg": fmt.Appendf(nil, `{"registry.test":{"username":%q}}`, name)}, nil
}

func TestSecretsAndTheFileAreReadAgain(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.json")
	write := func(user string) {
		if err := os.WriteFile(file, fmt.Appendf(nil, `{"auths":{"registry.test":{"username":%q}}}`, user), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("start")
	synctest.Test(t, func(t *testing.T) {
		resolver, err := New(Config{Secrets: &countingSecrets{}, ConfigFile: file})
		if err != nil {
			t.Fatal(err)
		}
		seen := ""
		for i, wait := range []time.Duration{0, memo.Briefly - 1, 1} {
			time.Sleep(wait)
			write(fmt.Sprint("user", i))
			key, _ := resolver.PublicKey(t.Context(), policy.SecretName{Name: "key"}, "")
			set, _ := resolver.Logins(t.Context(), &policy.ImageQuery{}, "registry.test", "web")
			credential, _ := set.List[0](t.Context())
			seen += key + credential.Username + " "
		}
		if seen != "1user0 1user0 2user2 " {
			t.Errorf("saw %s", seen)
		}
	})
}

func TestLimitsOnPullSecrets(t *testing.T) {
	secrets, query := &countingSecrets{}, &policy.ImageQuery{}
	resolver, _ := New(Config{Secrets: secrets})
	for i := range policy.MaxPullSecrets + 1 {
		query.Credentials.PullSecrets = append(query.Credentials.PullSecrets, policy.SecretName{Namespace: "shop", Name: fmt.Sprint("s", i)})
	}
	set, err := resolver.Logins(t.Context(), query, "registry.test", "web")
	if err != nil || secrets.reads != 32 || len(set.List) != 8+1 || len(set.Skipped) != 1 {
		t.Errorf("%d reads gave %d logins, skipping %v: %v", secrets.reads, len(set.List), set.Skipped, err)
	}
}

// The logins are only counted, so no cloud is asked.
func TestWhoGetsACloudsLogin(t *testing.T) {
	resolver, _ := New(Config{})
	for _, test := range []struct {
		host  string
		query policy.ImageQuery
		want  bool
	}{
		{"gcr.io", policy.ImageQuery{}, true},
		{"gcr.io", policy.ImageQuery{Credentials: policy.ImageCredentials{Providers: []string{"google"}}}, true},
		{"gcr.io", policy.ImageQuery{Credentials: policy.ImageCredentials{Providers: []string{"amazon"}}}, false},
		{"gcr.io", policy.ImageQuery{Namespace: "shop"}, false},
		{"registry.test", policy.ImageQuery{}, false},
	} {
		set, err := resolver.Logins(t.Context(), &test.query, test.host, "web")
		anonymous, _ := resolver.Logins(t.Context(), &policy.ImageQuery{Namespace: "shop"}, test.host, "web")
		if err != nil || (len(set.List) == 2) != test.want || (set.Key != anonymous.Key) != test.want {
			t.Errorf("%+v: %d logins, %v", test, len(set.List), err)
		}
	}
}
