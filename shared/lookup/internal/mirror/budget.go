package mirror

import (
	"fmt"
	"sync"
)

// Budget limits the memory of each mirror, and of all mirrors together. It is safe for concurrent use.
type Budget struct {
	each, total int64

	mu       sync.Mutex // guards accounts, used, and the fields of every account
	accounts map[*account]struct{}
	used     int64
}

// NewBudget returns a budget with the given limits in bytes.
func NewBudget(each, total int64) *Budget {
	return &Budget{each: each, total: total, accounts: map[*account]struct{}{}}
}

// account is the memory that one mirror uses.
type account struct {
	// held is what readers see. arriving is decoded but not yet applied, and mostly replaces it.
	held, arriving int64
	// evict is called at most once, with no lock of the budget held.
	evict func(cause string)
}

func (a *account) size() int64 { return max(a.held, a.arriving) }

func (b *Budget) open(evict func(cause string)) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &account{evict: evict}
	b.accounts[a] = struct{}{}
	return a
}

func (b *Budget) close(a *account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remove(a)
}

func (b *Budget) remove(a *account) {
	if _, open := b.accounts[a]; open {
		delete(b.accounts, a)
		b.used -= a.size()
	}
}

// arrive counts an object that has been decoded but not applied.
func (b *Budget) arrive(a *account, bytes int64) {
	b.adjust(a, func() { a.arriving += bytes })
}

// settle records what an account holds once everything that arrived is applied.
func (b *Budget) settle(a *account, held int64) {
	b.adjust(a, func() { a.held, a.arriving = held, 0 })
}

func (b *Budget) adjust(a *account, change func()) {
	b.mu.Lock()
	if _, open := b.accounts[a]; !open {
		b.mu.Unlock()
		return
	}
	b.used -= a.size()
	change()
	b.used += a.size()
	victim, cause := b.victim(a)
	b.remove(victim)
	b.mu.Unlock()
	if victim != nil {
		victim.evict(cause)
	}
}

// victim picks the largest account when all together are too large, so that one greedy policy
// cannot push out the small subscriptions of others. Evicting one is enough, since it is at least
// as large as the account that has just grown.
func (b *Budget) victim(grown *account) (*account, string) {
	if grown.size() > b.each {
		return grown, fmt.Sprintf("the objects need more than the subscription's budget of %d bytes", b.each)
	}
	if b.used <= b.total {
		return nil, ""
	}
	largest := grown
	for a := range b.accounts {
		if a.size() > largest.size() {
			largest = a
		}
	}
	return largest, fmt.Sprintf("all subscriptions together need more than %d bytes, and this is the largest", b.total)
}
