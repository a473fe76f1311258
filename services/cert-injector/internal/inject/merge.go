package inject

import (
	"fmt"
	"time"
	"unique"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

// authority is one version of a source's CA. It is compared by address.
type authority struct {
	origin       string
	certificates bundle.Bundle
}

func newAuthority(origin string, pem []byte) *authority {
	return &authority{origin, bundle.Parse(textfile.DecodeJoined(pem))}
}

// plan is what a target should hold.
type plan struct {
	slots   []slot
	differs bool
	expiry  time.Time // of the first certificate in it; zero if it has none
}

// planFor works out each bundle as cainjector does, so that the two can run side by side. It compares certificates
// and not text, and never plans an empty bundle, with which the API server would trust the system's roots.
func planFor(slots []slot, ca *authority, merge bool, now time.Time) (plan, error) {
	live := bundle.Merge(now, ca.certificates)
	switch {
	case len(ca.certificates) == 0:
		return plan{}, fmt.Errorf("%s holds no PEM certificate", ca.origin)
	case len(live) == 0:
		return plan{}, fmt.Errorf("every certificate in %s has expired", ca.origin)
	}
	var p plan
	planned := map[unique.Handle[string]]unique.Handle[string]{}
	for _, s := range slots {
		if _, done := planned[s.pem]; !done {
			current, wanted, expiry := bundle.Parse(s.bytes()), ca.certificates, live.Expiry()
			if merge {
				wanted = bundle.Merge(now, current, live)
				expiry = wanted.Expiry()
			}
			planned[s.pem] = s.pem
			if !wanted.Equal(current) {
				planned[s.pem], p.differs = unique.Make(string(wanted.PEM())), true
			}
			if p.expiry.IsZero() || expiry.Before(p.expiry) {
				p.expiry = expiry
			}
		}
		p.slots = append(p.slots, slot{s.webhook, planned[s.pem]})
	}
	return p, nil
}
