package kube

import (
	"context"
	"errors"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// May asks whether a user may do a verb to an object or a collection. A nil user is the client's own.
func (c *Client) May(ctx context.Context, user *authorizationv1.SubjectAccessReviewSpec, verb string, ref Ref) (bool, error) {
	var review struct {
		Spec authorizationv1.SubjectAccessReviewSpec `json:"spec"`
	}
	// The spec shares its groups and extras with the caller's other reviews, so the reply is not decoded into it.
	var answer struct {
		Status *authorizationv1.SubjectAccessReviewStatus `json:"status,omitempty"`
	}
	resource := "selfsubjectaccessreviews"
	if user != nil {
		review.Spec, resource = *user, "subjectaccessreviews"
	}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Group: ref.Resource.Group, Version: ref.Resource.Version, Resource: ref.Resource.Resource,
		Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name,
	}
	if err := c.Create(ctx, Ref{Resource: authorizationv1.SchemeGroupVersion.WithResource(resource)}, review, &answer); err != nil {
		return false, err
	}
	if answer.Status == nil {
		return false, errors.New("the API server's review has no status")
	}
	return answer.Status.Allowed, nil
}

// noNamespace has no RoleBindings, since no namespace can have this name.
const noNamespace = "*"

// Rules returns what the client's own user may do across the cluster. They are incomplete if an authorizer, such as a
// webhook, cannot list its rules. Only [Client.May] gives a sure answer.
func (c *Client) Rules(ctx context.Context) (authorizationv1.SubjectRulesReviewStatus, error) {
	var review struct {
		Spec   authorizationv1.SelfSubjectRulesReviewSpec `json:"spec"`
		Status *authorizationv1.SubjectRulesReviewStatus  `json:"status,omitempty"`
	}
	review.Spec.Namespace = noNamespace
	err := c.Create(ctx, Ref{Resource: authorizationv1.SchemeGroupVersion.WithResource("selfsubjectrulesreviews")}, review, &review)
	if err == nil && review.Status == nil {
		err = errors.New("the API server's review has no status")
	}
	if err != nil {
		return authorizationv1.SubjectRulesReviewStatus{}, err
	}
	return *review.Status, nil
}
