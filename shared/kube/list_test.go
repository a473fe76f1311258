package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

func TestScanVisitsEachItemOnceDespiteExpiryAndLargePages(t *testing.T) {
	const count, firstLarge, large = 250, 120, 8
	expired := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		token := r.URL.Query().Get("continue")
		if rest, old := strings.CutPrefix(token, "old"); old {
			expired++
			w.WriteHeader(http.StatusGone)
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "metadata": {"continue": %q}}`, rest)
			return
		}
		from, _ := strconv.Atoi(token)
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		var items []string
		for i := from; i < min(from+limit, count); i++ {
			padding := 0
			if i >= firstLarge && i < firstLarge+large {
				padding = 1 << 20
			}
			items = append(items, fmt.Sprintf(`"%d %s"`, i, strings.Repeat("x", padding)))
		}
		token = ""
		if from+limit < count {
			token = fmt.Sprint("old", from+limit)
		}
		fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": [%s]}`, token, strings.Join(items, ","))
	}))
	client, err := New(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	next := 0
	err = client.Scan(t.Context(), Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}}, metav1.ListOptions{}, false, func(item []byte) error {
		if !strings.HasPrefix(string(item), fmt.Sprintf(`"%d `, next)) {
			return fmt.Errorf("got %.10s in place of item %d", item, next)
		}
		next++
		return nil
	})
	server.Close()
	// Three pages would do, had none been too large.
	if err != nil || next != count || expired <= 2 {
		t.Errorf("visited %d of %d items past %d expired tokens: %v", next, count, expired, err)
	}
}
