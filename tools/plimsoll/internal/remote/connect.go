// Package remote is the CLI's side of plimsoll.policy.v1.
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/rest"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/up"
)

const maxAnswerBytes = 64 << 20

// retries is a gRPC service config that tries again on a replica that is busy or restarting.
const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 4, "initialBackoff": "0.2s", "maxBackoff": "2s",
	"backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]}}]}`

// Flags say where admission is and who calls it.
type Flags struct {
	server, stateDir                         string
	caFile, serverName                       string
	tokenFile, certFile, keyFile, kubeconfig string
	timeout                                  time.Duration
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "server", "", "`host:port` of admission's API")
	flags.StringVar(&f.stateDir, "state-dir", "", "take the server and credentials from this `folder` of a running plimsoll up")
	flags.StringVar(&f.caFile, "ca-file", "", "`file` with the CA of the server's certificate; by default the system's")
	flags.StringVar(&f.serverName, "tls-server-name", "", "`name` to expect in that certificate, as after a port-forward")
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` with a Kubernetes token to present")
	flags.StringVar(&f.certFile, "cert-file", "", "`file` with a client certificate to present")
	flags.StringVar(&f.keyFile, "key-file", "", "`file` with its key")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "present the credentials of this `file`'s current context")
	flags.DurationVar(&f.timeout, "timeout", time.Minute, "how long each call may take")
}

// Given reports whether a server is named.
func (f *Flags) Given() bool { return f.server != "" || f.stateDir != "" }

// Client calls one server.
type Client struct {
	API     policyv1.PolicyServiceClient
	conn    *grpc.ClientConn
	server  string
	timeout time.Duration
	// authorization returns the header, or nothing.
	authorization func(context.Context) (string, error)
}

// Connect reads the credentials, and does not wait for the server.
func (f Flags) Connect() (*Client, error) {
	if err := f.complete(); err != nil {
		return nil, err
	}
	c := &Client{server: f.server, timeout: f.timeout, authorization: func(context.Context) (string, error) { return "", nil }}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.serverName}
	if f.caFile != "" {
		roots, err := pki.LoadBundle(f.caFile, slog.Default())
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		config.RootCAs = roots.Pool()
	}
	err := f.identify(c, config)
	if err != nil {
		return nil, err
	}
	c.conn, err = grpc.NewClient("dns:///"+f.server, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithUnaryInterceptor(c.intercept),
		grpc.WithDisableServiceConfig(), grpc.WithDefaultServiceConfig(retries), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	c.API = policyv1.NewPolicyServiceClient(c.conn)
	return c, nil
}

// complete checks the flags, and fills in from --state-dir what they leave out.
func (f *Flags) complete() error {
	ways := 0
	for _, given := range []string{f.tokenFile, f.certFile, f.kubeconfig} {
		if given != "" {
			ways++
		}
	}
	switch {
	case !f.Given():
		return errors.New("name admission's API with --server, or a running plimsoll up with --state-dir")
	case f.server != "" && f.stateDir != "":
		return errors.New("give --server or --state-dir, not both")
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("--cert-file and --key-file go together")
	case ways > 1 || ways == 0 && f.stateDir == "":
		return errors.New("say who you are with one of --token-file, --cert-file and --kubeconfig")
	case f.timeout <= 0:
		return errors.New("--timeout must be positive")
	}
	if f.stateDir != "" {
		api, err := up.ReadAPI(f.stateDir)
		if err != nil {
			return fmt.Errorf("--state-dir: %w", err)
		}
		f.server, f.caFile = api.Addr, cmp.Or(f.caFile, api.CAFile)
		if ways == 0 {
			f.certFile, f.keyFile = api.CertFile, api.KeyFile
		}
	}
	f.server = strings.TrimSuffix(strings.TrimPrefix(f.server, "https://"), "/")
	if _, port, err := net.SplitHostPort(f.server); err != nil || port == "" || strings.Contains(f.server, "/") {
		return fmt.Errorf("--server: %q is not of the form host:port", f.server)
	}
	return nil
}

func (f *Flags) identify(c *Client, config *tls.Config) error {
	switch {
	case f.tokenFile != "":
		token, err := readToken(f.tokenFile)
		if err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		c.authorization = func(context.Context) (string, error) { return "Bearer " + token, nil }
	case f.certFile != "":
		pair, err := pki.LoadKeyPair(f.certFile, f.keyFile, slog.Default())
		if err != nil {
			return fmt.Errorf("--cert-file and --key-file: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.GetCertificate(nil) }
	default:
		return useKubeconfig(f.kubeconfig, c, config)
	}
	return nil
}

func readToken(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(textfile.Decode(content)))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s should hold one token and nothing else", file)
	}
	return token, nil
}

// useKubeconfig presents what client-go would present to the API server, so that exec plugins work.
func useKubeconfig(kubeconfig string, c *Client, config *tls.Config) error {
	cluster, err := kube.Config(kubeconfig, "cli")
	if err != nil {
		return err
	}
	if cluster.Impersonate.UserName != "" {
		return errors.New("--kubeconfig: its user impersonates another, which the API does not support")
	}
	forCluster, tlsErr := rest.TLSConfigFor(cluster)
	wrapped, wrappedErr := rest.HTTPWrappersForConfig(cluster, echo{})
	if err := cmp.Or(tlsErr, wrappedErr); err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	if forCluster != nil {
		config.GetClientCertificate = forCluster.GetClientCertificate
	}
	c.authorization = func(ctx context.Context) (string, error) {
		response, err := wrapped.RoundTrip((&http.Request{Header: http.Header{}}).WithContext(ctx))
		if err != nil {
			return "", fmt.Errorf("--kubeconfig: %w", err)
		}
		defer response.Body.Close()
		return response.Header.Get("Authorization"), nil
	}
	return nil
}

// echo answers a request with its own headers, and sends nothing.
type echo struct{}

func (echo) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: request.Header, Body: http.NoBody}, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// refusedError is the server's objection to one request, after which others may still succeed.
type refusedError string

func (e refusedError) Error() string { return string(e) }

// intercept adds the credentials and the timeout to every call, and words its error for the user.
func (c *Client) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	header, err := c.authorization(ctx)
	if err != nil {
		return err
	}
	if header != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", header)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	failure := status.Convert(invoke(ctx, method, request, reply, conn, options...))
	switch {
	case failure.Code() == codes.OK:
		return nil
	case failure.Code() == codes.InvalidArgument || failure.Code() == codes.PermissionDenied:
		return refusedError(failure.Message())
	// gRPC passes on only the text of a failed handshake, so there is no typed error to match.
	case strings.Contains(failure.Message(), "x509: certificate signed by unknown authority") && failure.Code() == codes.Unavailable:
		return fmt.Errorf("%s has a certificate from an unknown CA; name that with --ca-file", c.server)
	default:
		return fmt.Errorf("%s: %s (%s)", c.server, failure.Message(), failure.Code())
	}
}
