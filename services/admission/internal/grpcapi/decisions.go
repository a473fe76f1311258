package grpcapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/replicas"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// followPace is how often a watch asks the replicas for what is new.
const followPace = time.Second

// decisionService answers for all replicas, of which own is this one.
type decisionService struct {
	policyv1.UnimplementedDecisionServiceServer
	server *Server
	own    *replicaService
}

// GetDecision implements the gRPC method.
func (d decisionService) GetDecision(ctx context.Context, request *policyv1.GetDecisionRequest) (*policyv1.GetDecisionResponse, error) {
	question := &replicav1.GetDecisionRequest{Caller: wireUser(callerOf(ctx)), Request: request}
	if answer, err := d.own.GetDecision(ctx, question); err != nil || answer.GetResponse() != nil {
		return answer.GetResponse(), err
	}
	answers, unreachable, err := replicas.Ask(ctx, d.server.config.Replicas, replicav1.ReplicaServiceClient.GetDecision, question)
	for _, answer := range answers {
		if answer.GetResponse() != nil {
			return answer.GetResponse(), nil
		}
	}
	switch {
	case err != nil:
		return nil, err
	case unreachable > 0:
		return nil, status.Errorf(codes.Unavailable, "the replica of admission that held %s has gone, or does not answer", text(request.GetId()))
	}
	return nil, status.Errorf(codes.NotFound, "the replica of admission that held %s has gone, and decisions are kept only in memory; repeat the request to get a new ID", text(request.GetId()))
}

// ListDecisions implements the gRPC method.
func (d decisionService) ListDecisions(ctx context.Context, request *policyv1.ListDecisionsRequest) (*policyv1.ListDecisionsResponse, error) {
	if request.GetPageSize() < 0 {
		return nil, invalid("page_size is negative")
	}
	before, err := strconv.ParseInt(cmp.Or(request.GetPageToken(), "0"), 10, 64)
	if err != nil {
		return nil, invalid("page_token is not one that ListDecisions gave")
	}
	question := &replicav1.ListDecisionsRequest{
		Filter: request.GetFilter(), IncludeReviews: request.GetIncludeReviews(), Limit: min(cmp.Or(request.GetPageSize(), maxPageSize), maxPageSize), Before: before,
	}
	answers, coverage, err := d.askAll(ctx, question)
	if err != nil {
		return nil, err
	}
	// Past the last decision of a replica that has more, the order is not known yet.
	var all []*policyv1.DecisionRecord
	var known int64
	for _, answer := range answers {
		if all = append(all, answer.GetDecisions()...); answer.GetMore() {
			known = max(known, timeOf(all[len(all)-1]))
		}
	}
	slices.SortFunc(all, func(a, b *policyv1.DecisionRecord) int { return cmp.Compare(timeOf(b), timeOf(a)) })
	count := 0
	for bytes := 0; count < len(all) && count < int(question.GetLimit()) && bytes < pageBytes && timeOf(all[count]) >= known; count++ {
		bytes += proto.Size(all[count])
	}
	response := &policyv1.ListDecisionsResponse{Decisions: all[:count], Coverage: coverage}
	if count < len(all) || known > 0 {
		response.NextPageToken = strconv.FormatInt(timeOf(all[count-1]), 10)
	}
	return response, nil
}

func timeOf(record *policyv1.DecisionRecord) int64 { return record.GetTime().AsTime().UnixNano() }

// askAll returns one answer for each replica.
func (d decisionService) askAll(ctx context.Context, question *replicav1.ListDecisionsRequest) ([]*replicav1.ListDecisionsResponse, *policyv1.Coverage, error) {
	question.Caller, question.Asker = wireUser(callerOf(ctx)), ""
	own, err := d.own.ListDecisions(ctx, question)
	if err != nil {
		return nil, nil, err
	}
	question.Asker = own.GetReplica()
	others, unreachable, err := replicas.Ask(ctx, d.server.config.Replicas, replicav1.ReplicaServiceClient.ListDecisions, question)
	answers := append([]*replicav1.ListDecisionsResponse{own}, others...)
	// A replica can have two addresses, and this one is among the others.
	slices.SortStableFunc(answers, func(a, b *replicav1.ListDecisionsResponse) int {
		return strings.Compare(a.GetReplica(), b.GetReplica())
	})
	answers = slices.CompactFunc(answers, func(a, b *replicav1.ListDecisionsResponse) bool { return a.GetReplica() == b.GetReplica() })
	return answers, &policyv1.Coverage{OwnOnly: own.GetOwnOnly(), UnreachableReplicas: uint32(unreachable)}, err
}

// WatchDecisions implements the gRPC method. It queues nothing, and only remembers how far it has got with each replica.
func (d decisionService) WatchDecisions(request *policyv1.WatchDecisionsRequest, stream grpc.ServerStreamingServer[policyv1.WatchDecisionsResponse]) error {
	ctx := stream.Context()
	question := &replicav1.ListDecisionsRequest{Filter: cmp.Or(request.GetFilter(), &policyv1.DecisionFilter{}), Limit: maxPageSize, Watch: true, After: map[string]int64{}}
	question.Filter.Since = cmp.Or(question.GetFilter().GetSince(), timestamppb.Now())
	for due := time.Now(); ; {
		if _, err := d.server.authenticate(ctx); err != nil {
			return err
		}
		message, more, err := d.follow(ctx, question)
		if err != nil {
			return err
		}
		if len(message.GetDecisions()) > 0 || !time.Now().Before(due) {
			if err := stream.Send(message); err != nil {
				return err
			}
			due = time.Now().Add(heartbeat)
		}
		pause := followPace
		if more {
			pause = watchPace
		}
		select {
		case <-time.After(pause):
		case <-d.server.stopping:
			return shuttingDown()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follow returns the next message of a watch, and moves the question past it.
func (d decisionService) follow(ctx context.Context, question *replicav1.ListDecisionsRequest) (_ *policyv1.WatchDecisionsResponse, more bool, _ error) {
	answers, coverage, err := d.askAll(ctx, question)
	if err != nil {
		return nil, false, err
	}
	var all []*policyv1.DecisionRecord
	for _, answer := range answers {
		all, more = append(all, answer.GetDecisions()...), more || answer.GetMore()
	}
	slices.SortFunc(all, func(a, b *policyv1.DecisionRecord) int { return cmp.Compare(timeOf(a), timeOf(b)) })
	count := 0
	for bytes := 0; count < len(all) && bytes < pageBytes; count++ {
		replica, _, _ := strings.Cut(all[count].GetId(), "-")
		question.After[replica] = timeOf(all[count])
		bytes += proto.Size(all[count])
	}
	return &policyv1.WatchDecisionsResponse{Decisions: all[:count], Coverage: coverage}, more || count < len(all), nil
}

func wireUser(user policy.User) *policyv1.User {
	wire := &policyv1.User{Username: text(user.Username), Uid: text(user.UID), Groups: texts(user.Groups), Extra: map[string]*policyv1.ExtraValue{}}
	for key, values := range user.Extra {
		wire.Extra[text(key)] = &policyv1.ExtraValue{Values: texts(values)}
	}
	return wire
}
