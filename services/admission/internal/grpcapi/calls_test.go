package grpcapi

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

func TestNothingIsAnsweredBeforeThePoliciesAreLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		health := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
			t.Helper()
			synctest.Wait()
			if got, err := grpc_health_v1.NewHealthClient(r.conn).Check(r.as("ann"), &grpc_health_v1.HealthCheckRequest{}); got.GetStatus() != want {
				t.Errorf("got %v, %v, want %s", got, err, want)
			}
		}
		health(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
		_, err := r.Evaluate(r.as("ann"), create(pod))
		wantCode(t, err, codes.Unavailable, "not loaded")
		watch, err := r.WatchPolicies(r.as("ann"), &policyv1.WatchPoliciesRequest{})
		r.check(err)
		_, err = watch.Recv()
		wantCode(t, err, codes.Unavailable, "not loaded")
		r.load()
		health(grpc_health_v1.HealthCheckResponse_SERVING)
	})
}

func TestAnEvaluationThatRunsOutOfTimeGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.env = (&world{delay: time.Hour}).env()
		r.load(looksUp("apiCall: {urlPath: /api/v1/pods, default: b}"))
		start := time.Now()
		_, err := r.Evaluate(r.as("ann"), create(pod))
		wantCode(t, err, codes.DeadlineExceeded, "")
		if time.Since(start) != maxAnswerTime {
			t.Errorf("it took %s", time.Since(start))
		}
		stream, err := r.EvaluateStream(r.as("ann"))
		r.check(err)
		r.check(stream.Send(&policyv1.EvaluateStreamRequest{Request: create(pod)}))
		if got, err := stream.Recv(); codes.Code(got.GetFailure().GetCode()) != codes.DeadlineExceeded {
			t.Errorf("in a stream: %v, %v", got, err)
		}
	})
}

// stall starts a unary call and never sends its request.
func (r *rig) stall(ctx context.Context, conn *grpc.ClientConn) error {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, policyv1.PolicyService_Evaluate_FullMethodName)
	if err != nil {
		return err
	}
	return stream.RecvMsg(&policyv1.EvaluateResponse{})
}

func TestACallerIsAuthenticatedBeforeItsRequestIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		wantCode(t, r.stall(t.Context(), r.conn), codes.Unauthenticated, "")
	})
}

func TestOneUserCannotTakeEveryTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		var stalled sync.WaitGroup
		for range 20 {
			stalled.Go(func() {
				if err := r.stall(r.as("slow"), r.conn); status.Code(err) != codes.DeadlineExceeded && status.Code(err) != codes.ResourceExhausted {
					t.Errorf("a stalled call got %v", err)
				}
			})
		}
		synctest.Wait()
		start := time.Now()
		if _, err := r.Evaluate(r.as("ann"), create(pod)); err != nil || time.Since(start) > 0 {
			t.Errorf("another user got %v after %s", err, time.Since(start))
		}
		stalled.Wait()
		_, err := r.Evaluate(r.as("slow"), create(pod))
		r.check(err)
	})
}

func TestCallsPastTheLimitAreShedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		var stalled sync.WaitGroup
		for i := range maxCalls / maxCallsPerConnection {
			conn := r.dial()
			for range maxCallsPerConnection {
				stalled.Go(func() { _ = r.stall(r.as(fmt.Sprint(i)), conn) })
			}
		}
		synctest.Wait()
		_, err := r.Evaluate(r.as("ann"), create(pod))
		wantCode(t, err, codes.ResourceExhausted, "the limit is 192")
		stalled.Wait()
		_, err = r.Evaluate(r.as("ann"), create(pod))
		r.check(err)
	})
}

func TestOneUserCannotTakeEveryOpenCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		var stalled sync.WaitGroup
		for range maxCalls / maxCallsPerConnection {
			conn := r.dial()
			for range maxCallsPerConnection {
				stalled.Go(func() { _ = r.stall(r.as("slow"), conn) })
			}
		}
		synctest.Wait()
		_, err := r.Evaluate(r.as("ann"), create(pod))
		r.check(err)
		stalled.Wait()
	})
}

func TestSilentConnectionsKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		watch, err := r.WatchPolicies(r.as("ann"), &policyv1.WatchPoliciesRequest{})
		r.check(err)
		_, err = watch.Recv()
		r.check(err)
		start := time.Now()
		for range 600 {
			silent, err := r.socket.Dial()
			r.check(err)
			defer silent.Close()
		}
		_, err = policyv1.NewPolicyServiceClient(r.dial()).Evaluate(r.as("bob"), create(pod))
		if waited := time.Since(start); err != nil || waited == 0 || waited >= handshakeTimeout {
			t.Errorf("got %v after %s", err, waited)
		}
		if _, err := watch.Recv(); err != nil {
			t.Errorf("the watch lost its connection: %v", err)
		}
	})
}

func TestAnAnswerThatIsNotTakenIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		request := create(strings.Replace(pod, "web", strings.Repeat("w", 4*windowBytes), 1))
		stream, err := r.conn.NewStream(r.as("ann"), &grpc.StreamDesc{}, policyv1.PolicyService_Evaluate_FullMethodName)
		r.check(err)
		r.check(stream.SendMsg(request))
		time.Sleep(maxStall + time.Second)
		if err := stream.RecvMsg(&policyv1.EvaluateResponse{}); status.Code(err) != codes.Unavailable {
			t.Errorf("got %v, want the connection closed", err)
		}
		_, err = r.Evaluate(r.as("ann"), request)
		r.check(err)
	})
}

func TestOnlyEvaluationsMayBeLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		watch, err := r.WatchPolicies(r.as("ann"), &policyv1.WatchPoliciesRequest{Filter: &policyv1.PolicyFilter{Kinds: slices.Repeat([]string{"Policy"}, 10_000)}})
		r.check(err)
		_, err = watch.Recv()
		wantCode(t, err, codes.ResourceExhausted, "16 KiB")
		health, err := grpc_health_v1.NewHealthClient(r.conn).Watch(r.as("ann"), &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("a", 1<<20)})
		r.check(err)
		_, err = health.Recv()
		wantCode(t, err, codes.ResourceExhausted, "16 KiB")
		_, err = r.Authorize(r.as("ann"), &policyv1.AuthorizeRequest{User: &policyv1.User{Username: strings.Repeat("a", maxAccessBytes)}})
		wantCode(t, err, codes.ResourceExhausted, "256 KiB")
	})
}

func TestTextThatIsNotUTF8IsTheCallersMistake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		err := r.conn.Invoke(r.as("ann"), policyv1.PolicyService_ListPolicies_FullMethodName,
			wrapperspb.Bytes([]byte("\x0a\x01\xff")), &policyv1.ListPoliciesResponse{})
		wantCode(t, err, codes.InvalidArgument, "not a ListPoliciesRequest")
	})
}

// grpcurl keeps its reflection stream open during the call that it makes.
func TestReflectionDoesNotHoldUpStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		for range 12 {
			reflecting, err := reflectionv1.NewServerReflectionClient(r.conn).ServerReflectionInfo(r.as("ci"))
			r.check(err)
			r.check(reflecting.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
			_, err = reflecting.Recv()
			r.check(err)
		}
		start := time.Now()
		stream, err := r.EvaluateStream(r.as("ci"))
		r.check(err)
		r.check(stream.Send(&policyv1.EvaluateStreamRequest{Request: create(pod)}))
		if _, err := stream.Recv(); err != nil || time.Since(start) > 0 {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

func TestWatchesKeepNoUnaryTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).load()
		for range 20 {
			watch, err := r.WatchPolicies(r.as("portal"), &policyv1.WatchPoliciesRequest{})
			r.check(err)
			_, err = watch.Recv()
			r.check(err)
		}
		_, err := r.Evaluate(r.as("portal"), create(pod))
		r.check(err)
	})
}

func TestHowAStreamEnds(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*rig, policyv1.PolicyService_EvaluateStreamClient)
		code codes.Code
		text string
	}{
		"idle":     {func(*rig, policyv1.PolicyService_EvaluateStreamClient) {}, codes.DeadlineExceeded, "sent no whole request for 1m0s"},
		"shutdown": {func(r *rig, _ policyv1.PolicyService_EvaluateStreamClient) { r.stop() }, codes.Unavailable, "shutting down"},
		"an expired token": {func(r *rig, stream policyv1.PolicyService_EvaluateStreamClient) {
			r.expired.Store(true)
			r.check(stream.Send(&policyv1.EvaluateStreamRequest{Request: create(pod)}))
		}, codes.Unauthenticated, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t).load()
				stream, err := r.EvaluateStream(r.as("ann"))
				r.check(err)
				r.check(stream.Send(&policyv1.EvaluateStreamRequest{Id: "1", Request: create(pod)}))
				if got, err := stream.Recv(); got.GetId() != "1" || !got.GetResponse().GetAllowed() {
					t.Fatalf("got %v, %v", got, err)
				}
				test.then(r, stream)
				_, err = stream.Recv()
				wantCode(t, err, test.code, test.text)
			})
		})
	}
}
