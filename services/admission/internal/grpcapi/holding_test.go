package grpcapi

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

type slowService struct{}

func (slowService) Send(ctx context.Context, _ policy.HTTPCall) (policy.HTTPAnswer, error) {
	return policy.HTTPAnswer{Status: 200, Body: "refused"}, waiting.Wait(ctx, "the service", func(ctx context.Context) error {
		select {
		case <-time.After(8 * time.Second):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func TestEvaluationsThatWaitGiveUpTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.env.HTTP = slowService{}
		r.load(onPods("slow", `context: [{name: reply, apiCall: {service: {url: "https://service.example"}}}]`, denies("Enforce", "{{ reply }}")))
		var (
			calls  sync.WaitGroup
			judged atomic.Int64
		)
		for range 33 {
			client := policyv1.NewPolicyServiceClient(r.dial())
			calls.Go(func() {
				if _, err := client.Evaluate(r.as("ann"), create(pod)); err != nil {
					wantCode(t, err, codes.ResourceExhausted, "too many evaluations are waiting")
				} else {
					judged.Add(1)
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		began := time.Now()
		_, err := r.Evaluate(r.as("ann"), create(strings.Replace(pod, "Pod", "ConfigMap", 1)))
		if err != nil || time.Since(began) > 0 {
			t.Errorf("another kind got %v after %s", err, time.Since(began))
		}
		calls.Wait()
		if judged.Load() != 32 {
			t.Errorf("%d of 33 were judged, want 32", judged.Load())
		}
	})
}
