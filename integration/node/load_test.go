package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Several callers at once keep several connections from the API server to each replica.
	callersPerRequest = 3
	callerPause       = 20 * time.Millisecond
	shownFailures     = 5
)

// errWrongVerdict marks a request that went through when it should not have, or with the wrong content.
var errWrongVerdict = errors.New("wrong verdict")

// request returns nil if it ended as it should.
type request func(context.Context) error

// tryPod is a dry run, which passes through admission and spares the kubelet.
func (r *rig) tryPod(ctx context.Context, image string, hostPID bool) (args []string, err error) {
	body := fmt.Appendf(nil, `{"metadata": {"name": "load", "labels": {"app": "load"}},
		"spec": {"hostPID": %t, "containers": [{"name": "app", "image": %q, "args": ["given"]}]}}`, hostPID, image)
	answer, err := r.Client.Raw(ctx, http.MethodPost, "/api/v1/namespaces/shop/pods?dryRun=All", body, 1<<20)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if err := json.Unmarshal(answer, &pod); err != nil {
		return nil, err
	}
	return pod.Spec.Containers[0].Args, nil
}

// goodPod must be admitted, with each of the arguments appended once.
func (r *rig) goodPod(appended ...string) request {
	return func(ctx context.Context) error {
		args, err := r.tryPod(ctx, "app:1", false)
		if err == nil && !slices.Equal(slices.Sorted(slices.Values(args[1:])), appended) {
			return fmt.Errorf("%w: a Pod was mutated to %v", errWrongVerdict, args)
		}
		return err
	}
}

func (r *rig) bannedPod(ctx context.Context) error {
	_, err := r.tryPod(ctx, "app:banned", false)
	return refusedBy(err, "The image is banned")
}

// hostPIDPod breaks only a policy with failurePolicy Ignore.
func (r *rig) hostPIDPod(ctx context.Context) error {
	_, err := r.tryPod(ctx, "app:1", true)
	return refusedBy(err, "Host PID is not allowed")
}

// refusedBy succeeds if a policy gave the refusal, and not an outage.
func refusedBy(err error, message string) error {
	if err == nil {
		return fmt.Errorf("%w: admitted, although it should be refused with %q", errWrongVerdict, message)
	}
	if text := err.Error(); strings.Contains(text, "denied the request") && strings.Contains(text, message) {
		return nil
	}
	return err
}

// load repeats requests, and sorts out those that did not end as they should.
type load struct {
	stop func()

	mu            sync.Mutex // guards what follows until stop returns
	sent          int
	wrong, failed []error
}

func startLoad(t *testing.T, requests ...request) *load {
	var callers sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	l := &load{stop: func() {
		cancel()
		callers.Wait()
	}}
	t.Cleanup(l.stop)
	for _, send := range slices.Repeat(requests, callersPerRequest) {
		callers.Go(func() {
			for ctx.Err() == nil {
				l.record(send(t.Context()))
				time.Sleep(callerPause)
			}
		})
	}
	return l
}

func (l *load) record(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	if err == nil {
		return
	}
	err = fmt.Errorf("%s: %w", time.Now().Format(time.StampMilli), err)
	if errors.Is(err, errWrongVerdict) {
		l.wrong = append(l.wrong, err)
	} else {
		l.failed = append(l.failed, err)
	}
}

// expectNoWrongVerdict ends the load. Requests may have failed, but not all.
func (l *load) expectNoWrongVerdict(t *testing.T) {
	t.Helper()
	l.stop()
	t.Logf("of %d requests, %d failed and %d got a wrong verdict", l.sent, len(l.failed), len(l.wrong))
	if len(l.wrong) > 0 {
		t.Errorf("the first wrong verdicts:\n%v", firstOf(l.wrong))
	}
	if len(l.failed) == l.sent {
		t.Errorf("no request succeeded:\n%v", firstOf(l.failed))
	}
}

// expectNoFailure ends the load.
func (l *load) expectNoFailure(t *testing.T) {
	t.Helper()
	l.expectNoWrongVerdict(t)
	if len(l.failed) > 0 {
		t.Errorf("the first failures:\n%v", firstOf(l.failed))
	}
}

func firstOf(errs []error) error { return errors.Join(errs[:min(len(errs), shownFailures)]...) }
