package snapshot

import (
	"context"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

type answering struct{}

func (answering) Call(context.Context, string, string, any) (any, error) { return true, nil }

func TestALookupCannotCreateAnObject(t *testing.T) {
	for _, test := range []struct {
		method, path string
		sent         bool
	}{
		{"GET", "/api/v1/namespaces/shop/pods?limit=1", true},
		{"POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", true},
		{"POST", "/apis/authorization.k8s.io/v1/namespaces/shop/localsubjectaccessreviews", true},
		{"POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings", false},
		{"POST", "/api/v1/namespaces/shop/configmaps?a=/apis/authorization.k8s.io/v1/subjectaccessreviews", false},
	} {
		if answer, err := (policy.Env{API: answering{}}).Intercept(readOnly).API.Call(t.Context(), test.method, test.path, nil); (answer != nil) != test.sent || (err == nil) != test.sent {
			t.Errorf("%s %s: got %v, %v", test.method, test.path, answer, err)
		}
	}
}
