package lookup

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
)

const (
	// maxEncodedBytes bounds both the time to decode an object again, and the memory of recentObjects.
	maxEncodedBytes = 1 << 10
	recentSlots     = 512
)

// cachedObject has one of its two fields. A small object that is only ever read by name stays encoded, which takes a
// fifth of the memory: a cluster may have tens of thousands of Namespaces, of which few are busy at once.
type cachedObject struct {
	decoded map[string]any
	encoded string
}

type cachedObjects = mirror.Entries[cachedObject]

// recentObjects keeps the decoded form of encoded objects that were read lately. It is safe for concurrent use.
type recentObjects struct {
	seed  maphash.Seed
	slots [recentSlots]atomic.Pointer[cachedObject]
}

// decode accepts a nil receiver for an object that is not encoded.
func (r *recentObjects) decode(object cachedObject) map[string]any {
	if object.decoded != nil {
		return object.decoded
	}
	slot := &r.slots[maphash.String(r.seed, object.encoded)%recentSlots]
	if recent := slot.Load(); recent != nil && recent.encoded == object.encoded {
		return recent.decoded
	}
	decoded, _ := decodeObject([]byte(object.encoded)) // It decoded when it arrived.
	slot.Store(&cachedObject{decoded, object.encoded})
	return decoded
}
