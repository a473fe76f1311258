package storetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// etcd is the state behind the stand-in API servers: one collection, with its history.
type etcd struct {
	mu        sync.Mutex
	objects   map[string]item
	history   []change
	revision  int
	compacted int
	changed   chan struct{}
}

type item struct {
	namespace, name string
	colour          string // a label
	value           string
	revision        int
}

func (i item) key() string { return i.namespace + "/" + i.name }

// change has a zero item before a creation, and after a deletion.
type change struct {
	revision      int
	before, after item
}

func newEtcd() *etcd {
	return &etcd{objects: map[string]item{}, revision: 10, changed: make(chan struct{})}
}

func (e *etcd) put(i item) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i.revision = e.revision + 1
	e.record(e.objects[i.key()], i)
	e.objects[i.key()] = i
}

// set puts an object in the namespace "a".
func (e *etcd) set(name, value string) { e.put(item{namespace: "a", name: name, value: value}) }

func (e *etcd) remove(key string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if before, ok := e.objects[key]; ok {
		e.record(before, item{})
		delete(e.objects, key)
	}
}

func (e *etcd) record(before, after item) {
	e.revision++
	e.history = append(e.history, change{e.revision, before, after})
	e.wake()
}

func (e *etcd) wake() {
	close(e.changed)
	e.changed = make(chan struct{})
}

func (e *etcd) compact() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.history, e.compacted = nil, e.revision
	e.wake()
}

// restore goes back to an empty database, with its revisions.
func (e *etcd) restore() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.objects, e.history, e.revision, e.compacted = map[string]item{}, nil, 1, 0
}

type filter struct {
	namespace, name string
	selector        labels.Selector
}

func (f filter) matches(i item) bool {
	return i.name != "" && (f.namespace == "" || f.namespace == i.namespace) && (f.name == "" || f.name == i.name) &&
		f.selector.Matches(labels.Set{"colour": i.colour})
}

func (e *etcd) list(f filter) (items []item, revision int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(e.objects)) {
		if f.matches(e.objects[key]) {
			items = append(items, e.objects[key])
		}
	}
	return items, e.revision
}

func (e *etcd) since(revision int) (changes []change, gone bool, changed <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	first, _ := slices.BinarySearchFunc(e.history, revision+1, func(c change, revision int) int { return c.revision - revision })
	return e.history[first:], revision < e.compacted, e.changed
}

// asEvent turns a change into what a watch with the filter sees, if anything.
func (c change) asEvent(f filter) (kind string, i item) {
	switch was, is := f.matches(c.before), f.matches(c.after); {
	case was && is:
		return "MODIFIED", c.after
	case is:
		return "ADDED", c.after
	case was:
		c.before.revision = c.revision
		return "DELETED", c.before
	}
	return "", item{}
}

// encode always sends the data, like an API that cannot answer with metadata alone.
func (i item) encode(version string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"namespace":%q,"resourceVersion":%q,"labels":{"colour":%q},`+
		`"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"applied","copy":%s},"managedFields":[{"manager":"m"}]},`+
		`"data":{"value":%[5]s}}`, i.name, i.namespace, version, i.colour, must(json.Marshal(i.value)))
}
