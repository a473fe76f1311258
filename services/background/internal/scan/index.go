package scan

import (
	"hash/maphash"
	"maps"
	"sync"

	"github.com/plimsoll-io/plimsoll/services/background/internal/reports"
)

// spareEntries keeps a small cluster from listing its reports for every few objects that come and go.
const spareEntries = 5000

// round numbers the lists of one term, of objects and of reports alike.
type round uint32

// reportIndex holds all that is remembered of each object: 32 bytes, under a hash of its UID.
type reportIndex struct {
	seed maphash.Seed

	mu      sync.Mutex // guards the rest
	entries map[uint64]indexEntry
	// kept is how many entries the last list of reports left.
	kept int
}

type indexEntry struct {
	// digest and basis are those of the stored report.
	digest reports.Digest
	basis  reports.Basis
	// seen is the last round in which the object was read, and listed that in which its report was.
	seen, listed round
}

func newReportIndex() *reportIndex {
	return &reportIndex{seed: maphash.MakeSeed(), entries: map[uint64]indexEntry{}}
}

// update changes an object's entry, and returns it as it was.
func (x *reportIndex) update(uid string, change func(*indexEntry)) indexEntry {
	key := maphash.String(x.seed, uid)
	x.mu.Lock()
	defer x.mu.Unlock()
	was := x.entries[key]
	next := was
	change(&next)
	x.entries[key] = next
	return was
}

// hasUnscanned is true if the report may hold results that no scan can give.
func (e indexEntry) hasUnscanned() bool { return e.basis != 0 || e.digest == reports.Unknown }

func (x *reportIndex) record(uid string, digest reports.Digest, basis reports.Basis) {
	x.update(uid, func(next *indexEntry) { next.digest, next.basis = digest, basis })
}

// keepListed forgets the objects for which a complete list found no report, and returns how many are left.
func (x *reportIndex) keepListed(now round) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.entries, func(_ uint64, one indexEntry) bool { return one.listed != now || one.digest == reports.Absent })
	x.kept = len(x.entries)
	return x.kept
}

// isOvergrown is true once short-lived objects may have left more entries than the others have.
func (x *reportIndex) isOvergrown() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.entries) > 2*x.kept+spareEntries
}
