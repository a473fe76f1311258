package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// The load deletes each Pod, ServiceAccount and Namespace after it has made this many more.
	loadPopulation = 10
	// calmPeriod is how long no request may fail before the cluster counts as recovered.
	calmPeriod = 2 * time.Second
	goodPods   = "good Pods"
)

// load is what users do meanwhile. Any request may fail under a fault, or take effect although it seemed to fail,
// so what must hold afterwards is worked out from the stored objects.
type load struct {
	*suiteRig

	t                *testing.T
	caSecret, target kube.Ref
	signed, unsigned imagetest.Image

	// restarts is written by the schedule alone.
	restarts []period

	mu       sync.Mutex // guards what follows while the load runs
	retired  map[string]time.Time
	attempts []attempt
	marks    map[string][]string
}

// newLoad installs the policies and the objects that outlast a run.
func newLoad(t *testing.T, r *suiteRig) *load {
	t.Helper()
	r.MustKubectl(t, "", "apply", "--filename=testdata/chaos-objects.yaml")
	r.startSubscribers(t)
	policies, err := os.ReadFile("testdata/chaos-policies.yaml")
	harness.Check(t, err)
	harness.Eventually(t, "the policies to be accepted", func() error {
		_, err := r.Kubectl(string(policies), "apply", "--filename=-")
		return err
	})
	r.enforce(t, admissionNoHostPID("edited", "Enforce")+"---\n"+admissionNoHostIPC)
	for _, policy := range []string{"by-lookup", "append-strict", "append-slow", "append-lenient"} {
		r.awaitCondition(t, "clusterpolicy/"+policy, "", "True", "")
	}
	l := &load{suiteRig: r, t: t, retired: map[string]time.Time{}, marks: map[string][]string{}}
	key := imagetest.NewKey()
	l.signed, l.unsigned = pushImage(r.registry, "signed"), pushImage(r.registry, "unsigned")
	l.signed.Sign(key, imagetest.Bundle, nil)
	r.enforce(t, harness.SignedImagesPolicy("signed", r.registry.Host, key.PEM, `"useCache": false`))
	harness.Eventually(t, "signatures to be demanded", func() error { return imagePinned(r.Cluster, chaosNamespace, l.signed) })
	l.caSecret = r.injection.secret(t, "ca", injectAllowed, injectorCA(t, time.Hour))
	l.target = r.injection.target(t, injectValidating, "shop", injectFromSecret, "/ca", nil)
	r.decryption.holds(t, "parent", "Applied", decryptionYAML("child", ""))
	r.decryption.holds(t, "unchanged", "Applied", decryptionYAML("vandalized", "intact"))
	return l
}

// start runs until stop is called, which fails the test if a kind of work never succeeded.
func (l *load) start() (stop func()) {
	var stops []func()
	for name, work := range map[string]struct {
		pause time.Duration
		do    func(ctx context.Context, n int) error
	}{
		goodPods:     {250 * time.Millisecond, l.goodPod},
		"bad Pods":   {100 * time.Millisecond, l.badPod},
		"Namespaces": {2 * time.Second, l.namespaceWithBadPod},
		"images":     {time.Second, l.images},
		"policies":   {2 * time.Second, l.editPolicies},
		"settings":   {time.Second, l.editSettings},
		"litter":     {time.Second, l.litter},
		"ciphertext": {time.Second, l.editParent},
		"accounts":   {time.Second, l.account},
		"vandalism":  {time.Second, l.vandalize},
		"CAs":        {5 * time.Second, l.changeCA},
	} {
		tries, done := 0, 0
		var last error
		end := pkiRepeat(work.pause, func() {
			tries++
			began := time.Now()
			last = work.do(context.Background(), tries)
			if last == nil {
				done++
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.attempts = append(l.attempts, attempt{period{began, time.Now()}, name, last})
		})
		stops = append(stops, func() {
			end()
			l.t.Logf("%s: %d of %d attempts ended as they should", name, done, tries)
			if done == 0 {
				l.t.Errorf("%s: %v", name, last)
			}
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// awaitCalm waits until good Pods have been admitted for calmPeriod from now, with no failed request of any kind.
func (l *load) awaitCalm() {
	called := time.Now()
	harness.Eventually(l.t, "requests to succeed", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		calmSince, err := called, errors.New("too few have ended")
		for _, a := range l.attempts {
			switch {
			case a.ended.Before(called):
			case a.failed():
				calmSince, err = a.ended, a.err
			case a.work == goodPods && a.began.Sub(calmSince) > calmPeriod:
				err = nil
			}
		}
		return err
	})
}

func (l *load) create(ctx context.Context, name, format string, args ...any) error {
	return l.Client.Create(ctx, at(name), fmt.Appendf(nil, format, args...), nil)
}

func (l *load) retire(ctx context.Context, prefix string, n int) {
	ref := at(prefix + strconv.Itoa(n-loadPopulation))
	l.mu.Lock()
	l.retired[ref.Name] = time.Now()
	l.mu.Unlock()
	_ = l.Client.Delete(ctx, ref, metav1.DeleteOptions{}) // It may never have been made.
}

const loadPod = `{"metadata": {"name": "%s-%d"}, "spec": {%s "containers": [{"name": "app", "image": %q}]}}`

// goodPod records the arguments that mutations have appended. Under a fault, one that ignores failures may be missing.
func (l *load) goodPod(ctx context.Context, n int) error {
	l.retire(ctx, "Pod shop/good-", n)
	var pod corev1.Pod
	body := fmt.Appendf(nil, `{"metadata": {"name": "good-%d", "labels": {"marked": "true"}},
		"spec": {"containers": [{"name": "app", "image": "app:1", "args": ["given"]}]}}`, n)
	if err := l.Client.Create(ctx, at("Pod shop/"), body, &pod); err != nil {
		return err
	}
	args := pod.Spec.Containers[0].Args
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks["Pod shop/"+pod.Name] = args
	for _, mark := range []string{"strict", "slow", "lenient"} {
		if !slices.Contains(args, mark) {
			return fmt.Errorf("append-%s has not mutated %s", mark, pod.Name)
		}
	}
	return nil
}

// refused succeeds if a policy gave the refusal, and not an outage.
func (l *load) refused(err error) error {
	if err == nil {
		l.t.Errorf("%s: a violating Pod was admitted", time.Now().Format(time.StampMilli))
		return errors.New("admitted")
	}
	return admissionRefusal(err, "denied the request")
}

func (l *load) badPod(ctx context.Context, n int) error {
	violation := []struct{ field, image string }{{`"hostPID": true,`, "app:1"}, {`"hostIPC": true,`, "app:1"}, {"", "app:banned"}}[n%3]
	return l.refused(l.create(ctx, "Pod shop/", loadPod, "bad", n, violation.field, violation.image))
}

// images reaches the verifier each time, because its policy uses no cache.
func (l *load) images(ctx context.Context, n int) error {
	return errors.Join(imagePinned(l.Cluster, chaosNamespace, l.signed), l.refused(l.create(ctx, "Pod shop/", loadPod, "bad", n, "", l.unsigned.Tagged)))
}

// namespaceWithBadPod can reach admission before the store has told it of the Namespace.
func (l *load) namespaceWithBadPod(ctx context.Context, n int) error {
	l.retire(ctx, "Namespace brief-", n)
	if err := l.create(ctx, "Namespace ", `{"metadata": {"name": "brief-%d", "labels": {"tier": "strict"}}}`, n); err != nil {
		return err
	}
	return l.refused(l.create(ctx, fmt.Sprintf("Pod brief-%d/", n), loadPod, "bad", n, "", "app:1"))
}

// editPolicies changes a policy that must stay in force, and replaces another with one of a new name and
// timeout, which moves the webhooks.
func (l *load) editPolicies(ctx context.Context, n int) error {
	_ = l.Client.Delete(ctx, at(fmt.Sprint("ClusterPolicy passing-", n-1)), metav1.DeleteOptions{}) // It may never have been made.
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/rules/0/validate/message", "value": "Host PID is not allowed, edit %d"}]`, n)
	return errors.Join(l.Client.Patch(ctx, at("ClusterPolicy edited"), types.JSONPatchType, patch, nil),
		l.create(ctx, "ClusterPolicy ", `{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "passing-%d"}, "spec": {"background": false,
			"webhookConfiguration": {"timeoutSeconds": %d},
			"rules": [{"name": "named", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": {"pattern": {"metadata": {"name": "?*"}}}},
				{"name": "noted", "match": {"any": [{"resources": {"kinds": ["Pod"], "operations": ["CREATE"]}}]},
					"mutate": {"patchStrategicMerge": {"metadata": {"annotations": {"noted": "true"}}}}}]}}`, n, 11+n%3))
}

func (l *load) editSettings(ctx context.Context, n int) error {
	return l.Client.Patch(ctx, at("ConfigMap shop/settings"), types.MergePatchType, fmt.Appendf(nil, `{"data": {"serial": "%d"}}`, n), nil)
}

func (l *load) litter(ctx context.Context, n int) error {
	label := []string{`"cleanup.kyverno.io/ttl": "2s"`, `"sweep": "candidate"`}[n%2]
	return l.create(ctx, "ConfigMap shop/", `{"metadata": {"name": "litter-%d", "labels": {%s}}, "data": {"owner": "gone"}}`, n, label)
}

// editParent notes in an annotation what the child is to hold.
func (l *load) editParent(ctx context.Context, n int) error {
	value := strconv.Itoa(n)
	parent := decryptionParent("parent", decryptionSpec(l.decryption.seal(l.t, decryptionYAML("child", value))))
	parent.Metadata.Annotations = map[string]string{"value": value}
	return l.Client.Patch(ctx, l.decryption.ref(razee.Plural, "parent"), types.MergePatchType, parent, nil)
}

func (l *load) account(ctx context.Context, n int) error {
	l.retire(ctx, "ServiceAccount lasting/user-", n)
	return l.create(ctx, "ServiceAccount lasting/", `{"metadata": {"name": "user-%d"}}`, n)
}

// vandalize harms a child whose parent never changes, so that only a repair brings it back.
func (l *load) vandalize(ctx context.Context, n int) error {
	if n%2 == 0 {
		return l.Client.Delete(ctx, at("Secret shop/vandalized"), metav1.DeleteOptions{})
	}
	return l.Client.Patch(ctx, at("Secret shop/vandalized"), types.MergePatchType, []byte(`{"stringData": {"value": "defaced"}}`), nil)
}

// changeCA gives short lives, or the merged bundle would only grow.
func (l *load) changeCA(ctx context.Context, _ int) error {
	patch := fmt.Appendf(nil, `{"stringData": {"ca.crt": %q}}`, injectorCA(l.t, 3*time.Minute))
	return l.Client.Patch(ctx, l.caSecret, types.MergePatchType, patch, nil)
}
