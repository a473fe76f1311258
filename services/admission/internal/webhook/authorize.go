package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorize"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	authorizePath = "/v1/authorize"

	accessKind    = "SubjectAccessReview"
	accessV1      = "authorization.k8s.io/v1"
	accessV1beta1 = "authorization.k8s.io/v1beta1"
	// maxAccessBytes is far above a user with a thousand groups.
	maxAccessBytes = 1 << 20
)

// accessReview is a SubjectAccessReview of either version. It goes back as it came, but for its status
// and a large spec, which a caller that is slow to read would have us keep.
type accessReview struct {
	metav1.TypeMeta
	Spec   json.RawMessage                           `json:"spec,omitempty"`
	Status authorizationv1.SubjectAccessReviewStatus `json:"status"`
}

func (r *accessReview) allowed() bool { return !r.Status.Denied }

func (r *accessReview) write(w http.ResponseWriter) { writeJSON(w, r) }

func (r *accessReview) decode(body []byte) (*authorizationv1.SubjectAccessReviewSpec, error) {
	err := kjson.UnmarshalCaseSensitivePreserveInts(body, r)
	given := r.TypeMeta
	r.Kind, r.Status = accessKind, authorizationv1.SubjectAccessReviewStatus{}
	if r.APIVersion != accessV1 {
		r.APIVersion = accessV1beta1
	}
	// A review written by hand may leave out its type.
	if err == nil && given != r.TypeMeta && given != (metav1.TypeMeta{}) {
		err = fmt.Errorf("it is of kind %.64q of %.64q", given.Kind, given.APIVersion)
	}
	var spec struct {
		authorizationv1.SubjectAccessReviewSpec
		// Group is v1beta1's name for Groups.
		Group []string `json:"group"`
	}
	if err == nil && r.Spec != nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(r.Spec, &spec)
	}
	if len(r.Spec) > smallBodyBytes {
		r.Spec = nil
	}
	if err != nil {
		return nil, fmt.Errorf("the body is not a %s of %s or %s: %w", accessKind, accessV1, accessV1beta1, err)
	}
	spec.Groups = append(spec.Groups, spec.Group...)
	return &spec.SubjectAccessReviewSpec, authorize.Check(&spec.SubjectAccessReviewSpec)
}

// authorize answers exempt requests without a turn or a snapshot: the store needs them to give us one.
func (h *Handler) authorize(ctx context.Context, body []byte) (reply, *refusal) {
	switch {
	case len(body) == 0:
		return nil, &refusal{http.StatusBadRequest, "malformed", "the body is empty; expected a " + accessKind}
	case len(body) > maxAccessBytes:
		return denyOversized(body), nil
	}
	review := &accessReview{}
	access, err := review.decode(body)
	if err != nil {
		review.Status.Denied, review.Status.EvaluationError = true, err.Error()
		return review, nil
	}
	if h.config.Authorizer.Exempt(access) {
		return review, nil
	}
	current, problem := h.waitForTurn(ctx, h.limits)
	if problem != nil {
		return nil, problem
	}
	holdingOf(ctx).aboutAccess(access.User)
	decision := h.config.Authorizer.Authorize(ctx, current, access)
	h.reportAccess(current, access, decision.Results)
	review.Status.Denied, review.Status.Reason, review.Status.EvaluationError = decision.Denied, decision.Reason, decision.EvaluationError
	return review, nil
}

// denyOversized gives no HTTP error, which the API server may take for no opinion: any user can make
// a review this large with a label selector.
func denyOversized(beginning []byte) *accessReview {
	review := &accessReview{TypeMeta: metav1.TypeMeta{Kind: accessKind, APIVersion: accessV1beta1}}
	if head, _, _ := bytes.Cut(beginning, []byte(`"spec"`)); bytes.Contains(head, []byte(`"`+accessV1+`"`)) {
		review.APIVersion = accessV1
	}
	review.Status.Denied, review.Status.Reason = true, fmt.Sprintf("the access review is larger than the limit of %d MiB", maxAccessBytes>>20)
	return review
}

// reportAccess also logs, because without a cluster there are no Events to show what Audit found.
func (h *Handler) reportAccess(current *snapshot.Snapshot, access *authorizationv1.SubjectAccessReviewSpec, results []policy.Result) {
	for _, result := range results {
		member := current.Member(result.Policy)
		member.Tally.Add(result.Outcome)
		if result.Outcome == policy.Pass {
			continue
		}
		asked, reason := describeAccess(access), "PolicyViolation"
		if result.Outcome == policy.Error {
			reason = "PolicyError"
		}
		if h.logged.Allow() {
			h.config.Log.Info("an authorization rule did not pass", "policy", result.Policy.Name, "rule", result.Rule.Name,
				"result", result.Outcome, "audit", result.Actions.Has(policy.Audit), "request", asked, "message", result.Message)
		}
		// The API server has no registered path here, so only a client certificate tells it from others.
		if h.config.Events != nil && h.config.Callers == nil && member.Entry.Object.Kind != "" {
			message := asked + ": " + verdictOf(&policy.Request{}, result)
			h.config.Events.Record(kube.Event{Object: member.Entry.Object, Warning: true, Reason: reason, Message: message})
		}
	}
}

func describeAccess(access *authorizationv1.SubjectAccessReviewSpec) string {
	if url := access.NonResourceAttributes; url != nil {
		return fmt.Sprintf("%.256s: %.32s %.512s", access.User, url.Verb, url.Path)
	}
	asked := access.ResourceAttributes
	return fmt.Sprintf("%.256s: %.32s %.256s %.512s", access.User, asked.Verb, path.Join(asked.Resource, asked.Subresource), path.Join(asked.Namespace, asked.Name))
}
