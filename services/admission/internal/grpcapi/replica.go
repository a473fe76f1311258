package grpcapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// replicaService answers from this replica's own decisions, for a caller whom some replica has authenticated.
type replicaService struct {
	replicav1.UnimplementedReplicaServiceServer
	server *Server
}

// Replica returns what the other replicas call.
func (s *Server) Replica() replicav1.ReplicaServiceServer { return &replicaService{server: s} }

func notRecording() error {
	return status.Error(codes.FailedPrecondition, "admission records no decisions, because its --decision-bytes is 0")
}

// GetDecision implements the gRPC method.
func (r *replicaService) GetDecision(ctx context.Context, question *replicav1.GetDecisionRequest) (*replicav1.GetDecisionResponse, error) {
	log := r.server.config.Decisions
	if log == nil {
		return nil, notRecording()
	}
	record, err := log.Get(question.GetRequest().GetId())
	switch {
	case errors.Is(err, decision.ErrOtherReplica):
		return &replicav1.GetDecisionResponse{}, nil
	case errors.Is(err, decision.ErrMalformed):
		return nil, invalid("%v", err)
	case errors.Is(err, decision.ErrEvicted):
		return nil, status.Errorf(codes.NotFound, "%v; repeat the request to get a new ID", err)
	case err != nil:
		return nil, status.Error(codes.NotFound, err.Error())
	}
	response, err := r.server.viewerOf(userOf(question.GetCaller(), policy.User{})).why(ctx, record, question.GetRequest())
	return &replicav1.GetDecisionResponse{Response: response}, statusOf(err).Err()
}

// ListDecisions implements the gRPC method.
func (r *replicaService) ListDecisions(ctx context.Context, question *replicav1.ListDecisionsRequest) (*replicav1.ListDecisionsResponse, error) {
	response, err := r.list(ctx, question)
	return response, statusOf(err).Err()
}

func (r *replicaService) list(ctx context.Context, question *replicav1.ListDecisionsRequest) (*replicav1.ListDecisionsResponse, error) {
	log, filter, verb := r.server.config.Decisions, question.GetFilter(), "list"
	if log == nil {
		return nil, notRecording()
	}
	response := &replicav1.ListDecisionsResponse{Replica: log.Replica()}
	if question.GetAsker() == log.Replica() {
		return response, nil
	}
	records := log.After(time.Unix(0, question.GetAfter()[log.Replica()]))
	if question.GetWatch() {
		verb = "watch"
	} else {
		slices.Reverse(records)
	}
	v := r.server.viewerOf(userOf(question.GetCaller(), policy.User{}))
	seesAll, err := v.guard.Allows(ctx, v.caller, rightToDecisions(verb, filter.GetNamespace()))
	if err != nil {
		return nil, err
	}
	response.OwnOnly = !seesAll
	bytes := 0
	for _, record := range records {
		isLater := question.GetBefore() != 0 && record.Time.UnixNano() >= question.GetBefore()
		if isLater || !selects(filter, record) || !seesAll && !v.made(record) {
			continue
		}
		if response.More = bytes > 0 && (len(response.GetDecisions()) >= int(question.GetLimit()) || bytes >= pageBytes); response.GetMore() {
			break
		}
		shown, err := v.listed(ctx, record, question.GetIncludeReviews())
		if err != nil {
			return nil, err
		}
		response.Decisions, bytes = append(response.Decisions, shown), bytes+proto.Size(shown)
	}
	return response, nil
}

func selects(filter *policyv1.DecisionFilter, record *decision.Record) bool {
	is := func(wanted, got string) bool { return wanted == "" || wanted == got }
	names := func(object decision.Owner) bool {
		kind := filter.GetOwner().GetKind()
		return is(filter.GetOwner().GetName(), object.Name) && (kind == "" || strings.EqualFold(kind, object.Kind))
	}
	return is(filter.GetNamespace(), record.Namespace) && is(filter.GetUsername(), record.Username) && (names(record.Object) || names(record.Owner)) &&
		(filter.GetPolicy() == "" || slices.Contains(record.Policies, filter.GetPolicy())) &&
		(len(filter.GetVerdicts()) == 0 || slices.Contains(filter.GetVerdicts(), verdictOf(record.Verdict))) &&
		!record.Time.Before(filter.GetSince().AsTime())
}

func verdictOf(verdict decision.Verdict) policyv1.Verdict {
	switch verdict {
	case decision.Allowed:
		return policyv1.Verdict_VERDICT_ALLOWED
	case decision.Warned:
		return policyv1.Verdict_VERDICT_WARNED
	case decision.Errored:
		return policyv1.Verdict_VERDICT_ERROR
	}
	return policyv1.Verdict_VERDICT_DENIED
}
