package grpcapi

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/codes"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
)

func TestPagesCoverEveryPolicyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var documents, want []string
		for i := range 7 {
			documents, want = append(documents, onPods(fmt.Sprint("p", i), denies("Audit", strings.Repeat("m", pageBytes/3)))), append(want, fmt.Sprint("p", i))
		}
		r := newRig(t).load(documents...)
		for pages, request := range map[int]*policyv1.ListPoliciesRequest{1: {}, 4: {PageSize: 2}, 3: {IncludeDocuments: true}} {
			var got []string
			for more := true; more; pages-- {
				page, err := r.ListPolicies(r.as("ann"), request)
				r.check(err)
				for _, p := range page.GetPolicies() {
					got = append(got, p.GetRef().GetName())
				}
				request.PageToken, more = page.GetNextPageToken(), page.GetNextPageToken() != ""
			}
			if !slices.Equal(got, want) || pages != 0 {
				t.Errorf("%v: got %v, and %d pages too few", request, got, pages)
			}
		}
		for _, request := range []*policyv1.ListPoliciesRequest{
			{PageToken: "abcd"}, {PageSize: -1}, {Filter: &policyv1.PolicyFilter{Kinds: []string{"Pod"}}}, {Filter: &policyv1.PolicyFilter{Namespace: "*"}},
		} {
			_, err := r.ListPolicies(r.as("ann"), request)
			wantCode(t, err, codes.InvalidArgument, "")
		}
	})
}

func TestGetPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load(catalogtest.Validating("good", "pods", "true"), catalogtest.Validating("broken", "pods", "1 +"),
			catalogtest.Validating("scans", "pods", "true", "evaluation: {admission: {enabled: false}}"))
		get := func(kind, namespace, name string) (*policyv1.Policy, error) {
			got, err := r.GetPolicy(r.as("ann"), &policyv1.GetPolicyRequest{Ref: &policyv1.PolicyRef{Kind: kind, Namespace: namespace, Name: name}})
			return got.GetPolicy(), err
		}
		for name, state := range map[string]string{"good": "ACTIVE", "broken": "INVALID", "scans": "INACTIVE"} {
			got, err := get("ValidatingPolicy", "", name)
			if got.GetState().String() != "POLICY_STATE_"+state || (got.GetMessage() == "") != (name == "good") || !strings.Contains(got.GetDocumentJson(), "validations") {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
		_, err := get("ValidatingPolicy", "", "missing")
		wantCode(t, err, codes.NotFound, "missing")
		_, err = get("PolicyException", "shop", "a")
		wantCode(t, err, codes.InvalidArgument, "needs a group")
		_, err = get("Policy", "", "a")
		wantCode(t, err, codes.InvalidArgument, "needs a namespace")
		_, err = get("ValidatingPolicy", "shop", "good")
		wantCode(t, err, codes.InvalidArgument, "cluster-wide")
	})
}

func TestAWatchFollowsPoliciesAndRights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := onPods("a", denies("Audit", "one")), catalogtest.Validating("b", "pods", "true")
		r := newRig(t).load(a, b)
		stream, err := r.WatchPolicies(r.as("ann"), &policyv1.WatchPoliciesRequest{})
		r.check(err)
		next := func(want string) (revision string) {
			t.Helper()
			message, err := stream.Recv()
			r.check(err)
			got := ""
			for _, p := range message.GetChanged() {
				got += "+" + p.GetRef().GetName()
			}
			for _, ref := range message.GetRemoved() {
				got += "-" + ref.GetName()
			}
			if got != want || !message.GetSynced() {
				t.Fatalf("got %v, want %q", message, want)
			}
			return message.GetSnapshot().GetRevision()
		}
		first := next("+a+b")
		next("")
		r.load(onPods("a", denies("Audit", "two")))
		second := next("+a-b")
		r.load(a, b)
		if third := next("+a+b"); third != first || second == first {
			t.Errorf("the revisions are %s, %s and %s", first, second, third)
		}
		r.refuse("watch clusterpolicies")
		next("-a")
		r.refuse("watch")
		_, err = stream.Recv()
		wantCode(t, err, codes.PermissionDenied, "may not watch")
	})
}
