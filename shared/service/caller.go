package service

import (
	"context"
	"crypto/tls"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// Caller returns the name of the service that has made a gRPC call over mutual TLS.
func Caller(ctx context.Context) (string, error) {
	var state tls.ConnectionState
	if from, ok := peer.FromContext(ctx); ok {
		info, _ := from.AuthInfo.(credentials.TLSInfo)
		state = info.State
	}
	return pki.PeerService(state)
}
