package track

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestWakesOnlyForWhatAPassHasNotSeen(t *testing.T) {
	for script, want := range map[string]bool{
		"begin saw end":                           false,
		"begin saw end v5":                        false, // its own write, reported late
		"begin v5 saw end":                        false, // or early
		"begin saw end v4":                        false,
		"begin saw end v4 rewound":                true,
		"begin saw end v4 v5":                     false,
		"begin saw end v5 v4":                     true, // restored under a raised revision
		"begin saw rewound end":                   true,
		"begin saw end v6":                        true,
		"begin v6 saw end":                        true,
		"begin saw deleted end":                   true,
		"begin saw end deleted":                   true,
		"begin saw end emptySnapshot":             true,
		"begin saw end otherSnapshot":             false,
		"begin end emptySnapshot":                 false, // it was absent, and is
		"begin end v4":                            true,
		"begin end begin v5 saw end":              false, // the mark of the earlier pass is silent
		"begin saw end beginWithout end v6":       false,
		"begin saw end begin v5 saw end v5 v4 v6": true,
	} {
		woken, key := false, storeclient.Key{Namespace: "shop", Name: "db"}
		tracker := New(func(storeclient.Key) { woken = true })
		var pass *Pass
		var mark *Mark
		for step := range strings.FieldsSeq(script) {
			switch step {
			case "begin":
				pass = tracker.Begin(key)
				mark = pass.Input(kube.Ref{Namespace: key.Namespace, Name: key.Name})
			case "beginWithout":
				pass = tracker.Begin(key)
			case "saw":
				mark.Saw("5")
			case "end":
				if watched := pass.End(); watched != (len(pass.marks) == 0) {
					t.Errorf("%s: with no subscription, watched is %t", script, watched)
				}
			case "deleted":
				tracker.notice(mark.watch, nil, storeclient.Update[uint64]{Deleted: []storeclient.Key{key}})
			case "rewound":
				tracker.notice(mark.watch, nil, storeclient.Update[uint64]{Rewound: true})
			case "emptySnapshot":
				tracker.notice(mark.watch, []string{"db"}, storeclient.Update[uint64]{Reset: true})
			case "otherSnapshot":
				tracker.notice(mark.watch, []string{"other"}, storeclient.Update[uint64]{Reset: true})
			default:
				tracker.notice(mark.watch, nil, storeclient.Update[uint64]{Changed: []storeclient.Item[uint64]{{Key: key, Value: uint64(step[1] - '0')}}})
			}
		}
		if woken != want {
			t.Errorf("%s: woken is %t", script, woken)
		}
		tracker.Begin(key).End()
		if len(tracker.parents)+len(mark.watch.marks) > 0 {
			t.Errorf("%s: a parent that is gone is remembered", script)
		}
	}
}

func TestKnowsWhichChildrenWereDisturbed(t *testing.T) {
	tracker, parent := New(func(storeclient.Key) {}), storeclient.Key{Name: "p"}
	pass := tracker.Begin(parent)
	for _, name := range []string{"same", "edited", "deleted"} {
		pass.Child(kube.Ref{Name: name}).Saw("5")
	}
	pass.End()
	tracker.notice(pass.marks[0].watch, nil, storeclient.Update[uint64]{
		Changed: []storeclient.Item[uint64]{{Key: storeclient.Key{Name: "same"}, Value: 5}, {Key: storeclient.Key{Name: "edited"}, Value: 6}},
		Deleted: []storeclient.Key{{Name: "deleted"}},
	})
	next, other := tracker.Begin(parent), tracker.Begin(storeclient.Key{Name: "q"})
	for name, want := range map[string]bool{"same": false, "edited": true, "deleted": true, "new": false} {
		if ref := (kube.Ref{Name: name}); next.Disturbed(ref) != want || other.Disturbed(ref) {
			t.Errorf("%s: got %t, and %t for another parent", name, next.Disturbed(ref), other.Disturbed(ref))
		}
	}
}
