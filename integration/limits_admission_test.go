package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
)

// Specs to fill. Variables are as dense as real objects get, and the tiny maps as dense as JSON gets.
const (
	limitList     = `{"env":[…{"name":"last"}]}`
	limitVariable = `{"name":"VARIABLE","value":"some-value"},`
	limitTinyMap  = `{"":0},`
)

// startReadingRig has a policy that needs the whole of a Pod's list.
func startReadingRig(t *testing.T, args ...string) limitRig {
	t.Helper()
	return startLimitRig(t, nil, map[string]string{"policy.yaml": limitPolicy(limitMatch, limitDenyIf("request.object.spec.env[-1].name == 'last'"))}, args...)
}

func limitsOfAdmission() []limit {
	return []limit{
		{
			name: "body", value: 40 << 20, refusal: "larger than the limit of 40 MiB",
			try: func(t *testing.T, n int) error {
				// The API server sends so much only if it has escaped most of an object's text.
				escaped := `{"name":"` + strings.Repeat(`\u003c`, 1000) + `"},`
				return startReadingRig(t).judge(t, filled(n, limitReview("Pod", limitList), escaped))
			},
		},
		{
			name: "values of a body", value: 96 << 20, slack: 3, refusal: "more than the limit of 96 MiB",
			try: func(t *testing.T, n int) error {
				const decodedTinyMap = 384
				return startReadingRig(t).judge(t, filled(n/decodedTinyMap*len(limitTinyMap), limitReview("Pod", limitList), limitTinyMap))
			},
		},
		{
			name: "nesting of a body", value: 10_000, refusal: "limit of 10000 deep",
			try: func(t *testing.T, n int) error {
				// The review, its request, the object and its spec are four.
				return startReadingRig(t).judge(t, limitReview("Pod", `{"env":[{"name":"last"}],"deep":`+nested(n-4, "[", "", "]")+"}"))
			},
		},
		{
			name: "headers", value: 20 << 10, slack: 2, refusal: "Header Fields Too Large",
			try: func(t *testing.T, n int) error {
				r := startReadingRig(t)
				request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL()+"/validate", strings.NewReader(limitReview("Service", "{}")))
				harness.Check(t, err)
				request.Header = http.Header{"Content-Type": {"application/json"}, "Filler": {strings.Repeat("x", n)}}
				response, err := r.client.Do(request)
				harness.Check(t, err)
				defer response.Body.Close()
				if reply, _ := io.ReadAll(response.Body); !strings.Contains(string(reply), `"allowed":true`) {
					return errors.New(string(reply))
				}
				return nil
			},
		},
		{
			name: "access review", value: 1 << 20, refusal: "larger than the limit of 1 MiB",
			try: func(t *testing.T, n int) error {
				status, reply, err := startReadingRig(t).post(t, "/v1/authorize", filled(n, `{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview",
					"spec":{"user":"ann","groups":[…"last"],"resourceAttributes":{"verb":"get","resource":"pods"}}}`, `"g",`))
				if err == nil && (status != http.StatusOK || strings.Contains(reply, `"denied":true`)) {
					return errors.New(reply)
				}
				return err
			},
		},
	}
}

// TestE2ELimitsUnderACrowd passes the limits that make callers wait, and so have no sharp edge.
func TestE2ELimitsUnderACrowd(t *testing.T) {
	for name, crowd := range map[string]struct {
		clients, bytes int
		unit           string
	}{
		"more than the connections": {400, 32 << 10, limitTinyMap},
		"dense bodies":              {64, 1 << 20, limitTinyMap},
		"the largest bodies":        {8, 8 << 20, limitVariable},
	} {
		t.Run(name, func(t *testing.T) {
			r, review := startReadingRig(t), filled(crowd.bytes, limitReview("Pod", limitList), crowd.unit)
			// A client that shakes hundreds of hands at once can stall for long enough to lose its place.
			var lost atomic.Int64
			together(t, crowd.clients, "admission is overloaded", func() error {
				for {
					err := r.judge(t, review)
					if _, cut := errors.AsType[*url.Error](err); !cut || lost.Add(1) > int64(crowd.clients) {
						return err
					}
				}
			})
			if displaced := r.Metric(t, "plimsoll_admission_displaced_connections_total"); float64(lost.Load()) > displaced {
				t.Errorf("%d connections were lost, but only %v had stalled", lost.Load(), displaced)
			}
		})
	}
	t.Run("the largest calls", func(t *testing.T) {
		client, request := startAPI(t), apiCreate("shop", filled(4<<20-100, limitObject("Pod", limitList), limitVariable))
		together(t, 12, "too many calls", func() error { return evaluate(t, client, request) })
	})
	t.Run("the largest answers to calls", func(t *testing.T) {
		r, server := startCallingRig(t)
		together(t, 16, "leaves no room", func() error {
			return r.judge(t, limitReview("Pod", fmt.Sprintf(`{"url":"%s/size/%d"}`, server, 2<<20)))
		})
	})
}

// together requires that some calls succeed, and that the rest are shed with the given cause or for being costly.
func together(t *testing.T, calls int, shed string, call func() error) {
	t.Helper()
	var crowd errgroup.Group
	served := make(chan struct{}, calls)
	for range calls {
		crowd.Go(func() error {
			err := call()
			if err == nil {
				served <- struct{}{}
			} else if strings.Contains(err.Error(), shed) || strings.Contains(err.Error(), "too many requests are waiting") {
				return nil
			}
			return err
		})
	}
	if err := crowd.Wait(); err != nil || len(served) == 0 {
		t.Errorf("%d of %d were served: %.2000v", len(served), calls, err)
	}
}

func startAPI(t *testing.T) policyv1.PolicyServiceClient {
	t.Helper()
	c := capped(t)
	addr := c.Addr(t)
	r := startReadingRig(t, "--api-addr="+addr, "--api-client-ca-file="+harness.WriteFile(t, "ca.crt", string(c.CA(t).PEM())))
	cert, key, err := c.CA(t).IssueUser("root", "system:masters")
	harness.Check(t, err)
	pair, err := tls.X509KeyPair(cert, key)
	harness.Check(t, err)
	config := r.client.Transport.(*http.Transport).TLSClientConfig.Clone()
	config.Certificates = []tls.Certificate{pair}
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, conn.Close()) })
	return policyv1.NewPolicyServiceClient(conn)
}

func evaluate(t *testing.T, client policyv1.PolicyServiceClient, request *policyv1.EvaluateRequest) error {
	response, err := client.Evaluate(t.Context(), request)
	if err == nil && !strings.Contains(response.GetMessage(), judged) {
		return fmt.Errorf("the answer is %v", response)
	}
	return err
}

// sized returns the message that takes n bytes on the wire.
func sized[M proto.Message](n int, build func(filler int) M) M {
	return build(2*n - proto.Size(build(n)))
}

func limitsOfTheAPI() []limit {
	return []limit{
		{
			name: "gRPC evaluation", value: 4 << 20, slack: 1, refusal: "4194304",
			try: func(t *testing.T, n int) error {
				return evaluate(t, startAPI(t), apiCreate("shop", filled(n, limitObject("Pod", limitList), limitVariable)))
			},
		},
		{
			name: "gRPC Authorize", value: 256 << 10, refusal: "limit of 256 KiB",
			try: func(t *testing.T, n int) error {
				_, err := startAPI(t).Authorize(t.Context(), sized(n, func(filler int) *policyv1.AuthorizeRequest {
					return &policyv1.AuthorizeRequest{
						User:   &policyv1.User{Username: "ann", Groups: []string{strings.Repeat("g", filler)}},
						Access: &policyv1.AuthorizeRequest_Resource{Resource: &policyv1.ResourceAccess{Verb: "get", Resource: "pods"}},
					}
				}))
				return err
			},
		},
		{
			name: "gRPC other requests", value: 16 << 10, slack: 1, refusal: "limit of 16 KiB",
			try: func(t *testing.T, n int) error {
				const kind = "ClusterPolicy"
				filter := &policyv1.PolicyFilter{Kinds: strings.Fields(strings.Repeat(kind+" ", n/(len(kind)+2)))}
				page, err := startAPI(t).ListPolicies(t.Context(), &policyv1.ListPoliciesRequest{Filter: filter})
				if err == nil && len(page.GetPolicies()) != 2 {
					return fmt.Errorf("the answer is %v", page)
				}
				return err
			},
		},
	}
}

// startCallingRig has a policy that calls the URL in a Pod's spec, and a server for it to call.
func startCallingRig(t *testing.T) (limitRig, string) {
	t.Helper()
	routes := http.NewServeMux()
	route := func(pattern string, serve func(http.ResponseWriter, *http.Request, int)) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			n, _ := strconv.Atoi(r.PathValue("n"))
			serve(w, r, n)
		})
	}
	route("/size/{n}", func(w http.ResponseWriter, _ *http.Request, n int) {
		fmt.Fprint(w, filled(n, limitList, limitVariable))
	})
	route("/dense/{n}", func(w http.ResponseWriter, _ *http.Request, n int) { fmt.Fprint(w, filled(n, limitList, limitTinyMap)) })
	route("/redirects/{n}", func(w http.ResponseWriter, r *http.Request, n int) {
		next := "/size/100"
		if n > 1 {
			next = fmt.Sprint("/redirects/", n-1)
		}
		http.Redirect(w, r, next, http.StatusFound)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	policy := limitCEL("http.Get(object.spec.url).env.exists(v, v.?name.orValue('') == 'last')")
	return startLimitRig(t, nil, map[string]string{"policy.yaml": policy}, "--lookup-allow-http="+server.Listener.Addr().String()), server.URL
}

func limitsOfCalls() []limit {
	calling := func(route string) func(*testing.T, int) error {
		return func(t *testing.T, n int) error {
			r, server := startCallingRig(t)
			return r.judge(t, limitReview("Pod", fmt.Sprintf(`{"url":"%s/%s/%d"}`, server, route, n)))
		}
	}
	return []limit{
		{name: "answer to a call", value: 2 << 20, refusal: "over the limit of 2097152 bytes", try: calling("dense")},
		{name: "redirects of a call", value: 5, refusal: "more than 5 redirects", try: calling("redirects")},
	}
}
