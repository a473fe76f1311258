package callerauth

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	authorization "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Right is something that RBAC can grant. An empty Namespace means all of them, or none for a
// cluster-scoped resource. With a Path it is about that URL, and only Verb counts beside it.
type Right struct {
	Verb, Group, Resource, Subresource, Namespace, Name string
	Path                                                string
}

func (r Right) String() string {
	if r.Path != "" {
		return r.Verb + " " + r.Path
	}
	resource := r.Resource
	if r.Group != "" {
		resource += "." + r.Group
	}
	text := r.Verb + " " + path.Join(resource, r.Subresource)
	if r.Name != "" {
		text += fmt.Sprintf(" %q", r.Name)
	}
	if r.Namespace != "" {
		return text + fmt.Sprintf(" in namespace %q", r.Namespace)
	}
	return text + " at the cluster scope"
}

// Check returns nil if the user has the right.
func (g *Guard) Check(ctx context.Context, who policy.User, right Right) error {
	allowed, err := g.Allows(ctx, who, right)
	if err == nil && !allowed {
		return fmt.Errorf("%w: %q may not %s", ErrForbidden, who.Username, right)
	}
	return err
}

// Allows is Check for callers to whom a refusal is no error.
func (g *Guard) Allows(ctx context.Context, who policy.User, right Right) (bool, error) {
	// The API server lets this group do everything without asking an authorizer.
	if privileged := slices.Contains(who.Groups, user.SystemPrivilegedGroup); privileged || g.config.Cluster == nil {
		return privileged, nil
	}
	question, err := json.Marshal(Question(who, right))
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return g.verdicts.get(ctx, question, func(ctx context.Context) (bool, error) {
		var answer authorization.SubjectAccessReview
		ref := kube.Ref{Resource: authorization.SchemeGroupVersion.WithResource("subjectaccessreviews")}
		err := g.config.Cluster.Create(ctx, ref, question, &answer)
		return answer.Status.Allowed, err
	})
}

// Question returns the review that asks whether a user has a right.
func Question(who policy.User, right Right) *authorization.SubjectAccessReview {
	spec := authorization.SubjectAccessReviewSpec{
		User: who.Username, UID: who.UID, Groups: who.Groups, Extra: make(map[string]authorization.ExtraValue, len(who.Extra)),
	}
	for key, values := range who.Extra {
		spec.Extra[key] = values
	}
	if right.Path != "" {
		spec.NonResourceAttributes = &authorization.NonResourceAttributes{Verb: right.Verb, Path: right.Path}
	} else {
		spec.ResourceAttributes = &authorization.ResourceAttributes{
			Verb: right.Verb, Group: right.Group, Resource: right.Resource, Subresource: right.Subresource,
			Namespace: right.Namespace, Name: right.Name,
		}
	}
	return &authorization.SubjectAccessReview{Spec: spec}
}
