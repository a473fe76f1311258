package replicas

import (
	"context"
	"crypto/tls"
	"testing"

	"google.golang.org/grpc/connectivity"
)

func TestAFailedLookupEndsNoOtherCallersQuestion(t *testing.T) {
	s, err := NewSet([]string{"127.0.0.1:1"}, &tls.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	known, _ := s.connect(t.Context())

	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	s.names = []string{"replicas.invalid:1"}
	if conns, unreachable := s.connect(gaveUp); len(conns) != 1 || unreachable != 1 || known[0].GetState() == connectivity.Shutdown {
		t.Errorf("got %d connections and %d unreachable, and the known one is %s", len(conns), unreachable, known[0].GetState())
	}

	s.names = []string{"127.0.0.1:2"}
	if conns, _ := s.connect(t.Context()); len(conns) != 1 || known[0].GetState() != connectivity.Shutdown {
		t.Errorf("got %d connections, and that of the replica which has gone is %s", len(conns), known[0].GetState())
	}
}
