package imageverify

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func dockerConfig(host, login string) string {
	return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, b64(login))
}

func (r *rig) pullSecret(name, host, login string) {
	r.secrets[name] = map[string][]byte{".dockerconfigjson": []byte(dockerConfig(host, login))}
}

// demandToken lets only ann in. It returns the users that were offered.
func demandToken(registry *imagetest.Registry, realm string) *journal {
	users := &journal{}
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		user, password, _ := request.BasicAuth()
		users.add(user)
		switch {
		case request.URL.Path == "/token" && user+":"+password == "ann:pass":
			fmt.Fprint(w, `{"token":"granted"}`)
		case request.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("Www-Authenticate", `Bearer realm="https://`+realm+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	return users
}

func TestCredentials(t *testing.T) {
	r := newRig(t)
	image, host, users := r.pushSigned(), r.registry.Host, demandToken(r.registry, r.registry.Host)
	r.pullSecret("plimsoll/own", host, "ann:pass")
	r.pullSecret("shop/good", "https://"+host+"/v2/", "ann:pass")
	r.pullSecret("shop/expired", host, "bob:old")
	r.pullSecret("shop/elsewhere", "127.0.0.1", "canary:pass")
	r.secrets["shop/opaque"] = map[string][]byte{}
	names := func(namespace string, list ...string) (names []policy.SecretName) {
		for _, name := range list {
			names = append(names, policy.SecretName{Namespace: namespace, Name: name})
		}
		return names
	}
	type credentials = policy.ImageCredentials
	config, ownSecret := "--lookup-registry-config="+r.file(dockerConfig(host, "ann:pass")), "--image-pull-secrets=own"
	for what, test := range map[string]struct {
		flags, tenant string
		credentials   credentials
		failure       string
	}{
		"nothing":                       {"", "", credentials{}, "401 Unauthorized"},
		"the policy's Secret":           {"", "", credentials{Secrets: names("", "own")}, ""},
		"a missing one":                 {"", "", credentials{Secrets: names("", "gone", "own")}, "the Secret plimsoll/gone: not found"},
		"one of another type":           {"", "", credentials{Secrets: names("shop", "opaque")}, "the Secret opaque has no .dockerconfigjson"},
		"the Pod's":                     {"", "", credentials{PullSecrets: names("shop", "gone", "elsewhere", "expired", "good")}, ""},
		"the Pod's, missing":            {"", "", credentials{PullSecrets: names("shop", "gone")}, "no token was granted; the Secret shop/gone: not found"},
		"an object without a namespace": {"", "", credentials{PullSecrets: names("", "own")}, "401"},
		"the Docker config":             {config, "", credentials{PullSecrets: names("shop", "expired")}, ""},
		"which a policy displaces":      {config, "", credentials{Secrets: names("shop", "expired")}, "401"},
		"or asks for":                   {config, "", credentials{Secrets: names("shop", "expired"), Providers: []string{"default"}}, ""},
		"or a flag turns off":           {config + " --registry-credential-providers=none", "", credentials{}, "401"},
		"the default Secret":            {ownSecret, "", credentials{}, ""},
		"an unknown provider":           {"", "", credentials{Providers: []string{"aws"}}, `"aws" is none of`},
		"a tenant's own":                {"", "shop", credentials{Secrets: names("", "good")}, ""},
		"a tenant and our defaults":     {config + " " + ownSecret, "shop", credentials{}, "401"},
		"a tenant and our provider":     {config, "shop", credentials{Providers: []string{"default"}}, "may not use credential providers"},
		"a tenant and our Secret":       {"", "shop", credentials{Secrets: names("plimsoll", "own")}, "may not read it"},
		"a tenant and our pull Secret":  {"", "shop", credentials{PullSecrets: names("plimsoll", "own")}, "may not read it"},
	} {
		r.restart(Config{}, strings.Fields(test.flags)...)
		// A caller with the right login has just filled every cache.
		query := ask(image.Tagged, keyAttestor(r.key))
		query.Metadata, query.ReuseTag, query.Credentials.Secrets = true, true, names("", "own")
		r.expect(what, query, "")
		query.Namespace, query.Credentials = test.tenant, test.credentials
		for _, query.Reference = range []string{image.Tagged, image.Pinned} {
			if test.failure == "" {
				r.expect(what, query, "")
			} else {
				r.expectError(what, query, test.failure)
			}
		}
	}
	if users.count("canary") > 0 || users.count("bob") == 0 {
		t.Errorf("the registry saw the users %q", strings.Fields(strings.Join(users.lines, " ")))
	}
}

// Under failurePolicy Ignore, the error would let an unsigned image in.
func TestARequesterCannotTurnARefusalIntoAnError(t *testing.T) {
	r := newRig(t)
	image, host := r.push(), r.registry.Host
	demandToken(r.registry, host)
	r.pullSecret("plimsoll/own", host, "ann:pass")
	r.restart(Config{}, "--image-pull-secrets=own")
	r.expect("another spelling of the host", ask(strings.Replace(image.Pinned, ":", ":0", 1), keyAttestor(r.key)), "no signatures found")

	query := ask(image.Pinned, keyAttestor(r.key))
	for i := range 8 {
		r.pullSecret(fmt.Sprint("shop/s", i), host, fmt.Sprint("bob:", i))
		query.Credentials.PullSecrets = append(query.Credentials.PullSecrets, policy.SecretName{Namespace: "shop", Name: fmt.Sprint("s", i)})
	}
	r.expect("many wrong logins", query, "no signatures found")

	r.secrets["shop/broken"] = map[string][]byte{".dockercfg": fmt.Appendf(nil, `{%q:{"registrytoken":"a\nb"}}`, host)}
	query.Credentials.PullSecrets = []policy.SecretName{{Namespace: "shop", Name: "broken"}}
	r.expect("a token that cannot be sent", query, "no signatures found")
}

// The names are only parsed.
func TestEverySpellingOfAHostIsOneRegistry(t *testing.T) {
	r := newRig(t)
	for written, want := range map[string]string{"GCR.io:443": "gcr.io", "registry.hub.docker.com": "docker.io", "registry.test:05000": "registry.test:5000"} {
		if n := must(r.verifier.parse(written + "/shop/web")); n.host != want || n.isCloud != (want == "gcr.io") {
			t.Errorf("%s gave %+v", written, n)
		}
	}
}

func TestLocalUsesTheUsersLogins(t *testing.T) {
	r := newRig(t)
	image, folder := r.pushSigned(), os.Getenv("DOCKER_CONFIG")
	demandToken(r.registry, r.registry.Host)
	must(0, os.WriteFile(filepath.Join(folder, "config.json"), []byte(`{"credsStore":"test"}`), 0o600))
	must(0, os.WriteFile(filepath.Join(folder, "docker-credential-test"), []byte("#!/bin/sh\necho '{\"Username\":\"ann\",\"Secret\":\"pass\"}'\n"), 0o700))
	t.Setenv("PATH", folder)
	r.expectError("the service", ask(image.Tagged, keyAttestor(r.key)), "401")

	r.restart(Config{Local: true})
	query := policy.ImageQuery{Reference: image.Tagged, Attestor: keyAttestor(r.key), Namespace: "shop"}
	query.Credentials.Secrets = []policy.SecretName{{Name: "only-in-the-cluster"}}
	r.expect("the CLI", query, "")
	r.expect("plain HTTP on this machine", ask(r.startRegistry(imagetest.Options{PlainHTTP: true}).Push("web", "v1", "{}").Tagged, nil), "")
}

func TestInsecureRegistries(t *testing.T) {
	r := newRig(t)
	t.Setenv("SSL_CERT_FILE", "")
	for want, options := range map[string]imagetest.Options{"certificate": {}, "server gave HTTP response": {PlainHTTP: true}} {
		r.restart(Config{})
		r.registry = r.startRegistry(options)
		query := ask(r.pushSigned().Tagged, keyAttestor(r.key))
		query.Credentials.AllowInsecure = true
		r.expect("allowed by the policy", query, "")
		query.Credentials.AllowInsecure = false
		// The system's roots are read once, and may hold the registry's certificate from an earlier test. It is not for this name.
		named := strings.Replace(query.Reference, "127.0.0.1", "localhost", 1)
		r.expectError("by default", ask(named, nil), want)
		r.restart(Config{}, "--insecure-registries=localhost")
		r.expect("allowed by the flag", ask(named, keyAttestor(r.key)), "")
	}
}

func TestRegistryAddresses(t *testing.T) {
	r := newRig(t)
	image := r.pushSigned()
	as := func(addresses policy.Addresses, reference string) policy.ImageQuery {
		query := ask(reference, keyAttestor(r.key))
		query.RegistryAddresses = addresses
		return query
	}
	r.expect("named by a policy", as(policy.AnyAddress, image.Pinned), "")
	before := r.registry.Requests.Load()
	r.expectError("chosen by the requester", as(policy.PublicAddresses, image.Pinned), "127.0.0.1 is not a public address, and --lookup-allow-registries does not list it")
	r.expectError("by name", as(policy.PublicAddresses, strings.Replace(image.Pinned, "127.0.0.1", "localhost", 1)), "is not a public address")
	r.expectError("named by a tenant", as(policy.ListedAddresses, image.Pinned), "is not allowed by --lookup-allow-registries")
	if n := r.registry.Requests.Load() - before; n > 0 {
		t.Errorf("the registry got %d requests", n)
	}
	query := as(policy.AnyAddress, image.Pinned)
	query.Attestor.Repository, query.AttestorAddresses = image.Name, policy.PublicAddresses
	r.expectError("a repository of the requester's", query, "is not a public address")

	r.restart(Config{}, "--lookup-allow-registries="+r.registry.Host)
	r.expect("listed", as(policy.PublicAddresses, image.Pinned), "")
	r.expect("listed, for a tenant", as(policy.ListedAddresses, image.Pinned), "")
}

func TestARegistryCannotSendUsToOtherPrivateHosts(t *testing.T) {
	r := newRig(t)
	image, other := r.pushSigned(), r.startRegistry(imagetest.Options{})
	image.In(other, "shop/web").Sign(r.key, imagetest.Tags, nil)
	r.pullSecret("plimsoll/own", r.registry.Host, "ann:pass")
	query := ask(image.Pinned, keyAttestor(r.key))
	query.Credentials.Secrets, query.NoCache = []policy.SecretName{{Name: "own"}}, true

	demandToken(r.registry, other.Host)
	r.expectError("for a token", query, "127.0.0.1 is a local or metadata address")

	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		switch user, _, _ := request.BasicAuth(); {
		case user != "ann":
			w.Header().Set("Www-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(request.URL.Path, "/blobs/"):
			http.Redirect(w, request, "https://"+other.Host+request.URL.Path+"?signature=canary", http.StatusTemporaryRedirect)
		default:
			return false
		}
		return true
	})
	if err := r.errorOf("for a download", query, "127.0.0.1 is a local or metadata address"); strings.Contains(fmt.Sprint(err), "canary") {
		t.Errorf("the error quotes the download's URL: %v", err)
	}
	if n := other.Requests.Load(); n > 0 {
		t.Errorf("the other host got %d requests", n)
	}

	r.restart(Config{}, "--lookup-allow-registries="+other.Host)
	other.Intercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.Header.Get("Authorization") != "" {
			t.Error("the login followed the redirect")
		}
		return false
	})
	r.expect("unless they are listed", query, "")

	r.registry.Intercept(nil)
	image, before := r.push(), other.Requests.Load()
	r.registry.PushManifest("shop/web", image.Tag()+".sig", image.Descriptor.MediaType,
		fmt.Appendf(nil, `{"layers":[{"digest":%q,"size":1,"urls":["https://%s/layer"]}]}`, digest.FromString("x"), other.Host))
	r.expect("a foreign layer", ask(image.Pinned, keyAttestor(r.key)), "not found")
	if other.Requests.Load() > before {
		t.Error("a foreign layer was fetched")
	}
}
