package allowlist

import (
	"fmt"
	"net/netip"
)

// CheckPublicAddress decides on the address that is about to be dialled for a host that is not listed.
func (l *List) CheckPublicAddress(target netip.AddrPort) error {
	address := plain(target.Addr())
	if isPublic(address) {
		return nil
	}
	if l.CheckHost(address.String(), target.Port()) != nil {
		return fmt.Errorf("%s is not a public address, and %s does not list it", address, l.flag)
	}
	return l.CheckAddress(target)
}

func isPublic(address netip.Addr) bool {
	if _, guarded := guardedRange(address); guarded || address.IsPrivate() {
		return false
	}
	for _, text := range [...]string{
		"100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "fec0::/10", // not routed, so clusters use them
		"2001::/32", "2002::/16", "64:ff9b:1::/48", // tunnels to any IPv4 address
	} {
		if netip.MustParsePrefix(text).Contains(address) {
			return false
		}
	}
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) {
		return isPublic(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	}
	return true
}
