package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/shared/apiaccess"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// ErrNotInstalled means that a cluster does not tell this user where its Plimsoll is.
var ErrNotInstalled = errors.New("cannot find Plimsoll in the cluster")

// Through reaches the admission that the chart has installed in a cluster, by way of its API server.
func Through(ctx context.Context, cluster *rest.Config, timeout time.Duration) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	namespace, roots, err := find(ctx, cluster)
	if err != nil {
		return nil, err
	}
	c := newClient("Plimsoll in "+cluster.Host, timeout)
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, ServerName: apiaccess.Service + "." + namespace + ".svc"}
	if err := c.present(cluster, config); err != nil {
		return nil, err
	}
	dial, err := tunnelTo(cluster, namespace)
	if err != nil {
		return nil, err
	}
	return c, c.dial("passthrough:///"+config.ServerName, config, grpc.WithContextDialer(dial))
}

func find(ctx context.Context, cluster *rest.Config) (namespace string, roots *x509.CertPool, err error) {
	client, err := kube.New(cluster)
	if err != nil {
		return "", nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	var role rbacv1.ClusterRole
	err = client.Get(ctx, kube.Ref{Resource: rbacv1.SchemeGroupVersion.WithResource("clusterroles"), Name: apiaccess.ClusterRole}, &role)
	switch namespace = role.Annotations[apiaccess.NamespaceAnnotation]; {
	case apierrors.IsForbidden(err):
		return "", nil, fmt.Errorf("%w: either its chart is not installed, or you are in none of its admission.connectGroups; for plimsoll up, give --state-dir", ErrNotInstalled)
	case apierrors.IsNotFound(err) || err == nil && namespace == "":
		return "", nil, fmt.Errorf("%w: this version's chart is not installed; for plimsoll up, give --state-dir", ErrNotInstalled)
	case err != nil:
		return "", nil, fmt.Errorf("asking %s where Plimsoll is: %w", cluster.Host, err)
	}
	var published corev1.ConfigMap
	if err := client.Get(ctx, kube.Ref{Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Namespace: namespace, Name: apiaccess.ConfigMap}, &published); err != nil {
		return "", nil, fmt.Errorf("reading Plimsoll's CA: %w", err)
	}
	roots = x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(published.Data[apiaccess.CAKey])) {
		return "", nil, fmt.Errorf("admission has not put its CA in the ConfigMap %s/%s yet; it does so once it is running", namespace, apiaccess.ConfigMap)
	}
	return namespace, roots, nil
}

func tunnelTo(cluster *rest.Config, namespace string) (func(context.Context, string) (net.Conn, error), error) {
	cluster = rest.CopyConfig(cluster)
	// A WebSocket needs HTTP/1.1.
	cluster.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	proxy := server.JoinPath("api/v1/namespaces", namespace, "services", "https:"+apiaccess.Service+":"+apiaccess.Port, "proxy", apiaccess.TunnelPath)
	return func(ctx context.Context, _ string) (net.Conn, error) {
		socket, response, err := websocket.Dial(ctx, proxy.String(), &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
		if err == nil {
			return apiaccess.Conn(ctx, socket), nil
		}
		if response == nil {
			return nil, err
		}
		defer response.Body.Close()
		// The body says what the API server or admission objects to.
		var refusal struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&refusal)
		return nil, fmt.Errorf("the API server's proxy answered %s", strings.TrimSpace(response.Status+" "+refusal.Message))
	}, nil
}
