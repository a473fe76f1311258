package server

import (
	"context"
	"fmt"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
)

var errQuiet = fmt.Errorf("the store has not heard from its source for %v", freshFor)

// WatchDiscovery implements the gRPC method. Like the API server, it serves anyone who is authenticated.
func (s *Server) WatchDiscovery(request *storev1.WatchDiscoveryRequest, stream grpc.ServerStreamingServer[storev1.WatchDiscoveryResponse]) error {
	ctx, source, arrived := stream.Context(), s.config.Source, time.Now()
	if err := s.streams.enter(serviceOf(ctx)); err != nil {
		return err
	}
	defer s.streams.leave(serviceOf(ctx))
	heartbeat := time.NewTicker(s.config.Limits.Heartbeat)
	defer heartbeat.Stop()

	brief, cancel := context.WithTimeout(ctx, s.config.Limits.Heartbeat)
	_ = source.RefreshDiscovery(brief) // If it fails, Heard says so.
	cancel()
	var sent *storev1.Discovery
	for {
		message, heard := &storev1.WatchDiscoveryResponse{}, source.Heard()
		known := source.Discovery()
		withheld := request.GetResuming() && heard.Before(arrived)
		if withheld || time.Since(heard) > freshFor {
			message.Error = errQuiet.Error()
		}
		if known.Discovery != sent && !withheld {
			message.Discovery, sent = known.Discovery, known.Discovery
		}
		if err := stream.Send(message); err != nil {
			return err
		}
		select {
		case <-known.Changed:
		case <-heartbeat.C:
		case <-ctx.Done():
			return statusOf(ctx.Err())
		}
	}
}

// GetMergeSchema implements the gRPC method.
func (s *Server) GetMergeSchema(ctx context.Context, request *storev1.GetMergeSchemaRequest) (*storev1.GetMergeSchemaResponse, error) {
	group, version, kind := request.GetGroup(), request.GetVersion(), request.GetKind()
	if err := checkGroupVersion(group, version); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	schemas, err := s.config.Source.MergeSchema(ctx, group, version, kind)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if schemas == nil {
		return nil, status.Errorf(codes.NotFound, "no schema is published for %.400s", path.Join(group, version, kind))
	}
	return &storev1.GetMergeSchemaResponse{Schemas: schemas}, nil
}
