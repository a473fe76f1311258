package status

import (
	"time"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// recentExpiry is how far back a new leader looks. The API server keeps an Event for an hour, so it still
	// has the one that an earlier leader wrote, and refuses a second.
	recentExpiry = 50 * time.Minute
	// Exceptions that were written together expire together, and must not fill the recorder's queue.
	expiryEventsPerSecond = 0.5
	expiryEventBurst      = 10
)

// expiry is when one version of an exception stops applying.
type expiry struct {
	entry *catalog.Entry
	at    time.Time
	// isPending is set until its Event is recorded.
	isPending bool
}

// announceExpiry records one Event when an exception that was in force has expired.
func (w *Writer) announceExpiry(entry *catalog.Entry, r *record) {
	if entry.Kind.Role != engine.RoleException || entry.Policy == nil || entry.Problem != nil {
		return
	}
	if r.expiry == nil {
		r.expiry = &expiry{}
	}
	e := r.expiry
	if e.entry != entry {
		e.entry = entry
		if at := exempt.ExpiryOf(entry.Document).Stops; !at.Equal(e.at) {
			e.at, e.isPending = at, time.Since(at) < recentExpiry
		}
	}
	if !e.isPending || time.Now().Before(e.at) || !w.expiries.Allow() {
		return
	}
	e.isPending = false
	at := e.at.UTC().Format(time.RFC3339)
	w.config.Record(kube.Event{
		Object: entry.Object, Warning: true, Reason: "Expired", Occasion: at,
		Message: "The exception expired on " + at + ". Its policies apply again to what it covered.",
	})
}
