package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

func serve(t *testing.T, handler http.HandlerFunc) *Source {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	location, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{Client: server.Client(), Server: location, Log: slog.New(slog.DiscardHandler), Timing: DefaultTiming()})
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestListThatIgnoresLimitIsNeverHeld(t *testing.T) {
	const items = 2000 // 40 MB
	item := []byte(`{"metadata":{"name":"n"},"data":"` + strings.Repeat("x", 20_000) + `"},`)
	source := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items":[`)
		for range items - 1 {
			_, _ = w.Write(item)
		}
		fmt.Fprintf(w, `%s]}`, item[:len(item)-1])
	})
	c := collection{api: source.api, target: feed.Target{Version: "v1", Resource: "secrets"}}
	before, seen, grown := liveHeap(), 0, int64(0)
	_, err := c.page(t.Context(), url.Values{}, func(*feed.Object) error {
		seen++
		if seen%500 == 0 {
			grown = max(grown, liveHeap()-before)
		}
		return nil
	})
	if err != nil || seen != items || grown > 1<<20 {
		t.Errorf("%d items took %d bytes: %v", seen, grown, err)
	}
}

func TestOversizedItemIsRefused(t *testing.T) {
	source := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items":[{"data":"`, strings.Repeat("x", 2*maxValueBytes))
	})
	_, err := collection{api: source.api}.page(t.Context(), url.Values{}, nil)
	if !errors.Is(err, errValueTooLarge) {
		t.Errorf("err = %v", err)
	}
}

func TestLegacyDiscoveryIsNotTakenForEmpty(t *testing.T) {
	source := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"kind":"APIGroupList","groups":[]}`) })
	if err := source.RefreshDiscovery(t.Context()); !errors.Is(err, errNotAggregated) || source.Discovery().Discovery != nil {
		t.Errorf("err = %v, discovery = %v", err, source.Discovery().Discovery)
	}
}

func TestMergeSchema(t *testing.T) {
	const kind = `"x-kubernetes-group-version-kind":[{"group":"example.io","kind":"Widget","version":"v1"}]`
	source := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/openapi/v3/apis/example.io/v1" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"paths":{"/x":{}},"components":{"schemas":{
			"Part": {"description":"no","additionalProperties":true,"items":{"description":"no","$ref":"#/components/schemas/Part"}},
			"Unrelated": {"type":"string"},
			"Widget": {"description":"no","properties":{
				"description":{"description":"no","default":{"description":"yes"}},
				"part":{"allOf":[{"$ref":"#/components/schemas/Part"}]}},`+kind+`}}}}`)
	})
	got, err := source.MergeSchema(t.Context(), "example.io", "v1", "Widget")
	want := `{"Part":{"additionalProperties":true,"items":{"$ref":"#/components/schemas/Part"}},` +
		`"Widget":{"properties":{"description":{"default":{"description":"yes"}},"part":{"allOf":[{"$ref":"#/components/schemas/Part"}]}},` + kind + `}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	for version, kind := range map[string]string{"v1": "Gadget", "v2": "Widget"} {
		if got, err := source.MergeSchema(t.Context(), "example.io", version, kind); got != nil || err != nil {
			t.Errorf("%s %s: %s, %v", version, kind, got, err)
		}
	}
}
