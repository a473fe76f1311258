package lookup

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Selectors can come from requests, so the lists that are kept are bounded, in step with the objects.
const (
	memoBaseBytes      = 64 << 10
	memoBytesPerObject = 256
	listOverhead       = 2*smallMapBytes + 256
)

type listKey struct{ namespace, selector string }

type keptList struct {
	list  map[string]any
	bytes int
}

// listMemo keeps the lists that were built from one subscription until their objects change.
type listMemo struct {
	mu    sync.RWMutex // guards the rest
	lists map[listKey]keptList
	bytes int
}

func (m *listMemo) get(key listKey) map[string]any {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.lists[key].list
}

// put returns the list to use, which is another reader's if that came first.
func (m *listMemo) put(key listKey, list map[string]any, slots, objects int) map[string]any {
	bytes := listOverhead + len(key.namespace) + len(key.selector) + slots*slotBytes
	limit := memoBaseBytes + objects*memoBytesPerObject
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, found := m.lists[key]; found {
		return first.list
	}
	if bytes > limit {
		return list
	}
	for other, kept := range m.lists {
		if m.bytes+bytes <= limit {
			break
		}
		delete(m.lists, other)
		m.bytes -= kept.bytes
	}
	if m.lists == nil {
		m.lists = map[listKey]keptList{}
	}
	m.lists[key] = keptList{list, bytes}
	m.bytes += bytes
	return list
}

// forget drops the lists that may hold objects of these namespaces, or all lists for nil.
func (m *listMemo) forget(namespaces map[string]bool) {
	if namespaces != nil && len(namespaces) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.lists, func(key listKey, kept keptList) bool {
		changed := namespaces == nil || namespaces[key.namespace] || key.namespace == ""
		if changed {
			m.bytes -= kept.bytes
		}
		return changed
	})
}

// newList gives cached and live lists one shape.
func newList(resource schema.GroupVersionResource, itemKind, revision string, items []any) map[string]any {
	if itemKind == "" && len(items) > 0 {
		itemKind = jsonvalue.String(items[0], "kind")
	}
	return map[string]any{
		"apiVersion": resource.GroupVersion().String(),
		"kind":       itemKind + "List",
		"metadata":   map[string]any{"resourceVersion": revision},
		"items":      items,
	}
}
