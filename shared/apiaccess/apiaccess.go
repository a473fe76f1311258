// Package apiaccess is how the CLI reaches admission's gRPC API with nothing but a kubeconfig.
//
// The CLI reads Plimsoll's namespace from a ClusterRole, which only a cluster's administrators can write. Otherwise any
// tenant could pose as Plimsoll, and collect tokens. It then reads the CA from a ConfigMap in that namespace, and opens
// a WebSocket to the webhooks' port through the API server's proxy. TLS and gRPC run inside that, from end to end.
package apiaccess

import (
	"context"
	"net"

	"github.com/coder/websocket"
)

// The names that the chart, admission and the CLI agree on.
const (
	ClusterRole         = "plimsoll-connect"
	NamespaceAnnotation = "plimsoll.io/namespace"
	ConfigMap           = "plimsoll-api"
	CAKey               = "ca.crt"
	Service             = "plimsoll-admission"
	Port                = "webhook"
	TunnelPath          = "/v1/tunnel"
)

// Conn returns a WebSocket as a connection. It lasts until it is closed, whatever becomes of ctx.
func Conn(ctx context.Context, socket *websocket.Conn) net.Conn {
	return conn{websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), socket}
}

type conn struct {
	net.Conn
	socket *websocket.Conn
}

// Close does not wait for the other side, which may have stalled.
func (c conn) Close() error {
	err := c.socket.CloseNow()
	_ = c.Conn.Close() // It only stops its timers now.
	return err
}
