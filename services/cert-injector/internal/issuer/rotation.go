package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// rotation moves the leaves to the current CA: it publishes that CA beside the old ones, switches the leaves, and
// drops the old ones, with the propagation delay between the steps. The step is read off the leaves' own Secrets,
// so it is the same for a renewed CA, a lost one, and one that someone else has replaced.
type rotation struct {
	*pass

	current, previous *authority // previous may be nil
	leaves            []*storedLeaf
}

func (r *rotation) run(ctx context.Context, caSecret *secret) {
	old := r.oldRoots()
	roots := slices.Concat(old, r.current.anchors)
	var behind []*storedLeaf
	for _, h := range r.leaves {
		h.examine(roots, r.now)
		if h.chain != nil && !r.current.issued(h.chain) {
			behind = append(behind, h)
		}
	}
	r.rotating = len(old)+len(behind) > 0

	publishing := len(behind) > 0 && !r.maySwitch(ctx, behind)
	if r.previous == nil || len(behind) == 0 && !r.leafUnread {
		r.fail(caSecret.Name, r.retire(ctx, caSecret))
	}
	if len(old) > 0 && len(behind) == 0 && r.previous == nil && r.mayDrop() {
		roots = r.current.anchors
	}
	r.wakeAfter(roots.Expiry())
	signers := make([]*authority, len(r.leaves))
	for n, h := range r.leaves {
		signers[n] = r.signerFor(h, publishing)
	}
	for n, err := range r.forEachLeaf(len(r.leaves), func(n int) error { return r.store(ctx, r.leaves[n], roots, signers[n]) }) {
		r.fail(r.leaves[n].Secret, err)
	}
}

// oldRoots is sorted, so that every replica arrives at the same bundle.
func (r *rotation) oldRoots() bundle.Bundle {
	var all []bundle.Bundle
	if r.previous != nil {
		all = append(all, r.previous.anchors)
	}
	for _, h := range r.leaves {
		// The CA beside someone else's certificate must not come to vouch for every service.
		if issuedHere(h.secret.certificates(pki.CertFile)) {
			all = append(all, h.roots)
		}
	}
	old := bundle.Merge(r.now, all...).Without(r.current.anchors)
	slices.SortFunc(old, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return old
}

// maySwitch reports whether every peer trusts the current CA, or the old certificates can wait no longer.
func (r *rotation) maySwitch(ctx context.Context, behind []*storedLeaf) bool {
	published := !r.leafUnread
	first, last := r.now, time.Time{}
	for _, h := range r.leaves {
		if !h.roots.Holds(r.current.anchors) {
			published = false
			continue
		}
		at := h.secret.time(trustedAnnotation)
		first, last = earlier(first, at), later(last, at)
	}
	expiry := behind[0].chain.Expiry()
	for _, h := range behind {
		expiry = earlier(expiry, h.chain.Expiry())
	}
	// After a long outage there may be no time for two whole delays. Each step then gets half of what is left.
	deadline := later(expiry.Add(-r.config.Propagation), first.Add(expiry.Sub(first)/2))
	if r.reached(deadline) {
		return true
	}
	if !published {
		return false
	}
	mounted := r.reached(last.Add(r.config.Propagation))
	return r.webhooksTrust(ctx, behind, mounted) && mounted
}

// mayDrop reports whether every Pod has had time to pick up its certificate from the current CA.
func (r *rotation) mayDrop() bool {
	var last time.Time
	for _, h := range r.leaves {
		if h.chain == nil {
			return false
		}
		last = later(last, h.secret.time(issuedAnnotation))
	}
	return !r.leafUnread && r.reached(last.Add(r.config.Propagation))
}

// signerFor returns the CA that is to issue a leaf anew, or nil if it stays.
func (r *rotation) signerFor(h *storedLeaf, publishing bool) *authority {
	signer := r.current
	if publishing && r.previous != nil {
		signer = r.previous
	}
	if h.chain == nil {
		return signer
	}
	expiry := h.chain[0].NotAfter
	r.wakeAfter(expiry)
	switch {
	case publishing && r.previous == nil:
		return nil // A certificate from a CA that peers do not know yet would be worse than this one.
	case !publishing && !signer.issued(h.chain),
		h.checkNames(h.chain[0], h.Hosts) != nil,
		signer.expiry.After(expiry) && r.reached(expiry.Add(-r.config.RenewBefore)):
		return signer
	}
	return nil
}
