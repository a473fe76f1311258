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
func (f *Feed) Shows(key storeclient.Key, uid string) bool {
	stamp := f.Objects[key]
	return stamp != nil && stamp.UID == uid
}

// Expect notes an object that the caller has read from the API server. If it is deleted before the stream has shown
// it, Drain reports neither its coming nor its going.
func (f *Feed) Expect(key storeclient.Key, uid string) {
	if !f.Shows(key, uid) {
		f.expected = append(f.expected, expectation{key, uid, time.Now()})
	}
}

// Missing calls each once for every expected object that is not there, though the store has had time to show it.
func (f *Feed) Missing(each func(key storeclient.Key, uid string)) {
	for len(f.expected) > 0 && f.Status().Confirmed.Sub(f.expected[0].since) > confirmTime {
		due := f.expected[0]
		f.expected = f.expected[1:]
		if len(f.expected) == 0 {
			f.expected = nil
		}
		if !f.Shows(due.key, due.uid) {
			each(due.key, due.uid)
		}
	}
}
