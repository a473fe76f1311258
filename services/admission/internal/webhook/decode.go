package webhook

import (
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// decode reads the review of a call that has no request yet. For validation it leaves out the fields of the objects that
// no matching rule reads. On that route, code outside the engine that reads more than their metadata must call Complete.
func (h *Handler) decode(route *route, body []byte, c call) (*policy.Request, error) {
	if route != &h.validating {
		return policy.DecodeReview(body)
	}
	return policy.DecodeReviewPartly(body, func(request *policy.Request) *jsontree.Selection {
		c.snapshot.Classify(request)
		return c.snapshot.SetFor(c.path, c.arrived).Selection(request)
	})
}
