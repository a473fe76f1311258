package remote

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const reconnectPause = time.Second

// Pages returns the pages of a list of decisions, and ends at the first error.
func (c *Client) Pages(ctx context.Context, request *policyv1.ListDecisionsRequest) iter.Seq2[*policyv1.ListDecisionsResponse, error] {
	return func(yield func(*policyv1.ListDecisionsResponse, error) bool) {
		for next := proto.CloneOf(request); ; {
			page, err := c.Decisions.ListDecisions(ctx, next)
			if next.PageToken = page.GetNextPageToken(); !yield(page, err) || next.GetPageToken() == "" {
				return
			}
		}
	}
}

// Follow calls visit with each message until ctx ends. When its replica goes, it carries on with another.
func (c *Client) Follow(ctx context.Context, filter *policyv1.DecisionFilter, visit func(*policyv1.WatchDecisionsResponse) error) error {
	filter = proto.CloneOf(filter)
	for heard := time.Now(); ; {
		wasAccepted := false
		err := c.watch(ctx, filter, func(message *policyv1.WatchDecisionsResponse) error {
			heard, wasAccepted = time.Now(), true
			for _, record := range message.GetDecisions() {
				filter.Since = JustAfter(record)
			}
			return visit(message)
		})
		_, isStatus := status.FromError(err)
		switch {
		case ctx.Err() != nil:
			return nil
		case !isStatus:
			return err
		case status.Code(err) == codes.Unauthenticated && wasAccepted:
			// The token has expired, and an exec plugin can give a new one.
		case status.Code(err) != codes.Unavailable || time.Since(heard) > c.timeout:
			return c.reword(err)
		}
		time.Sleep(reconnectPause)
	}
}

func (c *Client) watch(ctx context.Context, filter *policyv1.DecisionFilter, visit func(*policyv1.WatchDecisionsResponse) error) error {
	ctx, err := c.authorize(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Decisions.WatchDecisions(ctx, &policyv1.WatchDecisionsRequest{Filter: proto.CloneOf(filter)})
	for err == nil {
		var message *policyv1.WatchDecisionsResponse
		if message, err = stream.Recv(); err == nil {
			err = visit(message)
		}
	}
	return err
}

// JustAfter returns the time from which a list or watch leaves a decision out.
func JustAfter(record *policyv1.DecisionRecord) *timestamppb.Timestamp {
	return timestamppb.New(record.GetTime().AsTime().Add(time.Nanosecond))
}

// ResultsOf puts a decision's results in the form that every report is written from.
func ResultsOf(record *policyv1.DecisionRecord) (results []policy.Result) {
	for _, wire := range record.GetResults() {
		result := resultOf(wire)
		for _, miss := range wire.GetNearMisses() {
			result.Detail.NearMisses = append(result.Detail.NearMisses, policy.NearMiss{Exception: miss.GetException(), Reason: miss.GetReason(), Detail: miss.GetDetail()})
		}
		results = append(results, result)
	}
	return results
}
