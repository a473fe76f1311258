package guard

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// proxyKey carries a request's proxy to the dialer.
type proxyKey struct{}

// dialer opens the connections of a level that has limits.
type dialer struct {
	guard *Guard
	level level
	roots *x509.CertPool
}

func (d dialer) check(target netip.AddrPort) error {
	check := d.guard.list.CheckPublicAddress
	if d.level == private {
		check = d.guard.list.CheckAddress
	}
	if err := check(target); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return nil
}

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if proxy, found := ctx.Value(proxyKey{}).(*url.URL); found {
		target, err := d.targetForProxy(ctx, address)
		if err != nil {
			return nil, err
		}
		return d.tunnel(ctx, proxy, target)
	}
	direct := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return d.check(target)
	}}
	return direct.DialContext(ctx, network, address)
}

// targetForProxy gives the proxy the address that was checked, since it could resolve the name to another. A host that an
// administrator chose keeps its name, which proxies filter by and which only they may be able to resolve.
func (d dialer) targetForProxy(ctx context.Context, address string) (string, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return "", err
	}
	resolved, err := d.guard.lookup(ctx, "ip", host)
	for _, one := range resolved {
		if err := d.check(netip.AddrPortFrom(one, uint16(port))); err != nil {
			return "", err
		}
	}
	if d.level == private {
		return address, nil
	}
	if err != nil {
		return "", fmt.Errorf("a host that is not listed must resolve here before it goes to the proxy: %w", err)
	}
	firstIPv4 := slices.IndexFunc(resolved, func(one netip.Addr) bool { return one.Unmap().Is4() })
	return netip.AddrPortFrom(resolved[max(firstIPv4, 0)].Unmap(), uint16(port)).String(), nil
}

func (d dialer) tunnel(ctx context.Context, proxy *url.URL, target string) (conn net.Conn, err error) {
	switch proxy.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	case "https":
		secure := tls.Dialer{Config: &tls.Config{RootCAs: d.roots, MinVersion: tls.VersionTLS12}}
		conn, err = secure.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	default:
		err = fmt.Errorf("its scheme is %q, and not http or https", proxy.Scheme)
	}
	if err != nil {
		return nil, fmt.Errorf("the proxy: %w", err)
	}
	if err := connect(conn, proxy.User, target); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy: %w", err)
	}
	return conn, nil
}

func connect(conn net.Conn, user *url.Userinfo, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := conn.SetDeadline(time.Now().Add(connectTimeout)); err != nil {
		return err
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The target is silent until spoken to, so the buffer takes none of its bytes.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %d to a tunnel to %s", response.StatusCode, target)
	}
	return conn.SetDeadline(time.Time{})
}
