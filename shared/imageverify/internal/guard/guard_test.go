package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/allowlist"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func newGuard(t *testing.T, entries ...string) *Guard {
	t.Helper()
	list, err := allowlist.Parse("--allow", entries)
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{List: list})
}

// These hosts and addresses are only classified. Nothing here dials.
func TestWhatEachHostMayResolveTo(t *testing.T) {
	g := newGuard(t, "listed.test", "10.9.0.0/16")
	kinds := map[string][]string{
		"public":  {"192.0.2.1", "2001:db8::1", "64:ff9b::c000:201"},
		"listed":  {"10.9.0.1"},
		"private": {"10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "198.18.0.1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"},
		"local":   {"127.0.0.1", "::1", "0.0.0.0", "169.254.169.254", "fe80::1", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"},
	}
	for _, test := range []struct {
		addresses    policy.Addresses
		target, want string
	}{
		{policy.AnyAddress, "https://Registry.test", "public listed private local"},
		{policy.AnyAddress, "https://registry.test:8443", "public listed private"},
		{policy.AnyAddress, "https://other.test", "public listed"},
		{policy.AnyAddress, "https://listed.test", "public listed private"},
		{policy.AnyAddress, "ftp://registry.test", ""},
		{policy.PublicAddresses, "https://registry.test", "public listed"},
		{policy.PublicAddresses, "https://listed.test", "public listed private"},
		{policy.ListedAddresses, "https://registry.test", ""},
		{policy.ListedAddresses, "https://listed.test", "public listed private"},
	} {
		target, _ := url.Parse(test.target)
		level, err := g.levelOf(Reach{Host: "registry.test", Addresses: test.addresses}, target)
		for kind, addresses := range kinds {
			for _, address := range addresses {
				allowed := err == nil && (level == anywhere || dialer{guard: g, level: level}.check(netip.AddrPortFrom(netip.MustParseAddr(address), 443)) == nil)
				if allowed != strings.Contains(test.want, kind) {
					t.Errorf("%+v: allowed is %t for %s", test, allowed, address)
				}
			}
		}
	}
}

func fetch(t *testing.T, g *Guard, reach Reach, address string) (string, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	body, err := Fetch(g.Client(reach), request, 100)
	return string(body), err
}

// The proxy dials nothing. It answers in place of the target, with what it was asked to reach.
func TestThroughAProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked := request.Method + " " + request.Host + " " + request.Header.Get("Proxy-Authorization")
		if request.Method != http.MethodConnect {
			fmt.Fprint(w, asked)
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = http.ReadRequest(buffered.Reader)
		_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+asked)
	}))
	defer proxy.Close()
	g := newGuard(t, "*.listed.test")
	g.proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String(), User: url.UserPassword("a", "b")})
	g.lookup = func(_ context.Context, _, host string) (addresses []netip.Addr, err error) {
		for text := range strings.FieldsSeq(map[string]string{
			"public.test": "192.0.2.1", "mixed.test": "192.0.2.1 10.0.0.1", "local.listed.test": "127.0.0.1",
		}[host]) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		if addresses == nil {
			return nil, errors.New("no such host")
		}
		return addresses, nil
	}
	for host, want := range map[string]string{
		"registry.test":       "GET registry.test Basic YTpi",
		"public.test":         "CONNECT 192.0.2.1:80 Basic YTpi",
		"unknown.listed.test": "CONNECT unknown.listed.test:80",
		"mixed.test":          "10.0.0.1 is not a public address",
		"local.listed.test":   "127.0.0.1 is a local or metadata address",
		"unknown.test":        "must resolve here",
	} {
		body, err := fetch(t, g, Reach{Host: "registry.test", Addresses: policy.AnyAddress}, "http://"+host)
		if got := fmt.Sprint(body, " ", err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", host, got, want)
		}
	}
}

func TestRedirects(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/plain" {
			http.Redirect(w, request, "http://"+request.Host, http.StatusFound)
		} else if rest, more := strings.CutSuffix(request.URL.Path, "x"); more {
			http.Redirect(w, request, rest, http.StatusFound)
		}
	}))
	defer server.Close()
	g, reach := newGuard(t), Reach{Host: server.Listener.Addr().String(), Addresses: policy.AnyAddress}
	g.transports()[route{level: anywhere}].TLSClientConfig.RootCAs.AddCert(server.Certificate())
	for path, want := range map[string]string{"/xxxxx": "<nil>", "/xxxxxx": "more than 5 redirects", "/plain": "may not leave HTTPS"} {
		if _, err := fetch(t, g, reach, server.URL+path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
