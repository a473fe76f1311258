package policystatus_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

const manyPolicies = 500

// crowded is a cluster in which only the policy named 7 has a condition.
type crowded struct {
	blank
	mu       sync.Mutex
	requests []string
}

func (c *crowded) note(request string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, request)
}

func (c *crowded) Get(_ context.Context, ref kube.Ref, _ any) error {
	c.note("get " + ref.Name)
	return nil
}

func (c *crowded) Scan(_ context.Context, _ kube.Ref, _ metav1.ListOptions, _ bool, each func([]byte) error) (err error) {
	c.note("list")
	for i := 0; i < manyPolicies && err == nil; i++ {
		conditionType := "Ready"
		if i == 7 {
			conditionType = policystatus.Scanned
		}
		err = each(fmt.Appendf(nil, `{"metadata": {"uid": "%d"}, "status": {"conditions": [{"type": %q}]}}`, i, conditionType))
	}
	return err
}

func TestManyRemovalsCostOneList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &crowded{}
		w := policystatus.NewWriter(cluster, slog.New(slog.DiscardHandler))
		for i := range manyPolicies {
			w.Remove(&catalog.Entry{Object: kube.ObjectRef{Name: strconv.Itoa(i), UID: strconv.Itoa(i)}}, policystatus.Scanned)
		}
		go w.Run(t.Context())
		synctest.Wait()
		if got := fmt.Sprint(cluster.requests); got != "[list get 7]" {
			t.Errorf("the requests were %s", got)
		}
	})
}
