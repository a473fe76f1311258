package app

import (
	"maps"
	"net/http"
	"slices"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// upstreamWindowBytes is how far the API server may run ahead on one list. Go's default is 4 MiB.
const upstreamWindowBytes = 512 << 10

// narrowWindow reaches the transport that client-go built, which has no option for this.
func narrowWindow(outer http.RoundTripper) http.RoundTripper {
	for inner := outer; ; {
		switch t := inner.(type) {
		case *http.Transport:
			t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: upstreamWindowBytes}
			return outer
		case utilnet.RoundTripperWrapper:
			inner = t.WrappedRoundTripper()
		default:
			return outer
		}
	}
}

// headerSharer lets a request use the header of the one before it, if they are equal. An open watch keeps its request,
// and client-go gives each a copy of the token, which is a kilobyte or more.
type headerSharer struct {
	next http.RoundTripper
	last atomic.Pointer[http.Header]
}

func (s *headerSharer) RoundTrip(request *http.Request) (*http.Response, error) {
	shared := *request
	if last := s.last.Load(); last != nil && maps.EqualFunc(*last, request.Header, slices.Equal) {
		shared.Header = *last
	} else {
		s.last.Store(new(request.Header))
	}
	return s.next.RoundTrip(&shared)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (s *headerSharer) WrappedRoundTripper() http.RoundTripper { return s.next }
