package scope

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

func TestReach(t *testing.T) {
	for _, c := range []struct {
		trusted, user, group, resource, namespace string
		allowed                                   bool
	}{
		{"other", "", "", "secrets", "shop", true},
		{"other", "razeedeploy", "", "configmaps", "shop", true},
		{"other", "", "", "secrets", "other", false},
		{"other", "", "", "secrets", "", false},
		{"other", "", "", "pods", "shop", false},
		{"other", "", "example.test", "secrets", "shop", false},
		{"other", "ann", "", "secrets", "shop", false},
		{"shop", "ann", "", "pods", "other", true},
		{"*", "ann", "", "namespaces", "", true},
		{"shop", " ann", "", "secrets", "shop", false},
		{"shop", "a\nb", "", "secrets", "shop", false},
	} {
		var parent razee.Resource
		parent.Metadata.Namespace, parent.Spec.ClusterAuth.ImpersonateUser = "shop", c.user
		scope, refusal := Of(&parent, []string{c.trusted})
		if refusal == nil {
			refusal = scope.Check(kube.Ref{Resource: schema.GroupVersionResource{Group: c.group, Resource: c.resource}, Namespace: c.namespace})
		} else if scope != (Scope{Namespace: "shop"}) {
			t.Errorf("%+v: a refused parent has the scope %+v", c, scope)
		}
		if (refusal == nil) != c.allowed {
			t.Errorf("%+v: got %v", c, refusal)
		}
	}
}

type recorder struct{ header http.Header }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.header = request.Header
	return &http.Response{Body: http.NoBody}, nil
}

func TestTheUserGetsNothingOfTheKubeconfigs(t *testing.T) {
	own := http.Header{"Impersonate-User": {"service"}, "Impersonate-Group": {"system:masters"}}
	for user, want := range map[string]http.Header{"ann": {"Impersonate-User": {"ann"}}, "": own} {
		request, sent := (&http.Request{Header: own}).WithContext(Scope{User: user}.Acting(t.Context())), &recorder{}
		response, _ := impersonator{sent}.RoundTrip(request)
		_ = response.Body.Close()
		if diff := cmp.Diff(want, sent.header); diff != "" {
			t.Errorf("as %q (-want +got):\n%s", user, diff)
		}
	}
}
