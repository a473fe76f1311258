package remote

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

// expiring gives one message for each of its tokens, and then refuses the caller.
type expiring struct {
	policyv1.DecisionServiceClient
	grpc.ClientStream
	tokens  int
	isValid bool
}

func (e *expiring) WatchDecisions(context.Context, *policyv1.WatchDecisionsRequest, ...grpc.CallOption) (grpc.ServerStreamingClient[policyv1.WatchDecisionsResponse], error) {
	e.isValid, e.tokens = e.tokens > 0, e.tokens-1
	return e, nil
}

func (e *expiring) Recv() (*policyv1.WatchDecisionsResponse, error) {
	if !e.isValid {
		return nil, status.Error(codes.Unauthenticated, "the token has expired")
	}
	e.isValid = false
	return &policyv1.WatchDecisionsResponse{}, nil
}

func TestFollowOutlastsATokenButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, messages := newClient("admission", time.Minute), 0
		client.Decisions = &expiring{tokens: 3}
		err := client.Follow(t.Context(), &policyv1.DecisionFilter{}, func(*policyv1.WatchDecisionsResponse) error {
			messages++
			return nil
		})
		if messages != 3 || err == nil || !strings.Contains(err.Error(), "has expired") {
			t.Errorf("got %d messages, and then %v", messages, err)
		}
	})
}
