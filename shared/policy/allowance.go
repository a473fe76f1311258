package policy

import (
	"cmp"
	"time"
)

const (
	// DefaultTimeout is the API server's for a webhook.
	DefaultTimeout = 10 * time.Second
	// MaxTimeout is the longest that it allows.
	MaxTimeout = 30 * time.Second
)

// Allowance is the time that policies with equal settings have together, as if they had a webhook to themselves.
type Allowance struct {
	Timeout      time.Duration
	IgnoreErrors bool
}

// Allowance returns the policy's, with a timeout that the API server accepts.
func (i *Info) Allowance() Allowance {
	timeout := cmp.Or(i.Timeout, DefaultTimeout).Round(time.Second)
	return Allowance{min(max(timeout, time.Second), MaxTimeout), i.IgnoreErrors}
}
