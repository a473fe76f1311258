package command

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/remote"
)

// oneDenial holds a denial of an object of this kind that is named web.
type oneDenial struct {
	policyv1.DecisionServiceClient
	kind string
}

func (o oneDenial) ListDecisions(_ context.Context, request *policyv1.ListDecisionsRequest, _ ...grpc.CallOption) (*policyv1.ListDecisionsResponse, error) {
	page := &policyv1.ListDecisionsResponse{}
	if owner := request.GetFilter().GetOwner(); owner.GetName() == "web" && (owner.GetKind() == "" || strings.EqualFold(owner.GetKind(), o.kind)) {
		page.Decisions = append(page.Decisions, &policyv1.DecisionRecord{Id: "a-1", Subject: &policyv1.Subject{Kind: o.kind, Name: "web"}})
	}
	return page, nil
}

func TestWhyTakesAKindAsKubectlDoes(t *testing.T) {
	for _, c := range []struct{ held, asked, want string }{
		{"Deployment", "deployment.apps/web", "a-1"},
		{"ConfigMap", "cm/web", "a-1"},
		{"ConfigMap", "configmaps/web", "a-1"},
		{"Ingress", "ingresses/web", "a-1"},
		{"NetworkPolicy", "networkpolicies/web", "a-1"},
		{"Certificate", "certificate/web", "a-1"},
		{"Certificate", "cert/web", "no denial of cert/web is held in shop, but one of Certificate/web is"},
		{"Service", "deploy/web", "no denial of deploy/web is held in shop, but one of Service/web is"},
		{"Service", "svc/api", "no denial of svc/api is held in shop"},
	} {
		kind, name, _ := strings.Cut(c.asked, "/")
		got, err := (&whyCommand{namespace: "shop"}).latestDenial(t.Context(), &remote.Client{Decisions: oneDenial{kind: c.held}}, kind, name)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.asked, got, c.want)
		}
	}
}
