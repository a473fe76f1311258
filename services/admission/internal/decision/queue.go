package decision

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// queue holds records, the oldest first, and counts each tenant's bytes.
type queue struct {
	records []*Record
	bytes   int
	tenants map[string]int
}

func newQueue() queue { return queue{tenants: map[string]int{}} }

func (q *queue) add(r *Record) {
	q.records = append(q.records, r)
	q.bytes += r.bytes
	q.tenants[r.tenant()] += r.bytes
}

func (q *queue) remove(r *Record) {
	at, _ := q.find(r.number)
	q.records = slices.Delete(q.records, at, at+1)
	q.bytes -= r.bytes
	if q.tenants[r.tenant()] -= r.bytes; q.tenants[r.tenant()] == 0 {
		delete(q.tenants, r.tenant())
	}
}

func (q *queue) find(number uint64) (at int, found bool) {
	return slices.BinarySearchFunc(q.records, number, func(r *Record, number uint64) int { return cmp.Compare(r.number, number) })
}

func (q *queue) get(number uint64) *Record {
	if at, found := q.find(number); found {
		return q.records[at]
	}
	return nil
}

func (q *queue) after(after time.Time) []*Record {
	return q.records[sort.Search(len(q.records), func(i int) bool { return q.records[i].Time.After(after) }):]
}

// victim returns the oldest record of the largest tenant if that has more than a share, and otherwise the oldest of all.
// So a controller that retries for ever does not push out everyone else's denials.
func (q *queue) victim(adding string, share int) *Record {
	largest := adding
	if q.tenants[adding] <= q.bytes/2 {
		for tenant, bytes := range q.tenants {
			if bytes > q.tenants[largest] {
				largest = tenant
			}
		}
	}
	if q.tenants[largest] > share {
		// The newest has an ID that is only now being handed out.
		if at := slices.IndexFunc(q.records, func(r *Record) bool { return r.tenant() == largest }); at < len(q.records)-1 {
			return q.records[at]
		}
	}
	return q.records[0]
}
