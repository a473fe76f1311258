package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookconfig"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// rig stores one policy named p.
type rig struct {
	t       *testing.T
	writer  *Writer
	outcome webhookconfig.Outcome
	cached  []lookup.CachedData
	object  stored
	viewed  *stored
	// denied holds rights as "user verb resource", and refusal is what the allowlists say to any call.
	denied  []string
	refusal error
	reviews int
	// outage fails every review.
	outage error
	prune  bool
	writes int
}

func withRig(t *testing.T, yaml string, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.object.Metadata.UID, r.object.Metadata.Generation, r.object.Metadata.ResourceVersion = "p", 1, "0"
		r.outcome.Snapshot = snapshot.New(snapshot.Input{State: catalog.State{Entries: catalogtest.Entries(t, yaml), Settings: &settings.Settings{}, APIs: discoverytest.Index(), Compiler: engine.Builtin()}, Exemptions: &webhookplan.Exemptions{}}, nil)
		r.restart()
		test(t, r)
	})
}

func (r *rig) restart() {
	r.writer = NewWriter(Config{
		Client: r, Cached: func(*policy.Info) []lookup.CachedData { return r.cached }, Log: slog.New(slog.DiscardHandler),
		Authorizer: r, Background: &Accounts{Service: authorcheck.ServiceAccount("", "background"), Store: authorcheck.ServiceAccount("", "store")},
		CheckCalls: func([]policy.Call) error { return r.refusal },
	})
	r.writer.subscribe = func(context.Context, schema.GroupVersionResource) view { return r }
}

func (r *rig) May(_ context.Context, user authorcheck.User, verb string, ref kube.Ref) (bool, error) {
	r.reviews++
	name := "admission"
	if user != nil {
		name = strings.TrimPrefix(user.User, "system:serviceaccount::")
	}
	return !slices.Contains(r.denied, name+" "+verb+" "+path.Join(ref.Resource.Resource, ref.Subresource)), r.outage
}

// Get gives a new value for each version, as a view does.
func (r *rig) Get(storeclient.Key) (object *stored, found, fresh bool) {
	if r.viewed == nil || r.viewed.Metadata != r.object.Metadata {
		r.viewed = new(r.object)
	}
	return r.viewed, true, true
}

func (r *rig) Patch(_ context.Context, ref kube.Ref, _ types.PatchType, patch, into any) error {
	encoded, _ := json.Marshal(patch)
	sent := decode(storeclient.Object{JSON: encoded})
	if ref.Subresource != "status" || sent.Metadata.ResourceVersion != r.object.Metadata.ResourceVersion {
		r.t.Errorf("patched %v with %s", ref, encoded)
	}
	if !r.prune {
		r.object.Status = sent.Status
	}
	r.writes++
	r.object.Metadata.ResourceVersion = strconv.Itoa(r.writes)
	into.(*metav1.PartialObjectMetadata).ResourceVersion = r.object.Metadata.ResourceVersion
	return nil
}

// expect makes two passes, and compares the writes so far and the conditions.
func (r *rig) expect(writes int, conditions ...string) {
	r.t.Helper()
	r.writer.pass(r.t.Context(), r.outcome)
	r.writer.pass(r.t.Context(), r.outcome)
	var got []string
	for _, c := range r.object.Status.List(policy.Traits{NestedStatus: r.object.Status.Nested != nil}) {
		got = append(got, fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
	}
	if diff := cmp.Diff(conditions, got); r.writes != writes || diff != "" && len(conditions) > 0 {
		r.t.Errorf("%d writes, want %d\n%s", r.writes, writes, diff)
	}
}

const (
	ready     = "Ready=True Succeeded: Ready"
	webhook   = "WebhookConfigured=True Succeeded: Webhook configured."
	reporting = "RBACPermissionsGranted=True Succeeded: Policy is ready for reporting."
)

const clusterPolicy = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p},
  spec: {rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {pattern: {spec: {hostname: a}}}}]}}`

func TestClusterPolicyStatus(t *testing.T) {
	withRig(t, clusterPolicy, func(t *testing.T, r *rig) {
		r.object.Status = document{Ready: new(true), Conditions: policystatus.Conditions{Flat: []metav1.Condition{{Type: "Theirs", Status: "True", Reason: "R", Message: "m"}}}}
		r.expect(1, ready, "Theirs=True R: m")
		status := r.object.Status
		if status.Ready != nil || *status.RuleCount != (ruleCount{Validate: 1}) || status.Autogen != newOutline([]string{
			"autogen-cronjob-r=batch/v1/CronJob",
			"autogen-r=apps/v1/DaemonSet,apps/v1/Deployment,batch/v1/Job,apps/v1/ReplicaSet,v1/ReplicationController,apps/v1/StatefulSet",
		}) {
			t.Errorf("got %+v", status)
		}
		r.restart()
		r.expect(1)
	})
}

func TestReadyMeansThatTheWebhookIsInPlace(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "pods", "true"), func(t *testing.T, r *rig) {
		r.outcome.Err = errors.New("cannot write")
		r.expect(1, "WebhookConfigured=False Failed: cannot write", reporting)
		r.outcome.Err = nil
		r.expect(2, webhook, reporting)
		r.outcome.Err = errors.New("cannot write another policy's rule")
		r.expect(2)
		if !*r.object.Status.Nested.Ready {
			t.Error("the policy is not ready")
		}
		r.outcome.Err = webhookconfig.ErrNoWebhooks
		r.expect(3, "WebhookConfigured=False Failed: no webhook is registered", reporting)
	})
}

func TestInvalidPolicyIsNotReady(t *testing.T) {
	withRig(t, catalogtest.Validating("p", "pods", "true", "failurePolicy: Maybe"), func(t *testing.T, r *rig) {
		r.object.Metadata.Generation = 2
		r.expect(0)
		r.object.Metadata.Generation = 1
		r.expect(1, `WebhookConfigured=False Failed: The policy is invalid: spec.failurePolicy: Unsupported value: "Maybe": supported values: "Fail", "Ignore"`, reporting)
		if *r.object.Status.Nested.Ready {
			t.Error("the policy is ready")
		}
	})
}

func TestAKindThatIsNotRunGetsOneEventAndNoStatus(t *testing.T) {
	withRig(t, clusterPolicy, func(t *testing.T, r *rig) {
		var events []string
		r.writer.config.Record = func(event kube.Event) { events = append(events, event.Reason+": "+event.Message) }
		entry := r.outcome.Snapshot.Entries[0]
		entry.Kind.Role, entry.Policy, entry.Problem = engine.RoleUnsupported, nil, errors.New("not run")
		r.expect(0)
		if diff := cmp.Diff([]string{"PolicyError: The policy has no effect: not run"}, events); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWithoutRegistrationAPolicyIsReadyButNotIntercepted(t *testing.T) {
	const why = "NotRegistered: " + notRegistered
	for text, conditions := range map[string][]string{
		clusterPolicy: {"Ready=True Succeeded: " + why, "Intercepted=False " + why},
		catalogtest.Validating("p", "pods", "true"): {"WebhookConfigured=False " + why, reporting, "Intercepted=False " + why},
	} {
		withRig(t, text, func(t *testing.T, r *rig) {
			r.outcome.Snapshot.Plan = nil
			r.expect(1, conditions...)
			if nested := r.object.Status.Nested; nested != nil && !*nested.Ready {
				t.Error("the policy is not ready")
			}
		})
	}
}

func TestSizesAreWrittenSeldomAndHealthAtOnce(t *testing.T) {
	withRig(t, clusterPolicy, func(t *testing.T, r *rig) {
		expect := func(writes int) {
			t.Helper()
			r.expect(writes, ready)
			if diff := cmp.Diff([]string{r.cached[0].String()}, r.object.Status.CachedData); diff != "" {
				t.Error(diff)
			}
		}
		r.cached = []lookup.CachedData{{Data: "services", Fresh: true, Objects: 1, Bytes: 1000}}
		expect(1)
		r.cached[0].Objects, r.cached[0].Bytes = 900, 900_000
		r.expect(1)
		time.Sleep(sizeInterval)
		expect(2)
		r.cached[0].Fresh, r.cached[0].State = false, "Forbidden"
		expect(3)
	})
}

func TestAPrunedStatusIsWrittenOnce(t *testing.T) {
	withRig(t, clusterPolicy, func(_ *testing.T, r *rig) {
		r.prune = true
		r.expect(1)
		time.Sleep(time.Hour)
		r.expect(1)
	})
}

func TestAnEditOfAnotherPolicyLeavesAStatusSettled(t *testing.T) {
	withRig(t, "{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: p, namespace: a}, spec: {rules: [{name: r, match: {resources: {kinds: [Secret]}}, validate: {deny: {}}}]}}", func(t *testing.T, r *rig) {
		r.writer.pass(t.Context(), r.outcome)
		r.writer.pass(t.Context(), r.outcome)
		r.outcome.Snapshot = snapshot.New(r.outcome.Snapshot.Input, r.outcome.Snapshot)
		time.Sleep(time.Hour)
		r.writer.rights.startPass()
		if tasks := r.writer.unsettled(t.Context(), r.outcome); r.writes != 1 || len(tasks) != 0 || r.writer.records["p"].written != nil {
			t.Errorf("after %d writes, %d statuses are looked at again", r.writes, len(tasks))
		}
	})
}

func TestARuleThatVerifiesImagesIsCountedAsSuch(t *testing.T) {
	withRig(t, withRule("Pod", `verifyImages: [{imageReferences: ["*"]}]`), func(t *testing.T, r *rig) {
		r.expect(1, ready)
		if status := r.object.Status; *status.RuleCount != (ruleCount{VerifyImages: 1}) || status.Autogen != newOutline([]string{
			"autogen-cronjob-r=batch/v1/CronJob",
			"autogen-r=apps/v1/DaemonSet,apps/v1/Deployment,batch/v1/Job,apps/v1/ReplicaSet,v1/ReplicationController,apps/v1/StatefulSet",
		}) {
			t.Errorf("got %+v", status)
		}
	})
}
