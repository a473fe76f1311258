package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// Headless stands in for a headless Kubernetes Service: a name server that answers with the replicas that are ready.
type Headless struct {
	// Target names the Service, and the name server, to a gRPC client.
	Target string

	port     uint16
	mu       sync.Mutex // guards replicas
	replicas []*Service
}

// StartHeadless serves until the test ends.
func (e *Env) StartHeadless(t T) *Headless {
	t.Helper()
	addr := e.Addr(t)
	conn, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", addr)
	Check(t, err)
	t.Cleanup(func() { Check(t, conn.Close()) })
	h := &Headless{port: netip.MustParseAddrPort(addr).Port()}
	h.Target = fmt.Sprintf("dns://%s/replicas.test.:%d", addr, h.port)
	go func() {
		query := make([]byte, 1500)
		for n, from, err := conn.ReadFrom(query); err == nil; n, from, err = conn.ReadFrom(query) {
			if answer, err := h.answer(query[:n]); err == nil {
				_, _ = conn.WriteTo(answer, from) // The client asks again.
			}
		}
	}()
	return h
}

// Add starts a replica on the Service's port, at a loopback address of its own.
func (h *Headless) Add(start func(addr string) *Service) *Service {
	h.mu.Lock()
	addr := fmt.Sprintf("127.0.0.%d:%d", len(h.replicas)+1, h.port)
	h.mu.Unlock()
	replica := start(addr)
	replica.Addr = addr
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replicas = append(h.replicas, replica)
	return replica
}

func (h *Headless) answer(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	message.Response, message.Authoritative = true, true
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, question := range message.Questions {
		for _, replica := range h.replicas {
			if question.Type == dnsmessage.TypeA && replica.passesProbe() {
				message.Answers = append(message.Answers, dnsmessage.Resource{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
					Body:   &dnsmessage.AResource{A: netip.MustParseAddrPort(replica.Addr).Addr().As4()},
				})
			}
		}
	}
	return message.Pack()
}

// passesProbe checks readiness with a kubelet's timeout of one second, so that a frozen replica fails.
func (s *Service) passesProbe() bool {
	_, err := Get(&http.Client{Timeout: time.Second}, "http://"+s.OpsAddr+"/readyz")
	return err == nil
}
