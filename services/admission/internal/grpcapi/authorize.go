package grpcapi

import (
	"cmp"
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorize"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const notEvaluated = "a policy could not be evaluated"

// Authorize implements the gRPC method.
func (s *Server) Authorize(ctx context.Context, wire *policyv1.AuthorizeRequest) (*policyv1.AuthorizeResponse, error) {
	spec, err := accessOf(wire, callerOf(ctx))
	if err != nil {
		return nil, err
	}
	current, used, err := s.current()
	if err != nil {
		return nil, err
	}
	response := &policyv1.AuthorizeResponse{Decision: policyv1.Decision_DECISION_NO_OPINION, Snapshot: used}
	right := callerauth.Right{Verb: "create", Group: group, Resource: "authorizations", Namespace: wire.GetResource().GetNamespace()}
	err = s.withCallerScope(ctx, current, right, wire.GetExplain(), func(ctx context.Context, scope *callerScope) (err error) {
		decision := s.config.Authorizer.Authorize(ctx, scope.snapshot, spec)
		if decision.Denied {
			response.Decision = policyv1.Decision_DECISION_DENY
		}
		response.Reason, response.EvaluationError = text(decision.Reason), text(decision.EvaluationError)
		response.Results, response.ResultsWithheld, err = scope.disclose(ctx, decision.Results)
		if response.GetResultsWithheld() && decision.EvaluationError != "" {
			response.EvaluationError = notEvaluated
		}
		for _, result := range response.GetResults() {
			// A flag, and not the result, says what an error in Rego leads to.
			if result.GetPolicy().GetKind() == regopolicy.Kind && result.GetOutcome() == policyv1.Outcome_OUTCOME_ERROR && !current.Rego.Failure().NoOpinion {
				result.Effect = policyv1.Effect_EFFECT_DENY
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// accessOf makes the review that the API server would send.
func accessOf(wire *policyv1.AuthorizeRequest, caller policy.User) (*authorizationv1.SubjectAccessReviewSpec, error) {
	resource, other := wire.GetResource(), wire.GetNonResource()
	right := callerauth.Right{
		Verb: cmp.Or(resource.GetVerb(), other.GetVerb()), Path: other.GetPath(), Group: resource.GetGroup(), Resource: resource.GetResource(),
		Subresource: resource.GetSubresource(), Namespace: resource.GetNamespace(), Name: resource.GetName(),
	}
	spec := &callerauth.Question(userOf(wire.GetUser(), caller), right).Spec
	if right.Verb == "" || authorize.Check(spec) != nil {
		return nil, invalid("give a resource with its verb and resource, or a non_resource with its verb and path")
	}
	if resource == nil {
		return spec, nil
	}
	var labelErr, fieldErr error
	asked := spec.ResourceAttributes
	asked.Version = resource.GetVersion()
	asked.LabelSelector, labelErr = labelRequirements(resource.GetLabelSelector())
	asked.FieldSelector, fieldErr = fieldRequirements(resource.GetFieldSelector())
	return spec, cmp.Or(checkNamespace("resource.namespace", right.Namespace), labelErr, fieldErr)
}

// operatorOf is empty for the comparisons that the API server leaves out of a review.
func operatorOf(operator selection.Operator) metav1.LabelSelectorOperator {
	switch operator {
	case selection.Equals, selection.DoubleEquals, selection.In:
		return metav1.LabelSelectorOpIn
	case selection.NotEquals, selection.NotIn:
		return metav1.LabelSelectorOpNotIn
	case selection.Exists:
		return metav1.LabelSelectorOpExists
	case selection.DoesNotExist:
		return metav1.LabelSelectorOpDoesNotExist
	}
	return ""
}

func labelRequirements(selector string) (*authorizationv1.LabelSelectorAttributes, error) {
	terms, err := labels.ParseToRequirements(selector)
	if err != nil {
		return nil, invalid("resource.label_selector: %.200v", err)
	}
	var all []metav1.LabelSelectorRequirement
	for _, term := range terms {
		if operator := operatorOf(term.Operator()); operator != "" {
			all = append(all, metav1.LabelSelectorRequirement{Key: term.Key(), Operator: operator, Values: term.ValuesUnsorted()})
		}
	}
	if all == nil {
		return nil, nil
	}
	return &authorizationv1.LabelSelectorAttributes{Requirements: all}, nil
}

func fieldRequirements(selector string) (*authorizationv1.FieldSelectorAttributes, error) {
	parsed, err := fields.ParseSelector(selector)
	if err != nil {
		return nil, invalid("resource.field_selector: %.200v", err)
	}
	if parsed.Empty() {
		return nil, nil
	}
	attributes := &authorizationv1.FieldSelectorAttributes{}
	for _, term := range parsed.Requirements() {
		attributes.Requirements = append(attributes.Requirements, metav1.FieldSelectorRequirement{
			Key: term.Field, Operator: metav1.FieldSelectorOperator(operatorOf(term.Operator)), Values: []string{term.Value},
		})
	}
	return attributes, nil
}
