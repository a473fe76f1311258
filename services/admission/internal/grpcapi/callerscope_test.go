package grpcapi

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// world answers every source after a delay, and counts the questions.
type world struct {
	asked atomic.Int64
	delay time.Duration
}

func (w *world) answer(ctx context.Context) (map[string]any, error) {
	w.asked.Add(1)
	select {
	case <-time.After(w.delay):
		return map[string]any{"items": []any{}, "status": map[string]any{"allowed": true}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w *world) Read(ctx context.Context, _ policy.Query) (map[string]any, error) {
	return w.answer(ctx)
}
func (w *world) Call(ctx context.Context, _, _ string, _ any) (any, error) { return w.answer(ctx) }

func (w *world) Inspect(ctx context.Context, _ policy.ImageQuery) (policy.ImageAnswer, error) {
	metadata, err := w.answer(ctx)
	return policy.ImageAnswer{Metadata: metadata}, err
}

func (w *world) Send(ctx context.Context, _ policy.HTTPCall) (policy.HTTPAnswer, error) {
	body, err := w.answer(ctx)
	return policy.HTTPAnswer{Status: 200, Body: body}, err
}

func (w *world) RolesOf(ctx context.Context, _ policy.User) (policy.BoundRoles, error) {
	_, err := w.answer(ctx)
	return policy.BoundRoles{}, err
}

func (w *world) env() policy.Env { return policy.Env{Objects: w, API: w, Roles: w, HTTP: w, Images: w} }

func looksUp(entry string) string {
	return onPods("p", "context: [{name: x, "+entry+"}]", `validate: {deny: {conditions: {all: [{key: "{{x}}", operator: Equals, value: a}]}}}`)
}

func TestEverySourceNeedsItsRight(t *testing.T) {
	const outside = `create evaluations.plimsoll.io/external in namespace "shop"`
	var (
		roles  = looksUp("variable: {jmesPath: request.roles, default: b}")
		review = looksUp(`apiCall: {method: POST, urlPath: /apis/authorization.k8s.io/v1/subjectaccessreviews,
  data: [{key: spec, value: {user: "{{request.userInfo.username}}"}}]}`)
		bob = &policyv1.User{Username: "bob"}
	)
	for _, test := range []struct {
		policy string
		user   *policyv1.User
		// right is empty if none is needed.
		right string
	}{
		{looksUp("configMap: {name: a, namespace: bank}"), nil, `get configmaps "a" in namespace "bank"`},
		{looksUp("apiCall: {urlPath: /api/v1/secrets, default: b}"), nil, "list secrets at the cluster scope"},
		{looksUp("apiCall: {urlPath: '/apis/apps/v1/namespaces/bank/deployments?limit=1'}"), nil, `list deployments.apps in namespace "bank"`},
		{looksUp("apiCall: {urlPath: /api/v1/namespaces/bank/pods/a/log}"), nil, `get pods/log "a" in namespace "bank"`},
		{looksUp("apiCall: {urlPath: /metrics}"), nil, "get /metrics"},
		{looksUp("apiCall: {service: {url: 'https://example.test/a'}}"), nil, outside},
		{looksUp("imageRegistry: {reference: a}"), nil, outside},
		{catalogtest.Validating("p", "pods", "namespaceObject != null"), nil, `get namespaces "shop" in namespace "shop"`},
		{roles, nil, ""},
		{roles, bob, "list rolebindings.rbac.authorization.k8s.io at the cluster scope"},
		{roles, &policyv1.User{Username: "ann", Groups: []string{"admins"}}, "list rolebindings.rbac.authorization.k8s.io at the cluster scope"},
		{review, nil, ""},
		{review, bob, "create subjectaccessreviews.authorization.k8s.io at the cluster scope"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, w := newRig(t), &world{}
			r.env = w.env()
			r.load(test.policy)
			request := change(&policyv1.Change{ObjectJson: pod, User: test.user})
			if test.right == "" {
				r.refuse("authorization.k8s.io")
			} else {
				r.refuse(test.right)
				_, err := r.Evaluate(r.as("ann"), request)
				wantCode(t, err, codes.PermissionDenied, "may not "+test.right+", which a policy needs")
				if w.asked.Load() > 0 {
					t.Errorf("%s: the source was asked without the right", test.right)
				}
				r.refuse()
			}
			if answer, err := r.Evaluate(r.as("ann"), request); err != nil || w.asked.Load() == 0 {
				t.Errorf("%s\nwith the right, got %v, %v after %d questions", test.policy, answer, err, w.asked.Load())
			}
		})
	}
}

func TestCachedAnswersFromOutsideNeedTheRightToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := newRig(t), &world{}
		r.env = w.env()
		r.load(looksUp("globalReference: {name: g}"),
			"{apiVersion: kyverno.io/v2beta1, kind: GlobalContextEntry, metadata: {name: g}, spec: {apiCall: {service: {url: 'https://example.test'}}}}")
		for range 2 {
			_, err := r.Evaluate(r.as("ann"), create(pod))
			r.check(err)
		}
		r.refuse("/external")
		_, err := r.Evaluate(r.as("ann"), create(pod))
		wantCode(t, err, codes.PermissionDenied, "/external")
		if w.asked.Load() != 1 {
			t.Errorf("the service was called %d times", w.asked.Load())
		}
	})
}

func TestASlowCheckOfRightsDoesNotHoldUpTheWebhook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.env, r.slow = (&world{}).env(), "/external"
		r.refuse("/external")
		current := r.load(looksUp("globalReference: {name: g}"),
			"{apiVersion: kyverno.io/v2beta1, kind: GlobalContextEntry, metadata: {name: g}, spec: {apiCall: {service: {url: 'https://example.test'}}}}").Current()
		request, err := requestOf(create(pod), policy.User{}, kindFinder{apis: current.APIs})
		r.check(err)
		for _, state := range []string{"empty", "filled"} {
			refused := make(chan error)
			go func() {
				_, err := r.Evaluate(r.as("ann"), create(pod))
				refused <- err
			}()
			synctest.Wait()
			start := time.Now()
			if results := current.All().Validate(t.Context(), request, &current.Env); len(results) != 1 || results[0].Outcome != policy.Pass || time.Since(start) > 0 {
				t.Errorf("with the entry %s, the webhook got %v after %s", state, results, time.Since(start))
			}
			wantCode(t, <-refused, codes.PermissionDenied, "/external")
		}
	})
}

func TestVerifyingImagesNeedsTheRightToRegistriesAndToPullSecrets(t *testing.T) {
	withSecret := strings.Replace(pod, `"spec": {`, `"spec": {"imagePullSecrets": [{"name": "pull"}], `, 1)
	for _, right := range []string{`create evaluations.plimsoll.io/external in namespace "shop"`, `get secrets "pull" in namespace "shop"`} {
		synctest.Test(t, func(t *testing.T) {
			r, w := newRig(t), &world{}
			r.env = w.env()
			r.load(onPods("p", `verifyImages: [{imageReferences: ["*"], key: "awskms:///k"}]`))
			r.refuse(right)
			_, err := r.Evaluate(r.as("ann"), create(withSecret))
			wantCode(t, err, codes.PermissionDenied, "may not "+right)
			if w.asked.Load() > 0 {
				t.Error("the registry was asked without the right")
			}
			r.refuse()
			if answer, err := r.Evaluate(r.as("ann"), create(withSecret)); err != nil || len(answer.GetResults()) != 1 || w.asked.Load() != 2 {
				t.Errorf("with the right, got %v, %v after %d questions", answer, err, w.asked.Load())
			}
		})
	}
}
