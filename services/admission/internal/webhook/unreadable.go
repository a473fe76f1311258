package webhook

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reviewHead is how the API server begins a review, before anything that a requester has written.
var reviewHead = regexp.MustCompile(`^\{"kind":"AdmissionReview","apiVersion":"admission\.k8s\.io/v1","request":\{"uid":"([0-9a-f-]{36})"`)

// denyUnreadable refuses a request whose review is past a limit of size or nesting. An HTTP error would let a requester
// past every policy with failurePolicy: Ignore, just by making the object large or deep enough.
// Other callers get that error, since it says more.
func (h *Handler) denyUnreadable(beginning []byte, problem *refusal) (reply, *refusal) {
	head := reviewHead.FindSubmatch(beginning)
	if head == nil {
		return nil, problem
	}
	h.refused.WithLabelValues(problem.reason).Inc()
	verdict := deny(metav1.StatusReasonRequestEntityTooLarge, "the request cannot be judged: "+problem.message)
	verdict.UID = string(head[1])
	return verdict, nil
}
