// Package replicas connects the replicas of admission, so that each can answer for the decisions of all.
//
// No review depends on it. It looks the replicas up for each question, and is silent while there is none.
package replicas

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
)

const (
	connectTimeout = 2 * time.Second
	// answerTimeout lets a frozen replica fail neither a call nor, with its four tries in a minute, the CLI.
	answerTimeout  = 12 * time.Second
	idleTimeout    = time.Minute
	maxAnswerBytes = 16 << 20
)

// Set is the replicas behind some names. It is safe for concurrent use, and a nil one has none.
type Set struct {
	names  []string
	config *tls.Config

	mu    sync.Mutex // guards conns
	conns map[string]*grpc.ClientConn
}

// NewSet takes names as host:port. Each address of a host is a replica.
func NewSet(names []string, config *tls.Config) (*Set, error) {
	for _, name := range names {
		if _, _, err := net.SplitHostPort(name); err != nil {
			return nil, err
		}
	}
	return &Set{names: names, config: config, conns: map[string]*grpc.ClientConn{}}, nil
}

// Method is one of ReplicaServiceClient's.
type Method[Question, Answer any] func(replicav1.ReplicaServiceClient, context.Context, Question, ...grpc.CallOption) (Answer, error)

// Ask puts a question to every replica at once. It counts those that do not answer, and returns the error of one that refuses.
func Ask[Question, Answer any](ctx context.Context, s *Set, method Method[Question, Answer], question Question) (answers []Answer, unreachable int, refusal error) {
	if s == nil {
		return nil, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conns, unreachable := s.connect(ctx)
	var (
		asking sync.WaitGroup
		mu     sync.Mutex // guards the results
	)
	for _, conn := range conns {
		asking.Go(func() {
			answer, err := method(replicav1.NewReplicaServiceClient(conn), ctx, question)
			mu.Lock()
			defer mu.Unlock()
			switch status.Code(err) {
			case codes.OK:
				answers = append(answers, answer)
			case codes.NotFound, codes.PermissionDenied, codes.InvalidArgument, codes.Internal:
				refusal = err
			default:
				unreachable++
			}
		})
	}
	asking.Wait()
	return answers, unreachable, refusal
}

// connect counts a name that cannot be resolved as one replica.
func (s *Set) connect(ctx context.Context) (conns []*grpc.ClientConn, unreachable int) {
	var addresses []string
	for _, name := range s.names {
		host, port, _ := net.SplitHostPort(name) // NewSet has checked it.
		found, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			unreachable++
		}
		for _, address := range found {
			addresses = append(addresses, net.JoinHostPort(address, port))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, conn := range s.conns {
		// A lookup also fails when its caller gives up, and others may be using the connection.
		if unreachable == 0 && !slices.Contains(addresses, address) {
			_ = conn.Close() // Its replica has gone.
			delete(s.conns, address)
		}
	}
	for _, address := range addresses {
		if s.conns[address] != nil {
			continue
		}
		if conn, err := s.dial(address); err == nil {
			s.conns[address] = conn
		} else {
			unreachable++
		}
	}
	return slices.Collect(maps.Values(s.conns)), unreachable
}

func (s *Set) dial(address string) (*grpc.ClientConn, error) {
	retries := backoff.DefaultConfig
	retries.BaseDelay, retries.MaxDelay = connectTimeout/8, connectTimeout/2
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(s.config)), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: connectTimeout}), grpc.WithIdleTimeout(idleTimeout),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))
}

// Close ends the connections.
func (s *Set) Close() (err error) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}
