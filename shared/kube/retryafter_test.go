package kube

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryAfterOutlastsTheCallThatGotIt(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"45": 45 * time.Second, "600": longestRetryAfter, "601": longestRetryAfter, "Sat, 01 Jan 2000 00:01:00 GMT": time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			var sent []time.Duration
			client, err := New(&rest.Config{Host: "api.test", Transport: roundTripFunc(func(*http.Request) (*http.Response, error) {
				sent = append(sent, time.Since(began))
				response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}
				if len(sent) == 1 {
					response.StatusCode, response.Header = http.StatusTooManyRequests, http.Header{"Retry-After": {header}}
				}
				return response, nil
			})})
			if err != nil {
				t.Fatal(err)
			}
			get := func(name string) error {
				ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
				defer cancel()
				return client.Get(ctx, Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "nodes"}, Name: name}, nil)
			}
			if get("held") == nil || get("other") != nil {
				t.Fatal("only the path that was refused should wait")
			}
			for get("held") != nil {
				time.Sleep(time.Second)
			}
			if len(sent) != 3 || sent[2] < want || sent[2] > want+time.Second {
				t.Errorf("after Retry-After: %s, requests were sent at %v", header, sent)
			}
		})
	}
}
