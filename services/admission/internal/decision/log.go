// Package decision keeps a replica's recent decisions in memory, so that each can be shown and judged again.
//
// A [Record] has the request, the documents of the policies that took part, and the answers of their lookups.
// It never has anything of a Secret. Records are immutable, and a [Log] is safe for concurrent use.
package decision

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

const (
	replicaLength = 6
	// shares divides the budget. Samples keep one share however many denials come, so that there is always something to
	// replay. Documents get at most one, and a tenant with more than one loses its own records first.
	shares = 4
	// recordShares keeps one large request from replacing many ordinary ones.
	recordShares = 8

	// A sample is replaced by a like request once it is sampleAge old. When there is no free room, the rate bounds what sampling costs.
	sampleAge        = time.Minute
	samplesPerSecond = 20
	sampleBurst      = 100
)

// The errors of Get.
var (
	ErrOtherReplica = errors.New("the decision is another replica's")
	ErrEvicted      = errors.New("has been dropped to make room for newer decisions")
	ErrUnknown      = errors.New("is not the ID of any decision")
	ErrMalformed    = errors.New("is not the ID of a decision, which looks like k7f3qa-12")
)

// Log holds records within a budget.
type Log struct {
	replica string
	budget  int
	seed    maphash.Seed

	mu               sync.Mutex // guards the rest
	last             uint64
	lastTime         time.Time
	notable, samples queue
	sampled          map[uint64]*Record
	sampling         *rate.Limiter
	sources          sources
}

// NewLog takes a budget in bytes. Its IDs differ from those of every other process.
func NewLog(budget int) *Log {
	return &Log{
		replica: strings.ToLower(rand.Text()[:replicaLength]), budget: budget, seed: maphash.MakeSeed(),
		notable: newQueue(), samples: newQueue(), sampled: map[uint64]*Record{},
		sampling: rate.NewLimiter(samplesPerSecond, sampleBurst), sources: newSources(budget / shares),
	}
}

// Replica is the part that all its IDs have in common.
func (l *Log) Replica() string { return l.replica }

// Add returns the record of a review, or nil for an allowed one that is not needed as a sample.
func (l *Log) Add(review *Review) *Record {
	review.Trail.close()
	verdict, key := review.verdict(), uint64(0)
	if verdict == Allowed {
		if key = maphash.Comparable(l.seed, review.sampleKey()); review.Request.DryRun || !l.wantsSample(key, review.Request.Arrived) {
			return nil
		}
	}
	r, entries := newRecord(review, verdict, taintOf(review), l.budget/recordShares)
	r.sampleKey = key

	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	// Callers page and follow by time, so each record has its own, even if the clock is set back.
	if r.Time = time.Now().Round(0); !r.Time.After(l.lastTime) {
		r.Time = l.lastTime.Add(time.Nanosecond)
	}
	l.lastTime, r.number, r.ID = r.Time, l.last, l.replica+"-"+strconv.FormatUint(l.last, 10)
	r.sources = l.sources.retain(entries)
	if verdict == Allowed {
		if older := l.sampled[key]; older != nil {
			l.remove(older)
		}
		l.sampled[key] = r
	}
	l.queueOf(r).add(r)
	l.evict(r.tenant())
	return r
}

func (l *Log) wantsSample(key uint64, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	older := l.sampled[key]
	if older != nil && now.Sub(older.Time) < sampleAge {
		return false
	}
	hasRoom := older == nil && l.bytes() < l.budget-l.budget/recordShares
	return hasRoom || l.sampling.AllowN(now, 1)
}

func (l *Log) bytes() int { return l.notable.bytes + l.samples.bytes + l.sources.bytes }

func (l *Log) queueOf(r *Record) *queue {
	if r.Verdict == Allowed {
		return &l.samples
	}
	return &l.notable
}

func (l *Log) evict(adding string) {
	for share := l.budget / shares; l.bytes() > l.budget; {
		from := &l.notable
		if l.samples.bytes > share || len(from.records) == 0 {
			from = &l.samples
		}
		l.remove(from.victim(adding, from.bytes/shares))
	}
}

func (l *Log) remove(r *Record) {
	l.queueOf(r).remove(r)
	l.sources.release(r.sources)
	if r.Verdict == Allowed {
		delete(l.sampled, r.sampleKey)
	}
}

// Get returns the record that has an ID.
func (l *Log) Get(id string) (*Record, error) {
	replica, digits, _ := strings.Cut(id, "-")
	number, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil || number == 0 || len(replica) != replicaLength:
		return nil, fmt.Errorf("%.40q %w", id, ErrMalformed)
	case replica != l.replica:
		return nil, ErrOtherReplica
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := cmp.Or(l.notable.get(number), l.samples.get(number)); r != nil {
		return r, nil
	}
	if number > l.last {
		return nil, fmt.Errorf("%s %w", id, ErrUnknown)
	}
	return nil, fmt.Errorf("%s %w", id, ErrEvicted)
}

// After returns the records that were made after a time, the oldest first.
func (l *Log) After(after time.Time) []*Record {
	l.mu.Lock()
	records := slices.Concat(l.notable.after(after), l.samples.after(after))
	l.mu.Unlock()
	slices.SortFunc(records, func(a, b *Record) int { return cmp.Compare(a.number, b.number) })
	return records
}

// Collector exports how much the log holds, and how far back it reaches.
func (l *Log) Collector() prometheus.Collector {
	bytes := prometheus.NewDesc("plimsoll_admission_decision_bytes", "Memory that recorded decisions take.", nil, nil)
	age := prometheus.NewDesc("plimsoll_admission_oldest_decision_age_seconds", "Age of the oldest denial, warning or error that is held.", nil, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		l.mu.Lock()
		held, oldest := l.bytes(), time.Duration(0)
		if len(l.notable.records) > 0 {
			oldest = time.Since(l.notable.records[0].Time)
		}
		l.mu.Unlock()
		out <- prometheus.MustNewConstMetric(bytes, prometheus.GaugeValue, float64(held))
		out <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, oldest.Seconds())
	})
}
