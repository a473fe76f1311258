package grpcapi

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
)

const (
	maxRequestBytes = 4 << 20
	// maxAccessBytes has room for a user in thousands of groups.
	maxAccessBytes = 256 << 10
	// maxOtherBytes is small because a watch keeps its request.
	maxOtherBytes = 16 << 10
	// trackedBytes is above the size up to which gRPC does not hand a buffer back.
	trackedBytes = 2 << 10
)

// call is a stream whose caller cannot keep its turn, or our memory, by stalling.
type call struct {
	grpc.ServerStream
	ctx         context.Context
	peer        *connlimit.Peer
	readTimeout time.Duration
	// stopping is nil unless a shutdown is to interrupt the wait for a request.
	stopping <-chan struct{}
	// requested ends a turn that was only for reading the request. It may be nil.
	requested func()
}

func (c *call) Context() context.Context { return c.ctx }

// RecvMsg abandons a read that only the end of the call can interrupt. So its error must end the call.
func (c *call) RecvMsg(message any) error {
	if c.requested != nil {
		defer c.requested()
	}
	var encoded []byte
	done := make(chan error, 1)
	go func() { done <- c.ServerStream.RecvMsg(&encoded) }()
	select {
	case err := <-done:
		if err != nil {
			return err
		}
		return decode(encoded, message)
	case <-time.After(c.readTimeout):
		return status.Errorf(codes.DeadlineExceeded, "the caller sent no whole request for %s", c.readTimeout)
	case <-c.stopping:
		return shuttingDown()
	}
}

func decode(encoded []byte, into any) error {
	message, err := as[proto.Message](into)
	if err != nil {
		return err
	}
	limit := maxOtherBytes
	switch message.(type) {
	case *policyv1.EvaluateRequest, *policyv1.EvaluateStreamRequest:
		limit = maxRequestBytes
	case *policyv1.AuthorizeRequest:
		limit = maxAccessBytes
	}
	if len(encoded) > limit {
		return status.Errorf(codes.ResourceExhausted, "the request is larger than the limit of %d KiB", limit>>10)
	}
	if err := proto.Unmarshal(encoded, message); err != nil {
		return invalid("the request is not a %s: %v", proto.MessageName(message).Name(), err)
	}
	return nil
}

// SendMsg returns once the answer has left. gRPC's own returns when it is queued, and keeps it, past the
// end of the call, for as long as the connection lasts.
func (c *call) SendMsg(answer any) error {
	message, err := as[proto.Message](answer)
	if err != nil {
		return err
	}
	encoded, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, 0, trackedBytes), message)
	if err != nil {
		return err
	}
	defer time.AfterFunc(maxStall, c.peer.Drop).Stop()
	sent := make(receipt)
	if err := c.ServerStream.SendMsg(mem.NewBuffer(&encoded, sent)); err != nil {
		return err
	}
	select {
	case <-sent:
		return nil
	case <-c.ServerStream.Context().Done():
		return c.ServerStream.Context().Err()
	}
}

// receipt is a mem.BufferPool for a single buffer. It is closed when gRPC hands the buffer back, which is after sending it.
type receipt chan struct{}

func (receipt) Get(length int) *[]byte { return new(make([]byte, length)) }
func (r receipt) Put(*[]byte)          { close(r) }

// rawCodec leaves encoding to call.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	buffer, err := as[mem.Buffer](message)
	return mem.BufferSlice{buffer}, err
}

func (rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	encoded, err := as[*[]byte](into)
	if err == nil {
		*encoded = data.Materialize()
	}
	return err
}

func as[T any](message any) (T, error) {
	typed, ok := message.(T)
	if !ok {
		return typed, fmt.Errorf("cannot transfer a %T", message)
	}
	return typed, nil
}
