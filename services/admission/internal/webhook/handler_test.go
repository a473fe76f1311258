package webhook

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func expectRefusal(t *testing.T, r *rig, request *http.Request, status int, message string) {
	t.Helper()
	got := r.send(request)
	var reply struct{ Kind, Message string }
	if json.Unmarshal(got.Body.Bytes(), &reply) != nil || got.Code != status || reply.Kind != "Status" || reply.Message != message {
		t.Errorf("got %d %q, want %d %q", got.Code, got.Body, status, message)
	}
}

func chunked(request *http.Request) *http.Request {
	request.ContentLength = -1
	return request
}

func TestBadRequests(t *testing.T) {
	r, good := newRig(t), reviewOf("CREATE", "Pod", plainPod)
	get, yaml := post("/validate", good), post("/mutate", good)
	get.Method = http.MethodGet
	yaml.Header.Set("Content-Type", "text/yaml")
	huge := good + strings.Repeat(" ", maxBodyBytes)

	expectRefusal(t, r, post("/validated", good), 404, "no such route; POST an AdmissionReview to /validate or /mutate")
	expectRefusal(t, r, get, 405, "the method is GET; POST a review")
	expectRefusal(t, r, yaml, 415, `the Content-Type is "text/yaml"; expected application/json`)
	expectRefusal(t, r, post("/validate?timeout=soon", good), 400, `the timeout parameter is "soon"; expected a duration such as 10s`)
	expectRefusal(t, r, post("/validate", ""), 400, "the body is empty; expected an AdmissionReview")
	expectRefusal(t, r, post("/validate", reviewOf("CREATE", "Pod", "null")), 400, "request.object is missing from a CREATE")
	expectRefusal(t, r, post("/validate", huge), 413, "the body is larger than the limit of 40 MiB")
	expectRefusal(t, r, chunked(post("/validate", huge)), 413, "the body is larger than the limit of 40 MiB")
	expectRefusal(t, r, post("/validate", reviewOf("CREATE", "Pod", `{"a":[`+strings.Repeat(`{"":0},`, 300_000)+"0]}")), 413,
		"the body is too large to decode: it has so many values that they would take more than the limit of 96 MiB")
	if !r.limits.inFlight.TryAcquire(maxBytesInFlight) || r.limits.active > 0 {
		t.Error("a refused request kept its share of a limit")
	}

	r.current = nil
	expectRefusal(t, r, post("/validate", good), 503, "the policies are not loaded yet")
}

func TestAReviewPastALimitIsDeniedWhateverTheFailurePolicy(t *testing.T) {
	const uid = "705ab4f5-6393-11e8-b7cc-42010a800002"
	r := newRig(t)
	for object, want := range map[string]string{
		`{"a":"` + strings.Repeat("a", maxBodyBytes) + `"}`:                       "larger than the limit of 40 MiB",
		`{"a":[` + strings.Repeat(`{"":0},`, 300_000) + "0]}":                     "the limit of 96 MiB",
		`{"a":` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + "}": "the limit of 10000 deep",
	} {
		body := `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"` + uid + `","object":` + object + "}}"
		for _, request := range []*http.Request{post("/validate?timeout=30s", body), chunked(post("/mutate?timeout=30s", body))} {
			var reply struct{ Response answer }
			got := r.send(request)
			if json.Unmarshal(got.Body.Bytes(), &reply) != nil || reply.Response.UID != uid || reply.Response.Allowed || !strings.Contains(got.Body.String(), want) {
				t.Errorf("got %d %s, want a denial with %q", got.Code, got.Body, want)
			}
		}
	}
}

func TestBodiesOfEverySizeAreRead(t *testing.T) {
	r, good := newRig(t), reviewOf("CREATE", "Pod", plainPod)
	for _, size := range []int{len(good), smallBodyBytes, smallBodyBytes + 1, smallBodyBytes + 2, maxBodyBytes} {
		body := strings.Repeat(" ", size-len(good)) + good
		for _, request := range []*http.Request{post("/validate?a=b&timeout=30s", body), chunked(post("/validate?timeout=30s", body))} {
			request.Header.Set("Content-Type", "application/json; charset=utf-8")
			const want = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"u","allowed":true}}` + "\n"
			if got := r.send(request); got.Body.String() != want {
				t.Errorf("%d bytes, announced as %d: %s", size, request.ContentLength, got.Body)
			}
		}
	}
}

func TestOverloadNeverAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const late = "admission is overloaded: the review's turn did not come in time"
		r, good := newRig(t), reviewOf("CREATE", "Pod", plainPod)

		r.limits.inFlight.TryAcquire(maxBytesInFlight)
		expectRefusal(t, r, post("/validate", good+strings.Repeat(" ", smallBodyBytes)), 503, late)
		if !r.ask("/validate", good).Allowed {
			t.Error("large reviews held up a small one")
		}

		gone, cancel := context.WithCancel(t.Context())
		cancel()
		expectRefusal(t, r, post("/validate", good).WithContext(gone), 503, late)

		r.takeEveryTurn()
		start := time.Now()
		expectRefusal(t, r, post("/validate?timeout=2s", good), 503, late)
		if waited := time.Since(start); waited != 900*time.Millisecond {
			t.Errorf("waited %s of the API server's 2s", waited)
		}
		time.AfterFunc(time.Second, r.limits.leave)
		if !r.ask("/validate", good).Allowed {
			t.Error("a review that got its turn in time was not judged")
		}
		time.Sleep(probeInterval)
	})
}
