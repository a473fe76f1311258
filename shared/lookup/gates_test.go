package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// silentSources never answer for a target that has "hung" in it.
type silentSources struct{ open atomic.Int64 }

func (s *silentSources) ask(ctx context.Context, target string) error {
	if strings.Contains(target, "hung") {
		s.open.Add(1)
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *silentSources) Send(ctx context.Context, call policy.HTTPCall) (policy.HTTPAnswer, error) {
	return policy.HTTPAnswer{}, s.ask(ctx, call.URL)
}

func (s *silentSources) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{}, s.ask(ctx, query.Reference)
}

func (*silentSources) Recent(policy.ImageQuery) (policy.ImageAnswer, bool) {
	return policy.ImageAnswer{}, false
}

func (*silentSources) Check() error { return nil }

func (s *silentSources) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return nil, s.ask(ctx, host)
}

func TestEverySourceLeavesAShareAndFailsFast(t *testing.T) {
	read := func(name string) func(context.Context, policy.Env, string) error {
		return func(ctx context.Context, env policy.Env, host string) error {
			_, err := env.Objects.Read(ctx, policy.Query{Resource: schema.GroupVersionResource{Group: host, Version: "v1", Resource: "things"}, Name: name})
			return err
		}
	}
	for name, test := range map[string]struct {
		calls int64
		ask   func(ctx context.Context, env policy.Env, host string) error
	}{
		"gets":  {concurrentGets, read("a")},
		"lists": {concurrentLists, read("")},
		"API calls": {concurrentLists, func(ctx context.Context, env policy.Env, host string) error {
			_, err := env.API.Call(ctx, http.MethodGet, "/apis/"+host+"/v1", nil)
			return err
		}},
		"services": {concurrentCalls, func(ctx context.Context, env policy.Env, host string) error {
			_, err := env.HTTP.Send(ctx, policy.HTTPCall{URL: "https://user:private@" + host})
			return err
		}},
		"images": {concurrentImages, func(ctx context.Context, env policy.Env, host string) error {
			_, err := env.Images.Inspect(ctx, policy.ImageQuery{Reference: host + "/app"})
			return err
		}},
		"hosts": {concurrentHosts, func(ctx context.Context, env policy.Env, host string) error {
			_, err := env.ResolveHost(ctx, host)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, silent := newRig(t, withCluster), &silentSources{}
				r.api.handle = func(w http.ResponseWriter, request *http.Request) {
					_ = silent.ask(request.Context(), request.URL.Path)
					fmt.Fprint(w, `{"items":[]}`)
				}
				env := r.Env()
				env.HTTP, env.Images, env.ResolveHost = silent, gateImages(silent, r.reads), silent.resolve
				gateOutbound(&env, r.reads)
				ask := func(host string) error {
					ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
					defer cancel()
					return test.ask(&waiting.Asker{Context: ctx, Namespace: host}, env, host)
				}
				var hung sync.WaitGroup
				for range 2 * test.calls {
					hung.Go(func() { _ = ask("hung.example") })
				}
				time.Sleep(time.Second)
				expect(t, "the open calls", silent.open.Load(), test.calls/2)
				began := time.Now()
				expect(t, "another destination's error", ask("well.example"), nil)
				expect(t, "its wait", time.Since(began), 0)
				hung.Wait()

				began = time.Now()
				allowed := map[string]time.Duration{"images": imageGlance}[name]
				if err := ask("hung.example"); !errors.Is(err, waiting.ErrDown) || time.Since(began) > allowed || strings.Contains(err.Error(), "private") {
					t.Errorf("got %v after %s", err, time.Since(began))
				}
				if r.metric("plimsoll_lookup_skipped_total", "down") == 0 {
					t.Error("nothing was counted")
				}
			})
		})
	}
}
