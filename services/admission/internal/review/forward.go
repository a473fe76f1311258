package review

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/internal/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// forward passes an allowed request on to the rules that generate from it, or mutate existing objects.
func (h *Handler) forward(ctx context.Context, c call) {
	if h.config.Forwarder == nil {
		return
	}
	rules := c.snapshot.SetFor(c.path, c.arrived).Forwards(ctx, c.request, &c.snapshot.Env)
	rules = slices.DeleteFunc(rules, func(r policy.Result) bool { return hold.Check(r.Policy.Annotations) != nil })
	if len(rules) > 0 {
		h.config.Forwarder.Add(c.request, rules)
	}
}
