package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// These are the calls that may be open at once. One rule gets half of them for one destination and namespace.
const (
	// Gets have their own limit, so that a Namespace is never queued behind lists.
	concurrentGets  = 64
	concurrentLists = 16
	concurrentCalls = 32
	concurrentHosts = 32
)

const apiServer = "the API server"

func newGate(calls int64, reads *readCounts) *waiting.Gate {
	return waiting.NewGate(waiting.GateConfig{Calls: calls, QueueTimeout: liveTimeout, Patience: liveTimeout / 2, Skipped: reads.skipped})
}

// gateOutbound puts a gate before services and DNS.
func gateOutbound(env *policy.Env, reads *readCounts) {
	gates := map[policy.Source]*waiting.Gate{policy.FromHTTP: newGate(concurrentCalls, reads), policy.FromDNS: newGate(concurrentHosts, reads)}
	gated := env.Intercept(func(ctx context.Context, lookup policy.Lookup, next policy.Next) (answer policy.Answer, err error) {
		ctx, cancel := context.WithTimeout(ctx, liveTimeout)
		defer cancel()
		err = gates[lookup.Source].Do(ctx, destinationOf(lookup), lookup.Target, func(ctx context.Context) error {
			answer, err = next(ctx, lookup)
			return err
		})
		return answer, err
	})
	env.HTTP, env.ResolveHost = gated.HTTP, gated.ResolveHost
}

// destinationOf leaves out the user and the query of a URL, which may be the policy's credentials.
func destinationOf(lookup policy.Lookup) string {
	switch lookup.Source {
	case policy.FromHTTP:
		if target, err := url.Parse(lookup.Target); err == nil {
			return fmt.Sprintf("the service %.300q", strings.ToLower(target.Host))
		}
		return "the service"
	default:
		return "DNS"
	}
}

// destinationOfGroup tells apart the groups that a webhook or another server may be behind.
func destinationOfGroup(group string) string {
	if !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, "metrics.k8s.io") {
		return apiServer
	}
	return fmt.Sprintf("the API group %.253q", group)
}

func destinationOfPath(uri string) string {
	path, _, _ := strings.Cut(uri, "?")
	if strings.Contains(path+"/", "/proxy/") {
		return "the API server's proxy"
	}
	if rest, inGroup := strings.CutPrefix(path, "/apis/"); inGroup {
		group, _, _ := strings.Cut(rest, "/")
		return destinationOfGroup(group)
	}
	return apiServer
}

// throughGate sends a request to the API server. The time limit includes the wait for a turn.
func throughGate(ctx context.Context, gate *waiting.Gate, destination, target string, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	err := gate.Do(ctx, destination, target, send)
	if destination == apiServer && errors.Is(err, waiting.ErrDown) {
		// Scans tell an outage of the API server from a policy's error by this.
		return fmt.Errorf("%w: %w", err, context.DeadlineExceeded)
	}
	return err
}
