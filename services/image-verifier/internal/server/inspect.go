package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	protoreflect "google.golang.org/protobuf/reflect/protoreflect"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/imagewire"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// callTimeout is the longest that a webhook may take. It bounds the calls of scans, which may have no deadline.
const callTimeout = 30 * time.Second

// Inspect implements the service.
func (s *Server) Inspect(ctx context.Context, request *imagev1.InspectRequest) (*imagev1.InspectResponse, error) {
	if hasUnknownFields(request.GetQuery()) {
		return nil, status.Error(codes.InvalidArgument, "it is older than its caller, and does not know all that the policy demands")
	}
	query := imagewire.DecodeQuery(request.GetQuery())
	leave, err := s.waiting.enter(query.Reference, proto.Size(request))
	if err != nil {
		s.metrics.calls.WithLabelValues(resultOverloaded).Inc()
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	}
	defer leave()
	s.metrics.inFlight.Inc()
	defer s.metrics.inFlight.Dec()

	if parent := request.GetTraceParent(); parent != "" {
		ctx = trace.ContextWithSpan(ctx, tracing.Follow(parent, "inspect image"))
	}
	began, span := time.Now(), trace.SpanFromContext(ctx)
	answer, err := s.answer(ctx, query)
	result := resultOf(query, answer, err)
	span.SetAttributes(attribute.String("image.result", result))
	tracing.End(span, err != nil)
	tracing.Observe(s.metrics.duration, time.Since(began).Seconds(), span.SpanContext())

	if size := int64(proto.Size(answer)); size > request.GetRoomBytes() {
		return &imagev1.InspectResponse{Outcome: &imagev1.InspectResponse_NeedsBytes{NeedsBytes: size}}, nil
	}
	s.metrics.calls.WithLabelValues(result).Inc()
	if err != nil {
		s.config.Log.DebugContext(ctx, "cannot inspect an image", "error", err)
		return &imagev1.InspectResponse{Outcome: &imagev1.InspectResponse_Failure{Failure: imagewire.EncodeFailure(err)}}, nil
	}
	return &imagev1.InspectResponse{Outcome: &imagev1.InspectResponse_Answer{Answer: answer}}, nil
}

// hasUnknownFields keeps a replica that is being upgraded from passing an image by fewer conditions than it was sent.
func hasUnknownFields(query *imagev1.Query) (found bool) {
	_ = protorange.Range(query.ProtoReflect(), func(path protopath.Values) error { // The function never fails.
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok && len(message.GetUnknown()) > 0 {
			found = true
		}
		return nil
	})
	return found
}

func (s *Server) answer(ctx context.Context, query policy.ImageQuery) (*imagev1.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := s.config.Images.Inspect(ctx, query)
	if err != nil {
		return nil, err
	}
	answer, err := imagewire.EncodeAnswer(found)
	if err == nil && proto.Size(answer) > imagewire.MaxAnswerBytes {
		err = fmt.Errorf("its statements and metadata are over the limit of %d bytes", imagewire.MaxAnswerBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("image %.300q: %w", query.Reference, err)
	}
	return answer, nil
}

func resultOf(query policy.ImageQuery, answer *imagev1.Answer, err error) string {
	switch {
	case errors.Is(err, policy.ErrNotFound):
		return resultNotFound
	case err != nil:
		return resultError
	case query.Attestor == nil:
		return resultRead
	case answer.GetVerified():
		return resultVerified
	}
	return resultUnverified
}
