package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/rest"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

const maxAnswerBytes = 64 << 20

// retries is a gRPC service config that tries again on a replica that is busy or restarting.
const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 4, "initialBackoff": "0.2s", "maxBackoff": "2s",
	"backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]}}]}`

// Client calls one server.
type Client struct {
	API       policyv1.PolicyServiceClient
	Decisions policyv1.DecisionServiceClient

	conn    *grpc.ClientConn
	server  string
	timeout time.Duration
	// authorization returns the header, or nothing.
	authorization func(context.Context) (string, error)
}

func newClient(server string, timeout time.Duration) *Client {
	return &Client{server: server, timeout: timeout, authorization: func(context.Context) (string, error) { return "", nil }}
}

func (c *Client) dial(target string, config *tls.Config, options ...grpc.DialOption) (err error) {
	c.conn, err = grpc.NewClient(target, append(options, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithUnaryInterceptor(c.intercept),
		grpc.WithDisableServiceConfig(), grpc.WithDefaultServiceConfig(retries), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))...)
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	c.API, c.Decisions = policyv1.NewPolicyServiceClient(c.conn), policyv1.NewDecisionServiceClient(c.conn)
	return nil
}

// present has the client present what client-go would present to the API server, so that exec plugins work.
func (c *Client) present(cluster *rest.Config, config *tls.Config) error {
	if cluster.Impersonate.UserName != "" {
		return errors.New("the kubeconfig's user impersonates another, which Plimsoll's API does not support")
	}
	forCluster, tlsErr := rest.TLSConfigFor(cluster)
	wrapped, wrappedErr := rest.HTTPWrappersForConfig(cluster, echo{})
	if err := cmp.Or(tlsErr, wrappedErr); err != nil {
		return fmt.Errorf("the kubeconfig's credentials: %w", err)
	}
	if forCluster != nil {
		config.GetClientCertificate = forCluster.GetClientCertificate
	}
	c.authorization = func(ctx context.Context) (string, error) {
		response, err := wrapped.RoundTrip((&http.Request{Header: http.Header{}}).WithContext(ctx))
		if err != nil {
			return "", fmt.Errorf("the kubeconfig's credentials: %w", err)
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

// IsRefusal reports whether an error is a missing right or a bad request, and no trouble with the server.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[refusedError](err)
	return refused
}

func (c *Client) authorize(ctx context.Context) (context.Context, error) {
	header, err := c.authorization(ctx)
	if header != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", header)
	}
	return ctx, err
}

// intercept adds the credentials and the timeout to every unary call.
func (c *Client) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, err := c.authorize(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.reword(invoke(ctx, method, request, reply, conn, options...))
}

// reword puts a call's error in words for the user.
func (c *Client) reword(err error) error {
	switch failure := status.Convert(err); {
	case failure.Code() == codes.OK:
		return nil
	case slices.Contains([]codes.Code{codes.InvalidArgument, codes.PermissionDenied, codes.NotFound, codes.FailedPrecondition}, failure.Code()):
		return refusedError(failure.Message())
	// gRPC passes on only the text of a failed handshake, so there is no typed error to match.
	case strings.Contains(failure.Message(), "x509: certificate signed by unknown authority") && failure.Code() == codes.Unavailable:
		return fmt.Errorf("%s has a certificate from an unknown CA; name that with --ca-file", c.server)
	default:
		return fmt.Errorf("%s: %s (%s)", c.server, failure.Message(), failure.Code())
	}
}
