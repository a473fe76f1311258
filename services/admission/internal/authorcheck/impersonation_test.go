package authorcheck

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// authorizer lets the group ops impersonate the user ci and the ServiceAccount shop/ci.
type authorizer struct{}

func (authorizer) May(_ context.Context, user User, verb string, ref kube.Ref) (bool, error) {
	if ref.Name == "outage" {
		return false, errors.New("no answer")
	}
	asked := fmt.Sprint(user.Groups, user.Extra["scope"], verb, " ", ref.Resource.Resource, " ", ref.Namespace, "/", ref.Name)
	return asked == "[ops] [all]impersonate users /ci" || asked == "[ops] [all]impersonate serviceaccounts shop/ci", nil
}

func TestCheck(t *testing.T) {
	parent := func(user, message string) map[string]any {
		return map[string]any{"spec": map[string]any{"clusterAuth": map[string]any{"impersonateUser": user}, "resources": []any{message}}}
	}
	const refused = `spec.clusterAuth.impersonateUser: "ann" may not impersonate "root"`
	for name, c := range map[string]struct {
		old, object map[string]any
		cluster     Authorizer
		want        string
	}{
		"nobody":           {nil, parent("razeedeploy", "a"), nil, ""},
		"a user":           {nil, parent("ci", "a"), authorizer{}, ""},
		"a ServiceAccount": {nil, parent("system:serviceaccount:shop:ci", "a"), authorizer{}, ""},
		"another user":     {nil, parent("root", "a"), authorizer{}, refused},
		"a new message":    {parent("root", "a"), parent("root", "b"), authorizer{}, refused},
		"the same spec":    {parent("root", "a"), parent("root", "a"), nil, ""},
		"no cluster":       {nil, parent("ci", "a"), nil, "the right to impersonate users cannot be checked: there is no cluster"},
		"no answer":        {nil, parent("outage", "a"), authorizer{}, "the right to impersonate users cannot be checked: no answer"},
	} {
		request := &policy.Request{
			Operation: policy.Create, Resource: razee.GroupVersionResource(), Name: "db", Object: c.object, OldObject: c.old,
			User: policy.User{Username: "ann", Groups: []string{"ops"}, Extra: map[string][]string{"scope": {"all"}}},
		}
		if c.old != nil {
			request.Operation = policy.Update
		}
		got := ""
		if refusal := Impersonation(t.Context(), c.cluster, request); refusal != nil {
			got = refusal.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
