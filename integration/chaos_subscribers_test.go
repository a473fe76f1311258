package integration

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	herdSize        = 50
	deafWindowBytes = 64 << 10
)

// startSubscribers adds the herd, and for each store a subscriber that does not read.
func (r *suiteRig) startSubscribers(t *testing.T) {
	t.Helper()
	identity, err := pki.LoadIdentity(pkiRig{r.Cluster, harness.Namespace}.mount(t, pkiAdmission, time.Second), slog.New(slog.DiscardHandler))
	harness.Check(t, err)
	version := func(object storeclient.Object) string {
		var stored storedObject
		_ = json.Unmarshal(object.JSON, &stored) // The version is then wrong.
		return stored.Metadata.ResourceVersion
	}
	for range herdSize {
		client, err := storeclient.New(storeclient.Config{Addresses: []string{r.stores.Addr}, TLS: identity.ClientConfig("store")})
		harness.Check(t, err)
		t.Cleanup(func() { harness.Check(t, client.Close()) })
		r.herd = append(r.herd, storeclient.Subscribe(t.Context(), client,
			storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: chaosNamespace}, storeclient.Handler[string]{Decode: version}))
	}

	// These fill the window and the store's buffer, so that its stream blocks in the middle of a snapshot.
	for i := range 5 {
		ballast := fmt.Appendf(nil, `{"metadata": {"name": "ballast-%d"}, "data": {"padding": "%s"}}`, i, strings.Repeat(".", deafWindowBytes))
		harness.Check(t, r.Client.Create(t.Context(), at("ConfigMap lasting/"), ballast, nil))
	}
	for _, replica := range r.replicas {
		if strings.HasPrefix(replica.name, "store") {
			r.startDeafSubscriber(t, replica.Addr, identity.ClientConfig("store"))
		}
	}
}

// startDeafSubscriber bypasses the proxy, so that it outlasts a cut. It comes back when its store does.
func (r *suiteRig) startDeafSubscriber(t *testing.T, addr string, config *tls.Config) {
	t.Helper()
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy(), grpc.WithStaticStreamWindowSize(deafWindowBytes),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second}))
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, conn.Close()) })
	t.Cleanup(pkiRepeat(250*time.Millisecond, func() {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := storev1.NewStoreServiceClient(conn).Subscribe(ctx, &storev1.SubscribeRequest{Version: "v1", Resource: "configmaps", Namespace: "lasting"})
		for message := new(storev1.SubscribeResponse); err == nil && !message.GetSnapshot(); {
			message, err = stream.Recv()
		}
		if err == nil {
			r.deafStores.Add(1)
			conn.WaitForStateChange(ctx, connectivity.Ready)
			r.deafStores.Add(-1)
		}
	}))
}
