package objectwatch

import (
	"time"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

type expectation struct {
	key   storeclient.Key
	uid   string
	since time.Time
}

// Shows reports whether Objects has this very object.
func (w *Watch) Shows(key storeclient.Key, uid string) bool {
	version := w.Objects[key]
	return version != nil && version.UID == uid
}

// Expect notes an object that the caller has read from the API server. If it is deleted before the stream has shown
// it, Drain reports neither its coming nor its going.
func (w *Watch) Expect(key storeclient.Key, uid string) {
	if !w.Shows(key, uid) {
		w.expected = append(w.expected, expectation{key, uid, time.Now()})
	}
}

// Missing calls each once for every expected object that is not there, though the store has had time to show it.
func (w *Watch) Missing(each func(key storeclient.Key, uid string)) {
	for len(w.expected) > 0 && w.Status().Confirmed.Sub(w.expected[0].since) > confirmTime {
		due := w.expected[0]
		w.expected = w.expected[1:]
		if len(w.expected) == 0 {
			w.expected = nil
		}
		if !w.Shows(due.key, due.uid) {
			each(due.key, due.uid)
		}
	}
}
