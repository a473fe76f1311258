package issuer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// longestWait is the time between passes when nothing at all is due.
const longestWait = 30 * 24 * time.Hour

// pass is one look at all the Secrets.
type pass struct {
	*Issuer

	now, next  time.Time
	secrets    map[string]*secret // as last read or written
	problems   map[string]string  // by Secret
	leafUnread bool               // a leaf could not be read, so nothing is known to have reached it
	failed     bool               // something is worth another try
	rotating   bool
	wrote      atomic.Bool
}

func (i *Issuer) reconcile(ctx context.Context) *pass {
	// Certificates go by the wall clock.
	now := time.Now().Round(0)
	p := &pass{Issuer: i, now: now, next: now.Add(longestWait), secrets: map[string]*secret{}, problems: map[string]string{}}

	// The CA is read last. It is then no older than the leaves, so a slow replica never takes one a step back.
	own, supplied := p.readLeaves(ctx)
	caSecret, err := p.read(ctx, i.config.CASecret)
	if err != nil {
		p.fail(i.config.CASecret, err)
		return p
	}
	p.secrets[i.config.CASecret] = caSecret
	if len(own) > 0 {
		p.maintain(ctx, caSecret, own)
	}
	var peers bundle.Bundle
	for _, h := range own {
		if h.Service != "" {
			peers = h.secret.certificates(pki.CAFile)
		}
	}
	for _, h := range supplied {
		if err := p.checkSupplied(h, caSecret, peers); err != nil {
			p.problem(h.Secret, fmt.Errorf("this supplied certificate is left as it is: %w", err))
		}
	}
	if p.wrote.Load() {
		p.next = p.now // The next step is worked out from what is stored.
	}
	return p
}

// forEachLeaf makes the calls concurrently, because readiness waits for them and the API server may be busy.
func (i *Issuer) forEachLeaf(leaves int, call func(n int) error) []error {
	errs := make([]error, leaves)
	var calls errgroup.Group
	calls.SetLimit(i.concurrency)
	for n := range leaves {
		calls.Go(func() error {
			errs[n] = call(n)
			return nil
		})
	}
	_ = calls.Wait() // Each leaf has its own error.
	return errs
}

func (p *pass) readLeaves(ctx context.Context) (own, supplied []*storedLeaf) {
	secrets := make([]*secret, len(p.config.Leaves))
	errs := p.forEachLeaf(len(secrets), func(n int) (err error) {
		secrets[n], err = p.read(ctx, p.config.Leaves[n].Secret)
		return err
	})
	for n, leaf := range p.config.Leaves {
		s := secrets[n]
		if errs[n] != nil {
			p.leafUnread = true
			p.fail(leaf.Secret, errs[n])
			continue
		}
		p.secrets[leaf.Secret] = s
		if h := (&storedLeaf{Leaf: leaf, secret: s, roots: s.certificates(pki.CAFile)}); s.supplied(p.now) {
			supplied = append(supplied, h)
		} else {
			own = append(own, h)
		}
	}
	return own, supplied
}

func (p *pass) maintain(ctx context.Context, caSecret *secret, leaves []*storedLeaf) {
	r := &rotation{pass: p, leaves: leaves}
	var err error
	if caSecret.supplied(p.now) {
		r.current, err = p.suppliedAuthority(caSecret)
		p.problem(caSecret.Name, err)
	} else {
		r.current, r.previous, err = p.ownAuthority(ctx, caSecret)
		p.fail(caSecret.Name, err)
	}
	if err == nil {
		r.run(ctx, caSecret)
	}
}

// problem notes something that only a change to a Secret, or time, can mend.
func (p *pass) problem(secret string, err error) {
	if err != nil && p.problems[secret] == "" {
		p.problems[secret] = err.Error()
	}
}

// fail notes a call that is to be tried again. A race that another writer has won is no problem.
func (p *pass) fail(secret string, err error) {
	switch {
	case err == nil:
	case errors.Is(err, errConflict):
		p.next = p.now
	default:
		p.failed = true
		p.problem(secret, err)
	}
}

// reached reports whether a time has come, and otherwise asks for a pass when it does.
func (p *pass) reached(at time.Time) bool {
	p.wakeAt(at)
	return !p.now.Before(at)
}

func (p *pass) wakeAt(at time.Time) {
	if at.After(p.now) {
		p.next = earlier(p.next, at)
	}
}

// wakeAfter asks for a pass once a certificate has expired. It is still valid at that very moment.
func (p *pass) wakeAfter(expiry time.Time) { p.wakeAt(expiry.Add(time.Millisecond)) }
