package inbox

import (
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/services/background/internal/pending"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
)

func TestOnlyAdmissionReportsResults(t *testing.T) {
	identity, leading := identities(t), func() bool { return true }
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	in, config := newInbox(&forwardedtest.Cluster{}, leading), identity("background").ServerConfig()
	in.config.Reports = pending.New(pending.Config{Leading: leading, Metrics: prometheus.NewRegistry()})
	go func() { _ = in.Serve(t.Context(), listener, config) }()
	for service, want := range map[string]codes.Code{"admission": codes.OK, "cleanup": codes.PermissionDenied} {
		conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(identity(service).ClientConfig("background"))))
		check(t, err)
		if _, err := backgroundv1.NewReportServiceClient(conn).Report(t.Context(), &backgroundv1.ReportRequest{}); status.Code(err) != want {
			t.Errorf("%s got %v, want %s", service, err, want)
		}
		check(t, conn.Close())
	}
}
