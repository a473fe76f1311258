package celenv

import (
	"context"
	"errors"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	kubelibrary "k8s.io/apiserver/pkg/cel/library"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func authorizerValue(run *eval.Run) ref.Val {
	return kubelibrary.NewAuthorizerVal(userOf(run.Request), accessReviewer{run})
}

func requestResourceValue(run *eval.Run) ref.Val {
	return kubelibrary.NewResourceAuthorizerVal(userOf(run.Request), accessReviewer{run}, requestResource{run.Request})
}

func userOf(r *policy.Request) user.Info {
	return &user.DefaultInfo{Name: r.User.Username, UID: r.User.UID, Groups: r.User.Groups, Extra: r.User.Extra}
}

type requestResource struct{ request *policy.Request }

func (r requestResource) GetName() string                          { return r.request.Name }
func (r requestResource) GetNamespace() string                     { return r.request.Namespace }
func (r requestResource) GetResource() schema.GroupVersionResource { return r.request.Resource }
func (r requestResource) GetSubresource() string                   { return r.request.Subresource }

// accessReviewer asks the API server with a SubjectAccessReview.
type accessReviewer struct{ run *eval.Run }

func (a accessReviewer) Authorize(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	review := map[string]any{"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": reviewSpec(asked)}
	answer, err := a.run.Call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, nil)
	if err != nil {
		return authorizer.DecisionNoOpinion, "", err
	}
	reason := jsonvalue.String(answer, "status", "reason")
	if jsonvalue.Get(answer, "status", "allowed") == true {
		return authorizer.DecisionAllow, reason, nil
	}
	if problem := jsonvalue.String(answer, "status", "evaluationError"); problem != "" {
		err = errors.New(problem)
	}
	return authorizer.DecisionNoOpinion, reason, err
}

func reviewSpec(asked authorizer.Attributes) map[string]any {
	who := asked.GetUser()
	extra := eval.ExtraValue(who.GetExtra())
	spec := map[string]any{"user": who.GetName(), "uid": who.GetUID(), "groups": jsonvalue.Strings(who.GetGroups()), "extra": extra}
	if !asked.IsResourceRequest() {
		spec["nonResourceAttributes"] = map[string]any{"path": asked.GetPath(), "verb": asked.GetVerb()}
		return spec
	}
	attributes := map[string]any{
		"verb": asked.GetVerb(), "group": asked.GetAPIGroup(), "version": asked.GetAPIVersion(), "resource": asked.GetResource(),
		"subresource": asked.GetSubresource(), "namespace": asked.GetNamespace(), "name": asked.GetName(),
	}
	// As in the API server, a selector that does not parse is left out, so the review asks for wider access.
	if terms, err := asked.GetLabelSelector(); err == nil && len(terms) > 0 {
		attributes["labelSelector"] = map[string]any{"rawSelector": terms.String()}
	}
	if terms, err := asked.GetFieldSelector(); err == nil && len(terms) > 0 {
		texts := make([]string, len(terms))
		for i, term := range terms {
			texts[i] = term.Field + string(term.Operator) + fields.EscapeValue(term.Value)
		}
		attributes["fieldSelector"] = map[string]any{"rawSelector": strings.Join(texts, ",")}
	}
	spec["resourceAttributes"] = attributes
	return spec
}
