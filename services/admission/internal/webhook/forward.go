package webhook

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/forward"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// forward passes an allowed request on to the rules that generate from it, or mutate existing objects. If they would
// never hear of it, the verdict follows their failurePolicy.
func (h *Handler) forward(ctx context.Context, c call, verdict answer) answer {
	if h.config.Forwarder == nil || !forwarded.CanTakeEffect(c.request) {
		return verdict
	}
	set := c.snapshot.SetFor(c.path, c.arrived)
	rules := set.Forwards(ctx, c.request, &c.snapshot.Env)
	rules = slices.DeleteFunc(rules, func(r policy.Result) bool { return hold.Check(r.Policy.Annotations) != nil })
	if len(rules) == 0 {
		if c.caller == apiServer && set.MayDependOnUser(c.request) {
			h.config.Forwarder.Witness(ctx, c.request)
		}
		return verdict
	}
	err := errUnknownSecret
	if c.caller == apiServer {
		err = h.config.Forwarder.Add(ctx, c.request, rules)
	}
	if err == nil {
		return verdict
	}
	const message = "the policy %s needs this request, which can be neither handed to the background service nor stored for it: %v"
	if strict := forward.FailsClosed(rules); strict != nil {
		return deny(metav1.StatusReasonInternalError, fmt.Sprintf(message, strict.Key(), err))
	}
	verdict.warn(fmt.Sprintf(message, rules[0].Policy.Key(), err))
	return verdict
}
