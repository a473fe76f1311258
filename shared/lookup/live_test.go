package lookup

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestLiveListIsPagedSortedAndProjected(t *testing.T) {
	r := newRig(t, withCluster)
	r.api.handle = func(w http.ResponseWriter, request *http.Request) {
		namespace, next := "a-b", "more"
		if request.URL.Query().Get("continue") == "more" {
			namespace, next = "a", ""
		}
		fmt.Fprintf(w, `{"apiVersion":"v1","kind":"PodList","metadata":{"resourceVersion":"9","continue":%q},"items":[
			{"metadata":{"namespace":%q,"name":"p","uid":"u"},"spec":{"ports":[{"port":80,"name":"http"},{"name":"none"}]}}]}`, next, namespace)
	}
	const item = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p","namespace":%q},"spec":{"ports":[{"port":80},{}]}}`
	expect(t, "the list", asJSON(t, r.read(policy.Query{Resource: core("pods"), Fields: [][]string{{"spec", "ports", "port"}}})),
		fmt.Sprintf(`{"apiVersion":"v1","items":[`+item+`,`+item+`],"kind":"PodList","metadata":{"resourceVersion":"9"}}`, "a", "a-b"))
}

func TestLargeObjectsComeInShorterPages(t *testing.T) {
	const objects, objectBytes = 10, 1 << 20
	r := newRig(t, withCluster)
	r.api.handle = func(w http.ResponseWriter, request *http.Request) {
		from, _ := strconv.Atoi(request.URL.Query().Get("continue"))
		size, _ := strconv.Atoi(request.URL.Query().Get("limit"))
		next := strconv.Itoa(from + size)
		if from+size >= objects {
			size, next = objects-from, ""
		}
		if size*objectBytes > maxPageBytes {
			size = maxUnpagedBytes / objectBytes // Too large for any page.
		}
		item := `{"data":"` + strings.Repeat("x", objectBytes) + `"}`
		fmt.Fprintf(w, `{"metadata":{"continue":%q},"items":[%s]}`, next, strings.Join(slices.Repeat([]string{item}, size), ","))
	}
	items, _ := r.read(configMaps("a", ""))["items"].([]any)
	expect(t, "the items", len(items), objects)
}

func TestBookkeepingIsSeenOnlyOnRequest(t *testing.T) {
	const whole = `{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}"},"managedFields":[]}}`
	r := newRig(t, withCluster)
	r.api.answer(http.StatusOK, whole)
	plain, named, live := configMaps("a", "b"), configMaps("a", "b"), configMaps("a", "b")
	named.Fields, live.Live = [][]string{{"metadata", "managedFields"}}, true
	expect(t, "by default", asJSON(t, r.read(plain)), `{"metadata":{"annotations":{}}}`)
	expect(t, "by name", asJSON(t, r.read(named)), whole)
	expect(t, "for a live policy", asJSON(t, r.read(live)), whole)
}

func TestBadLiveAnswers(t *testing.T) {
	get, list := configMaps("a", "b"), configMaps("a", "")
	for name, test := range map[string]struct {
		query      policy.Query
		status     int
		body, want string
	}{
		"not found":    {get, http.StatusNotFound, "", `reading configmaps "b" in namespace "a": not found`},
		"forbidden":    {list, http.StatusForbidden, "no", `reading configmaps in namespace "a": no`},
		"null":         {get, http.StatusOK, "null", "the answer is null"},
		"cut short":    {list, http.StatusOK, `{"kind":"ConfigMapList","items":[{}`, "the answer is not a list"},
		"another kind": {list, http.StatusOK, `{"kind":"Namespace"}`, `the answer is of kind "Namespace", not a list`},
		"large":        {get, http.StatusOK, `{"a":"` + strings.Repeat("x", 5000) + `"}`, "more than the 4096 bytes of --lookup-live-limit"},
		"endless":      {list, http.StatusOK, `{"metadata":{"continue":"x"},"items":[{}]}`, "more than the 4096 bytes of --lookup-live-limit"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withCluster, "--lookup-live-limit=4Ki")
			r.api.answer(test.status, test.body)
			answer, err := r.tryRead(test.query)
			expectError(t, err, test.want)
			expect(t, "the answer", answer, nil)
			expect(t, "is ErrNotFound", errors.Is(err, policy.ErrNotFound), test.status == http.StatusNotFound)
		})
	}
}

func TestSlowListsAreLimitedAndDoNotHoldUpGets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		r.api.handle = func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Query().Has("limit") {
				<-request.Context().Done()
			}
			fmt.Fprint(w, "{}")
		}
		var lists sync.WaitGroup
		for range 3 * concurrentLists {
			lists.Go(func() {
				_, err := r.tryRead(configMaps("", ""))
				expectError(t, err, "deadline exceeded")
			})
		}
		synctest.Wait()
		r.read(configMaps("a", "b"))
		expect(t, "requests begun", len(r.api.sent()), concurrentLists/2+1)
		lists.Wait()
	})
}

func TestLargeListsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		proceed := make(chan struct{})
		r.api.handle = func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Query().Has("continue") {
				<-proceed
				fmt.Fprint(w, `{"items":[]}`)
				return
			}
			fmt.Fprintf(w, `{"metadata":{"continue":"x"},"items":[{"data":%q}]}`, strings.Repeat("x", largeListBytes))
		}
		var lists sync.WaitGroup
		for range 5 {
			lists.Go(func() {
				if _, err := r.tryRead(configMaps("", "")); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		expect(t, "lists past their first page", len(r.api.sent())-5, concurrentLargeLists-1)
		close(proceed)
		lists.Wait()
	})
}

func TestCall(t *testing.T) {
	r := newRig(t, withCluster)
	r.api.handle = func(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) }
	body := map[string]any{"n": int64(1)}
	answer, err := r.Env().API.Call(t.Context(), http.MethodPost, "/apis/a/v1/reviews?dryRun=All", body)
	expect(t, "the error", err, nil)
	expect[any](t, "the answer", answer, body)

	_, err = r.Env().API.Call(t.Context(), http.MethodDelete, "/api/v1/pods", nil)
	expectError(t, err, `GET and POST, not "DELETE"`)
	expect(t, "requests", r.api.sent(), []string{"POST /apis/a/v1/reviews?dryRun=All"})
}

func TestNothingOutboundByDefault(t *testing.T) {
	env := newRig(t, withCluster).Env()
	_, err := env.ResolveHost(t.Context(), "127.0.0.1")
	expectError(t, err, "without --lookup-resolve-hosts")
	addresses, err := newRig(t, withCluster, "--lookup-resolve-hosts").Env().ResolveHost(t.Context(), "127.0.0.1")
	if err != nil || len(addresses) != 1 {
		t.Errorf("when allowed: %v, %v", addresses, err)
	}

	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") }))
	defer server.Close()
	_, err = env.HTTP.Send(t.Context(), policy.HTTPCall{URL: server.URL})
	expectError(t, err, "is not allowed by --lookup-allow-http")
}

func TestBadFlags(t *testing.T) {
	for arg, want := range map[string]string{
		"--lookup-cache-budget=0":                "want a size from 1 to 1Ti, such as 32Mi",
		"--lookup-live-limit=32MB":               "want a size from 1 to 1Ti, such as 32Mi",
		"--lookup-allow-http=https://a.example/": `--lookup-allow-http: "https://a.example/": want host`,
	} {
		config, flags := Config{Store: new(fakeStore).serve(t)}, pflag.NewFlagSet("test", pflag.ContinueOnError)
		config.Flags.Register(flags)
		err := flags.Parse([]string{arg})
		if err == nil {
			_, err = New(config)
		}
		expectError(t, err, want)
	}
}
