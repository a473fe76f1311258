package objectwatch

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func versionAt(revision int, generation int64) *ObjectVersion {
	return VersionOf(&metav1.ObjectMeta{UID: "u", ResourceVersion: fmt.Sprint(revision), Generation: generation})
}

func TestOnlyTheChangesOfOthersAreNews(t *testing.T) {
	key := storeclient.Key{Name: "a"}
	w := newWatch(Spec{})
	var heard []string
	hear := func(c Change) {
		heard = append(heard, fmt.Sprintf("initial=%t own=%t gone=%t", c.Initial, c.Own, c.After == nil))
	}
	stream := func(reset bool, versions ...*ObjectVersion) {
		update := storeclient.Update[*ObjectVersion]{Reset: reset}
		for _, version := range versions {
			update.Changed = append(update.Changed, storeclient.Item[*ObjectVersion]{Key: key, Value: version})
		}
		w.receive(update)
		w.Drain(hear)
	}
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"the first snapshot", func() { stream(true, versionAt(1, 1)) }, "initial=true own=false gone=false"},
		{"a change of status", func() { stream(false, versionAt(2, 1)) }, ""},
		{"our write", func() { w.Wrote(key, versionAt(3, 1), versionAt(4, 2), hear) }, "initial=false own=true gone=false"},
		{"the stream behind it", func() { stream(false, versionAt(3, 1)) }, ""},
		{"the stream catching up", func() { stream(false, versionAt(4, 2)) }, ""},
		{"our write over one not seen yet", func() { w.Wrote(key, versionAt(5, 3), versionAt(6, 4), hear) }, ""},
		{"the stream showing both as one", func() { stream(false, versionAt(6, 4)) }, "initial=false own=false gone=false"},
		{"an older one, from a restored etcd", func() { stream(true, versionAt(2, 1)) }, "initial=false own=false gone=false"},
		{"a new snapshot without it", func() { stream(true) }, "initial=false own=false gone=true"},
	} {
		heard = nil
		step.do()
		if strings.Join(heard, "; ") != step.want {
			t.Errorf("%s: heard %q, want %q", step.name, heard, step.want)
		}
	}
}

func TestATriggerTakesAtMost300Bytes(t *testing.T) {
	const pods = 20_000
	held := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, w := held(), &Watch{}
	update := storeclient.Update[*ObjectVersion]{Reset: true}
	for i := range pods {
		key := storeclient.Key{Namespace: fmt.Sprint("tenant-", i/50), Name: fmt.Sprintf("checkout-7d9f8b6c5d-%05d", i)}
		data := fmt.Appendf(nil, `{"metadata": {"uid": "%036d", "resourceVersion": "7", "labels": {"app": "checkout-%d"}}}`, i, i/10)
		update.Changed = append(update.Changed, storeclient.Item[*ObjectVersion]{Key: key, Value: w.decode(storeclient.Object{JSON: data})})
	}
	w.receive(update)
	w.Drain(func(Change) {})
	if each := (held() - before) / pods; each > 300 || len(w.Objects) != pods {
		t.Errorf("%d objects take %d bytes each", len(w.Objects), each)
	}
}

func TestLabelsSelectAsTheirMapDoes(t *testing.T) {
	set := labels.Set{"app": "web", "my-app": "db", "empty": ""}
	for _, text := range []string{"app=web", "app=db", "app=we", "pp", "empty", "empty=", "!other", "my-app in (db)", "web"} {
		selector, err := labels.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := selector.Matches(labelsOf(set)); got != selector.Matches(set) {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestARewindIsNotHiddenByLaterUpdates(t *testing.T) {
	w := newWatch(Spec{})
	w.receive(storeclient.Update[*ObjectVersion]{Reset: true, Rewound: true})
	w.receive(storeclient.Update[*ObjectVersion]{Reset: true})
	for range 2 {
		w.Drain(func(Change) {})
		if !w.Rewound {
			t.Error("the rewind is forgotten")
		}
	}
}
