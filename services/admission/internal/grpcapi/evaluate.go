package grpcapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxBytesDecoded bounds the requests over smallBytes that are judged at once, since decoded they take about
	// ten times as much. A larger one goes alone.
	maxBytesDecoded = 512 << 10
	smallBytes      = 32 << 10
)

// Evaluate implements the gRPC method.
func (s *Server) Evaluate(ctx context.Context, wire *policyv1.EvaluateRequest) (*policyv1.EvaluateResponse, error) {
	if size := int64(min(proto.Size(wire), maxBytesDecoded)); size > smallBytes {
		if err := s.decoding.Acquire(ctx, size); err != nil {
			return nil, err
		}
		release := sync.OnceFunc(func() { s.decoding.Release(size) })
		defer release()
		holds(ctx, 0, release)
	}
	current, used, err := s.current()
	if err != nil {
		return nil, err
	}
	// The webhooks share the process's memory, and come first.
	var request *policy.Request
	decoded := decodedSize(wire)
	holds(ctx, int64(proto.Size(wire))+decoded, func() {})
	err = memlimit.For(ctx, decoded, func() error {
		request, err = requestOf(wire, callerOf(ctx), kindFinder{current.APIs, s.config.Folder})
		return err
	})
	if errors.Is(err, memlimit.ErrNoRoom) {
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	}
	if err != nil {
		return nil, err
	}
	response := &policyv1.EvaluateResponse{Snapshot: used, Subject: &policyv1.Subject{
		Group: request.Kind.Group, Version: request.Kind.Version, Kind: request.Kind.Kind, Resource: request.Resource.Resource,
		Namespace: snapshot.NamespaceOf(request), Name: request.Name, Unserved: !s.config.Folder && current.APIs.Find(request.Resource) == nil,
	}}
	right := callerauth.Right{Verb: "create", Group: group, Resource: "evaluations", Namespace: snapshot.NamespaceOf(request)}
	// A review may claim a namespace for what has none.
	if known := current.APIs.Find(request.Resource); known != nil && !known.Namespaced {
		right.Namespace = ""
	}
	err = s.withCallerScope(ctx, current, right, wire.GetExplain(), func(ctx context.Context, scope *callerScope) error {
		return scope.admit(ctx, request, wire.GetIncludeObject(), response)
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// phasesOf completes a request, and returns what all the webhooks together would do with it.
func phasesOf(ctx context.Context, current *snapshot.Snapshot, request *policy.Request, env *policy.Env) (phases engine.Phases) {
	if current.Prepare(ctx, request) {
		set := current.All()
		phases.Mutate = func(request *policy.Request) (map[string]any, []policy.Result) {
			return set.MutateParts(ctx, request, env, engine.ApplyAll)
		}
		phases.PinImages = func(request *policy.Request) (map[string]any, []policy.Result) {
			return set.PinImages(ctx, request, env, nil)
		}
		phases.Validate = func(request *policy.Request) []policy.Result { return set.Validate(ctx, request, env) }
	}
	return phases
}

func (c *callerScope) admit(ctx context.Context, request *policy.Request, includeObject bool, response *policyv1.EvaluateResponse) error {
	verdict := engine.Admit(request, phasesOf(ctx, c.snapshot, request, &c.snapshot.Env))
	patch, err := engine.Patch(request.Object, verdict.Object)
	if err != nil {
		return err
	}
	if includeObject && verdict.Object != nil {
		encoded, err := json.Marshal(verdict.Object)
		if err != nil {
			return err
		}
		response.ObjectJson = string(encoded)
	}
	response.Allowed, response.Message, response.Reason = verdict.Allowed, text(verdict.Message), string(verdict.Reason)
	response.Warnings, response.PatchJson = texts(verdict.Warnings), string(patch)
	response.Results, response.ResultsWithheld, err = c.disclose(ctx, slices.Concat(verdict.Mutations, verdict.Validations))
	return err
}

// EvaluateStream implements the gRPC method.
func (s *Server) EvaluateStream(stream grpc.BidiStreamingServer[policyv1.EvaluateStreamRequest, policyv1.EvaluateStreamResponse]) error {
	for {
		next, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if _, err := s.authenticate(stream.Context()); err != nil {
			return err
		}
		if err := stream.Send(s.evaluateNext(stream.Context(), next)); err != nil {
			return err
		}
	}
}

func (s *Server) evaluateNext(ctx context.Context, next *policyv1.EvaluateStreamRequest) *policyv1.EvaluateStreamResponse {
	ctx, cancel := context.WithTimeout(ctx, maxAnswerTime)
	defer cancel()
	held := s.hold(ctx)
	defer held.End()
	response, err := s.Evaluate(held, next.GetRequest())
	if err != nil {
		failure := statusOf(err)
		return &policyv1.EvaluateStreamResponse{Id: next.GetId(), Outcome: &policyv1.EvaluateStreamResponse_Failure{
			Failure: &policyv1.Failure{Code: int32(failure.Code()), Message: text(failure.Message())},
		}}
	}
	return &policyv1.EvaluateStreamResponse{Id: next.GetId(), Outcome: &policyv1.EvaluateStreamResponse_Response{Response: response}}
}
