package grpcapi

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

type objectsFunc func() map[string]any

func (f objectsFunc) Read(context.Context, policy.Query) (map[string]any, error) { return f(), nil }

// validate records a user's creation of the Pod as the webhook would, and returns the ID.
func (r *rig) validate(user, name string) string {
	return r.record(user, `"operation":"CREATE","object":`+strings.Replace(pod, "web", name, 1))
}

func (r *rig) record(user, change string) string {
	body := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","namespace":"shop",
		"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"userInfo":{"username":%q},%s}}`, user, change)
	request, err := policy.DecodeReview(body)
	r.check(err)
	current, trail := r.Current(), &decision.Trail{}
	ctx := context.WithValue(r.t.Context(), decision.TrailKey{}, trail)
	current.Prepare(ctx, request)
	results := current.All().Validate(ctx, request, &current.Env)
	verdict := engine.Decide(request, results)
	return r.decisions.Add(&decision.Review{
		Phase: policy.Validate, Body: body, Request: request, Snapshot: current, Trail: trail, Results: results, Allowed: verdict.Allowed, Message: verdict.Message,
	}).ID
}

func withDecisions(t *testing.T, test func(*testing.T, *rig, policyv1.DecisionServiceClient)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.env = decision.Watch(policy.Env{Objects: objectsFunc(func() map[string]any {
			return map[string]any{"data": map[string]any{"image": "looked-up", "other": "unused"}}
		})})
		r.load(onPods("plain", `validate: {failureAction: Enforce, message: pick another, pattern: {spec: {containers: [{image: wanted-image}]}}}`),
			onPods("private", `context: [{name: c, configMap: {name: c, namespace: bank}}]`,
				`validate: {failureAction: Enforce, message: "not {{ c.data.image }}", pattern: {spec: {containers: [{image: "{{ c.data.image }}"}]}}}`))
		test(t, r, policyv1.NewDecisionServiceClient(r.conn))
	})
}

func TestADecisionShowsOnlyWhatTheCallerCouldRead(t *testing.T) {
	withDecisions(t, func(t *testing.T, r *rig, client policyv1.DecisionServiceClient) {
		request := &policyv1.GetDecisionRequest{Id: r.validate("alice", "web"), IncludeInput: true}
		// These mark a message, a message that quotes the lookup, a value, the lookup's answer and the request.
		marks := []string{"pick another", "not looked-up", "wanted-image", "unused", "AdmissionReview"}
		for _, c := range []struct {
			user    string
			refused []string
			shown   string
		}{
			{"bob", nil, "11111"},
			{"alice", []string{"decisions"}, "11111"},
			{"alice", []string{"decisions", "configmaps", "pods"}, "11100"},
			{"bob", []string{"configmaps"}, "10101"},
			{"bob", []string{"pods"}, "00000"},
		} {
			r.refuse(c.refused...)
			response, err := client.GetDecision(r.as(c.user), request)
			r.check(err)
			for i, mark := range marks {
				if strings.Contains(response.String(), mark) != (c.shown[i] == '1') || len(response.GetDecision().GetResults()) != 2 {
					t.Errorf("%s, without %v, is wrongly shown or not shown %q: %v", c.user, c.refused, mark, response)
				}
			}
			page, err := client.ListDecisions(r.as(c.user), &policyv1.ListDecisionsRequest{IncludeReviews: true})
			r.check(err)
			if strings.Contains(page.String(), marks[1]) != (c.shown[1] == '1') || strings.Contains(page.String(), marks[4]) != (c.shown[4] == '1') {
				t.Errorf("%s, without %v, lists %v", c.user, c.refused, page)
			}
		}
		r.refuse("decisions")
		_, err := client.GetDecision(r.as("bob"), request)
		wantCode(t, err, codes.PermissionDenied, `"bob" may not get decisions.plimsoll.io`)
		if strings.Contains(fmt.Sprint(err), "shop") {
			t.Errorf("anyone can learn the names of namespaces: %v", err)
		}
		page, err := client.ListDecisions(r.as("bob"), &policyv1.ListDecisionsRequest{})
		if err != nil || len(page.GetDecisions()) > 0 || !page.GetCoverage().GetOwnOnly() {
			t.Errorf("got %v and %v", page, err)
		}
	})
}

func TestAnExceptionCoversWhatIsInForceNow(t *testing.T) {
	withDecisions(t, func(t *testing.T, r *rig, client policyv1.DecisionServiceClient) {
		request := &policyv1.GetDecisionRequest{Id: r.validate("alice", "web"), ExceptionLifetime: durationpb.New(time.Hour)}
		r.load(onPods("later", denies("Enforce", "no")), onPods("audits", denies("Audit", "no")))
		response, err := client.GetDecision(r.as("alice"), request)
		r.check(err)
		exceptions := strings.Join(response.GetExceptionsJson(), "")
		if !strings.Contains(exceptions, `"later"`) || strings.Contains(exceptions, "audits") || strings.Contains(exceptions, "plain") || !response.GetExceptionsNotHonoured() {
			t.Errorf("got %v", response)
		}
		if !strings.Contains(response.GetDecision().String(), "wanted-image") || response.GetCurrentRevision() == response.GetDecision().GetRevision() {
			t.Errorf("the decision is not explained by the policies of its time: %v", response)
		}
	})
}

func TestDecisionsArePagedFilteredAndFollowed(t *testing.T) {
	withDecisions(t, func(t *testing.T, r *rig, client policyv1.DecisionServiceClient) {
		names := func(records []*policyv1.DecisionRecord) (all string) {
			for _, record := range records {
				all += record.GetSubject().GetName()
			}
			return all
		}
		for i, user := range []string{"alice", "bob", "alice", "alice", "bob"} {
			r.validate(user, fmt.Sprint(i))
		}
		for want, filter := range map[string]*policyv1.DecisionFilter{
			"43 21 0 ": nil, "32 0 ": {Username: "alice", Policy: "plain", Namespace: "shop"}, "1 ": {Owner: &policyv1.Owner{Kind: "pod", Name: "1"}},
			" ": {Verdicts: []policyv1.Verdict{policyv1.Verdict_VERDICT_WARNED}},
		} {
			got, request := "", &policyv1.ListDecisionsRequest{Filter: filter, PageSize: 2}
			for more := true; more; more = request.GetPageToken() != "" {
				page, err := client.ListDecisions(r.as("carol"), request)
				r.check(err)
				got, request.PageToken = got+names(page.GetDecisions())+" ", page.GetNextPageToken()
			}
			if got != want {
				t.Errorf("%v gives %q, want %q", filter, got, want)
			}
		}

		time.Sleep(time.Second)
		stream, err := client.WatchDecisions(r.as("bob"), &policyv1.WatchDecisionsRequest{})
		r.check(err)
		expect := func(want string) {
			t.Helper()
			if message, err := stream.Recv(); err != nil || names(message.GetDecisions()) != want {
				t.Fatalf("got %v and %v, want %q", message, err, want)
			}
		}
		expect("")
		r.validate("alice", "5")
		r.validate("bob", "6")
		expect("56")
		r.refuse("decisions")
		r.validate("alice", "7")
		r.validate("bob", "8")
		expect("8")
		r.expired.Store(true)
		_, err = stream.Recv()
		wantCode(t, err, codes.Unauthenticated, "")
	})
}

func TestARequesterIsNotShownAStoredObjectThatTheyCannotRead(t *testing.T) {
	withDecisions(t, func(t *testing.T, r *rig, client policyv1.DecisionServiceClient) {
		const quotes = "{{ request.oldObject.spec.containers[0].image }}"
		r.load(onPods("audits", denies("Audit", quotes)),
			onPods("denies", `validate: {failureAction: Enforce, allowExistingViolations: false, message: told, deny: {conditions: {all: [{key: "`+quotes+`", operator: NotEquals, value: b}]}}}`))
		stored := strings.Replace(pod, `"image": "a"`, `"image": "stored-value"`, 1)
		id := r.record("alice", `"operation":"UPDATE","object":`+stored+`,"oldObject":`+stored)
		for refused, isShown := range map[string]bool{"decisions": true, "pods": false} {
			r.refuse(refused)
			one, err := client.GetDecision(r.as("alice"), &policyv1.GetDecisionRequest{Id: id})
			r.check(err)
			page, err := client.ListDecisions(r.as("alice"), &policyv1.ListDecisionsRequest{})
			r.check(err)
			for _, shown := range []string{one.String(), page.String()} {
				if strings.Contains(shown, "stored-value") != isShown || !strings.Contains(shown, "told") {
					t.Errorf("without %s, got %s", refused, shown)
				}
			}
		}
	})
}
