package storetest

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// quirks are the ways in which an API server can behave.
type quirks struct {
	// streaming is "" to support streaming lists, "reject", "busy", "error-event", "lagging" or "no-bookmark".
	streaming string
	// pageSize caps a page if positive. If negative, limit is ignored.
	pageSize       int
	expireContinue bool
	opaqueVersions bool
	// staleDeletes gives a deletion the object's last resourceVersion.
	staleDeletes bool
	listDelay    time.Duration
	watchLag     time.Duration
	// status refuses lists and watches, and listBody replaces a list.
	status   int
	listBody string
	// down refuses everything, and mute leaves discovery unanswered.
	down, mute bool
	// widgets is "" if example.io is not served, "Current", or "Stale" for a dead aggregated API.
	widgets string
	// allowed answers access reviews. Nil allows all.
	allowed func(user, namespace, name string) bool
	// denied refuses the access reviews for some resources, whatever allowed says.
	denied []string
	// retryAfter is a header for the refusals of status.
	retryAfter string
	// noBookmarks is how the watch of an idle kind behaves.
	noBookmarks bool
}

// endpoint is a stand-in API server, which serves one collection under several resource names.
type endpoint struct {
	network
	etcd   *etcd
	client *http.Client
	url    *url.URL

	lock      sync.Mutex
	quirks    quirks
	requests  []string
	watches   int
	reviews   atomic.Int64
	ended     chan struct{}
	continued map[string][]item
}

func newEndpoint(t tb, e *etcd, q quirks) *endpoint {
	api := &endpoint{etcd: e, quirks: q, ended: make(chan struct{}), continued: map[string][]item{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/api", api.discovery)
	mux.HandleFunc("/apis", api.discovery)
	mux.HandleFunc("POST /apis/authorization.k8s.io/v1/subjectaccessreviews", api.review)
	for _, prefix := range []string{"/api/v1", "/apis/example.io/v1"} {
		mux.HandleFunc(prefix+"/{resource}", api.collection)
		mux.HandleFunc(prefix+"/namespaces/{namespace}/{resource}", api.collection)
	}
	server := &httptest.Server{Listener: api.listen(4 << 10), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if api.current().down {
			http.Error(w, "<html>Bad gateway</html>", http.StatusBadGateway)
			return
		}
		mux.ServeHTTP(w, r)
	})}}
	server.Start()
	api.url = must(url.Parse("http://api.test"))
	api.client = &http.Client{Transport: &http.Transport{
		// A server reuses a connection by expiring its read deadline, which bufconn may apply too late.
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return api.dial(ctx) },
	}}
	t.Cleanup(func() { api.cut(); server.Close() })
	return api
}

func (a *endpoint) current() quirks {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.quirks
}

// behave changes the quirks. Open watches go on as they began.
func (a *endpoint) behave(change func(*quirks)) {
	a.lock.Lock()
	defer a.lock.Unlock()
	change(&a.quirks)
}

// endWatches ends them cleanly, as a server's timeout does.
func (a *endpoint) endWatches() {
	a.lock.Lock()
	defer a.lock.Unlock()
	close(a.ended)
	a.ended = make(chan struct{})
}

// asked returns the requests for collections since the last call.
func (a *endpoint) asked() string {
	a.lock.Lock()
	defer a.lock.Unlock()
	requests := strings.Join(a.requests, " ")
	a.requests = nil
	return requests
}

func (a *endpoint) openWatches() int {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.watches
}

func (a *endpoint) discovery(w http.ResponseWriter, r *http.Request) {
	q := a.current()
	if q.mute {
		<-r.Context().Done()
		return
	}
	resource := func(plural, kind, scope, verbs string) string {
		return fmt.Sprintf(`{"resource":%q,"responseKind":{"kind":%q},"scope":%q,"verbs":[%s]}`, plural, kind, scope, verbs)
	}
	group := func(name, freshness string, resources ...string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q},"versions":[{"version":"v1","freshness":%q,"resources":[%s]}]}`,
			name, freshness, strings.Join(resources, ","))
	}
	const all = `"list","watch"`
	var groups string
	switch {
	case r.URL.Path == "/api":
		groups = group("", "Current", resource("configmaps", "ConfigMap", "Namespaced", all), resource("secrets", "Secret", "Namespaced", all),
			resource("nodes", "Node", "Cluster", all), resource("bindings", "Binding", "Namespaced", `"create"`))
	case q.widgets == "Current":
		groups = group("example.io", q.widgets, resource("widgets", "Widget", "Namespaced", all))
	case q.widgets == "Stale":
		groups = group("example.io", q.widgets)
	}
	etag := fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE([]byte(groups)))
	w.Header().Set("ETag", etag)
	if r.Header.Get("If-None-Match") == etag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	fmt.Fprintf(w, `{"kind":"APIGroupDiscoveryList","items":[%s]}`, groups)
}

func (a *endpoint) review(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Spec struct {
			User               string
			ResourceAttributes struct{ Resource, Namespace, Name string }
		}
	}
	err := json.NewDecoder(r.Body).Decode(&review)
	allowed, about := a.current().allowed, review.Spec.ResourceAttributes
	a.reviews.Add(1)
	isDenied := err != nil || slices.Contains(a.current().denied, about.Resource)
	fmt.Fprintf(w, `{"status":{"allowed":%v}}`, !isDenied && (allowed == nil || allowed(review.Spec.User, about.Namespace, about.Name)))
}

func refuse(w http.ResponseWriter, code int) {
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind":"Status","code":%d,"message":"refused"}`, code)
}

func (a *endpoint) collection(w http.ResponseWriter, r *http.Request) {
	query, q := r.URL.Query(), a.current()
	f := filter{
		namespace: r.PathValue("namespace"), selector: must(labels.Parse(query.Get("labelSelector"))),
		name: strings.TrimPrefix(query.Get("fieldSelector"), "metadata.name="),
	}
	request := describe(query, f)
	a.lock.Lock()
	a.requests = append(a.requests, request)
	a.lock.Unlock()
	switch widgets := r.PathValue("resource") == "widgets"; {
	case q.status != 0:
		w.Header().Set("Retry-After", q.retryAfter)
		refuse(w, q.status)
	case widgets && q.widgets == "":
		refuse(w, http.StatusNotFound)
	case widgets && q.widgets == "Stale":
		refuse(w, http.StatusServiceUnavailable)
	case request == "stream" && q.streaming == "reject":
		refuse(w, http.StatusUnprocessableEntity)
	case request == "stream" && q.streaming == "busy":
		refuse(w, http.StatusTooManyRequests)
	case request == "continue" && q.expireContinue:
		refuse(w, http.StatusGone)
	case query.Has("watch"):
		a.watch(w, r, f, q)
	case q.listBody != "":
		fmt.Fprint(w, q.listBody)
	default:
		a.list(w, r, f, q)
	}
}

func describe(query url.Values, f filter) string {
	switch {
	case query.Has("sendInitialEvents"):
		return "stream"
	case query.Has("watch"):
		return "watch"
	case query.Has("resourceVersion"):
		return "inconsistent-list"
	case query.Has("continue"):
		return "continue"
	case f.name != "":
		return "list:" + f.name
	case !query.Has("limit"):
		return "unlimited-list"
	}
	return "list"
}

func (q quirks) version(revision int) string {
	if q.opaqueVersions {
		return fmt.Sprint("v", revision)
	}
	return strconv.Itoa(revision)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// list writes metadata last, as the API server does for custom resources.
func (a *endpoint) list(w http.ResponseWriter, r *http.Request, f filter, q quirks) {
	items, revision := a.etcd.list(f)
	a.lock.Lock()
	if token := r.URL.Query().Get("continue"); token != "" {
		items = a.continued[token]
		revision = must(strconv.Atoi(strings.Split(token, ".")[0]))
	}
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	if q.pageSize != 0 {
		limit = min(limit, q.pageSize)
	}
	token := ""
	if limit > 0 && len(items) > limit {
		token = fmt.Sprint(revision, ".", len(a.continued))
		items, a.continued[token] = items[:limit], items[limit:]
	}
	a.lock.Unlock()
	sleep(r.Context(), q.listDelay)
	fmt.Fprint(w, `{"items":[`)
	for n, i := range items {
		fmt.Fprint(w, strings.Repeat(",", min(n, 1)), i.encode(q.version(i.revision)))
	}
	fmt.Fprintf(w, `],"metadata":{"resourceVersion":%q,"continue":%q}}`, q.version(revision), token)
}

func (a *endpoint) watch(w http.ResponseWriter, r *http.Request, f filter, q quirks) {
	a.lock.Lock()
	a.watches++
	ended := a.ended
	a.lock.Unlock()
	defer func() { a.lock.Lock(); a.watches--; a.lock.Unlock() }()
	send := func(kind, object string) { fmt.Fprintf(w, `{"type":%q,"object":%s}`+"\n", kind, object) }

	revision, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("resourceVersion"), "v"))
	if r.URL.Query().Has("sendInitialEvents") {
		if q.streaming == "error-event" {
			send("ERROR", `{"code":500,"message":"etcd is too old"}`)
			return
		}
		if q.streaming == "lagging" {
			send("ERROR", `{"code":504,"message":"Too large resource version","details":{"retryAfterSeconds":1}}`)
			return
		}
		var items []item
		items, revision = a.etcd.list(f)
		for _, i := range slices.Backward(items) {
			send("ADDED", i.encode(q.version(i.revision)))
		}
		if q.streaming == "" {
			send("BOOKMARK", fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"annotations":{"k8s.io/initial-events-end":"true"}}}`, q.version(revision)))
		}
	}
	bookmarks := time.NewTicker(time.Minute)
	defer bookmarks.Stop()
	if q.noBookmarks {
		bookmarks.Stop()
	}
	for r.Context().Err() == nil {
		changes, gone, changed := a.etcd.since(revision)
		if gone {
			send("ERROR", `{"code":410,"message":"too old resource version"}`)
			return
		}
		for _, c := range changes {
			kind, i := c.asEvent(f)
			if kind == "DELETED" && q.staleDeletes {
				i = c.before
			}
			revision = c.revision
			if kind != "" {
				send(kind, i.encode(q.version(i.revision)))
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
			sleep(r.Context(), q.watchLag)
		case <-bookmarks.C:
			send("BOOKMARK", fmt.Sprintf(`{"metadata":{"resourceVersion":%q}}`, q.version(revision)))
		case <-ended:
			return
		case <-r.Context().Done():
		}
	}
}
