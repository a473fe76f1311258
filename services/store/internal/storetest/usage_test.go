package storetest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestUsageCoversRefusedSubscriptionsAndServicesThatLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, quirks{allowed: func(_, namespace, _ string) bool { return namespace == "a" }}, "x", "y")
		admission, cleanup := w.conn, w.clientAs("cleanup")
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		for _, namespace := range []string{"a", "b"} {
			storeclient.Subscribe(ctx, cleanup, storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: namespace, Reason: "Policy " + namespace},
				storeclient.Handler[[]byte]{Decode: storeclient.JSON})
		}
		pass(5 * time.Second)
		usage := admission.Usage(t.Context())[0]
		check(t, usage.Err)
		served, refused := usage.Answer.GetSubscriptions()[0], usage.Answer.GetSubscriptions()[1]
		if served.GetService() != "cleanup" || served.GetRequest().GetReason() != "Policy a" || served.GetObjects() != 2 ||
			served.GetBytes() != usage.Answer.GetBytes() || served.GetAge() == nil ||
			refused.GetState() != storev1.State_STATE_FORBIDDEN || refused.GetAge() != nil || len(usage.Answer.GetDeparted()) > 0 {
			t.Errorf("got %v", usage.Answer)
		}
		if err := cleanup.Usage(t.Context())[0].Err; status.Code(err) != codes.PermissionDenied {
			t.Errorf("cleanup asked, and got %v", err)
		}

		leave()
		pass(time.Minute)
		if after := admission.Usage(t.Context())[0].Answer; len(after.GetSubscriptions()) > 0 || after.GetDeparted()["cleanup"].AsDuration() < time.Minute {
			t.Errorf("after cleanup left: %v", after)
		}
	})
}
