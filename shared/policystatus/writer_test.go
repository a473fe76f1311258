package policystatus_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policystatus"
)

// blank is a cluster whose one policy has no status.
type blank struct{ patches atomic.Int32 }

func (*blank) Get(context.Context, kube.Ref, any) error { return nil }

func (*blank) Scan(context.Context, kube.Ref, metav1.ListOptions, bool, func([]byte) error) error {
	return nil
}

func (b *blank) Patch(context.Context, kube.Ref, types.PatchType, any, any) error {
	b.patches.Add(1)
	return nil
}

func TestOnlyALastingProblemIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, entry := &blank{}, &catalog.Entry{}
		w := policystatus.NewWriter(cluster, slog.New(slog.DiscardHandler))
		go w.Run(t.Context())
		after := func(wait time.Duration, want int32) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if got := cluster.patches.Load(); got != want {
				t.Errorf("%d patches, want %d", got, want)
			}
		}
		fail := func(message string) {
			w.SetIfLasting(entry, policystatus.Condition(policystatus.Scanned, false, "Failed", message))
		}
		fail("passes")
		after(policystatus.Grace/2, 0)
		w.Remove(entry, policystatus.Scanned)
		after(policystatus.Grace, 0)
		fail("lasts")
		after(policystatus.Grace/2, 0)
		fail("lasts, in other words")
		after(policystatus.Grace/2, 1)
	})
}
