// Package allowlist reads the lists of destinations that administrators give in flags, and decides on hosts and addresses.
// It dials nothing. A List is safe for concurrent use.
package allowlist

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// List is a set of destinations.
type List struct {
	flag    string
	entries []entry
}

// entry has a name, a suffix of names, or a range of addresses. A port of 0 stands for any.
type entry struct {
	name, suffix string
	addresses    netip.Prefix
	port         uint16
}

// Parse reads entries of the forms host, *.domain and address, each with an optional port, and
// CIDR ranges. Errors, then and later, tell the user to look at flag.
func Parse(flag string, texts []string) (*List, error) {
	list := &List{flag: flag}
	for _, text := range texts {
		e, err := parseEntry(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %q: %w", flag, text, err)
		}
		list.entries = append(list.entries, e)
	}
	return list, nil
}

func parseEntry(text string) (e entry, err error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return entry{addresses: prefix.Masked()}, nil
	}
	errMalformed := errors.New("want host, *.domain or address, each with an optional port, or a CIDR range; no scheme or path")
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return e, errMalformed
		}
		text, e.port = host, uint16(number)
	}
	if address, err := netip.ParseAddr(text); err == nil {
		address = plain(address)
		e.addresses = netip.PrefixFrom(address, address.BitLen())
		return e, nil
	}
	name, wild := strings.CutPrefix(canonical(text), "*.")
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return e, errMalformed
	case wild:
		e.suffix = "." + name
	default:
		e.name = name
	}
	return e, nil
}

func canonical(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func plain(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

// IsEmpty reports whether the list has no entry.
func (l *List) IsEmpty() bool { return len(l.entries) == 0 }

// CheckHost decides on the host and port of a URL, before any DNS query is made.
func (l *List) CheckHost(host string, port uint16) error {
	name := canonical(host)
	address, err := netip.ParseAddr(host)
	isAddress := err == nil
	listed := slices.ContainsFunc(l.entries, func(e entry) bool {
		switch {
		case e.port != 0 && e.port != port:
			return false
		case isAddress:
			return e.addresses.Contains(plain(address))
		}
		return e.name != "" && e.name == name || e.suffix != "" && strings.HasSuffix(name, e.suffix)
	})
	if !listed {
		return fmt.Errorf("%.300q is not allowed by %s", net.JoinHostPort(host, strconv.Itoa(int(port))), l.flag)
	}
	return nil
}

// CheckAddress decides on the address that is about to be dialled for a listed host.
func (l *List) CheckAddress(target netip.AddrPort) error {
	address := plain(target.Addr())
	guarded, found := guardedRange(address)
	if !found {
		return nil
	}
	// A range that merely encloses a guarded one, such as 0.0.0.0/0, is not a decision to open it.
	listed := slices.ContainsFunc(l.entries, func(e entry) bool {
		return e.addresses.Contains(address) && e.addresses.Bits() >= guarded.Bits() && (e.port == 0 || e.port == target.Port())
	})
	if !listed {
		return fmt.Errorf("%s is a local or metadata address, which %s must list by itself", address, l.flag)
	}
	return nil
}

// guardedRange finds the range that makes an address lead to this machine, its link or a cloud's metadata service.
func guardedRange(address netip.Addr) (netip.Prefix, bool) {
	for _, text := range [...]string{
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", // this host, link-local, multicast, broadcast
		"::/96", "fe80::/10", "ff00::/8",
		"100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128", // metadata services
	} {
		if prefix := netip.MustParsePrefix(text); prefix.Contains(address) {
			return prefix, true
		}
	}
	if nat64 := netip.MustParsePrefix("64:ff9b::/96"); nat64.Contains(address) {
		_, found := guardedRange(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
		return netip.PrefixFrom(address, address.BitLen()), found
	}
	return netip.Prefix{}, false
}
