package lookup

import (
	"errors"
	"math/bits"
	"slices"

	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

func decodeObject(data []byte) (map[string]any, error) {
	var object map[string]any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &object); err != nil {
		return nil, err
	}
	if object == nil {
		return nil, errors.New("the answer is null, not an object")
	}
	return object, nil
}

// isBookkeeping reports whether a path leads to something that the store never streams.
func isBookkeeping(path []string) bool {
	return jsonvalue.HasPrefix(path, []string{"metadata", "managedFields"}) || slices.Equal(path, []string{"metadata", "annotations", lastApplied})
}

// dropBookkeeping removes from a freshly decoded object what the store would have left out.
func dropBookkeeping(object map[string]any) {
	metadata := jsonvalue.Object(object, "metadata")
	delete(metadata, "managedFields")
	delete(jsonvalue.Object(metadata, "annotations"), lastApplied)
}

// projection is a tree of the keys to keep. A nil one keeps everything.
type projection map[string]projection

func newProjection(fields [][]string) projection {
	if len(fields) == 0 {
		return nil
	}
	root := projection{}
	identity := [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}
	for _, path := range outermost(append(identity, fields...)) {
		node := root
		for _, key := range path[:len(path)-1] {
			if node[key] == nil {
				node[key] = projection{}
			}
			node = node[key]
		}
		node[path[len(path)-1]] = nil
	}
	return root
}

func (p projection) apply(value any) any {
	if p == nil {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, below := range p {
			if item, found := v[key]; found {
				kept[key] = below.apply(item)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(v))
		for i, item := range v {
			kept[i] = p.apply(item)
		}
		return kept
	}
	return value
}

// What the Go runtime takes for decoded JSON. BenchmarkDecodedSize compares the estimate with the heap.
const (
	slotBytes     = 16
	sliceBytes    = 24
	emptyMapBytes = 48
	smallMapSlots = 8
	smallMapBytes = emptyMapBytes + 288
	mapSlotBytes  = 37
)

// sizeOf estimates the memory that a JSON value takes.
func sizeOf(value any) int64 {
	switch v := value.(type) {
	case string:
		return slotBytes + stringSize(v)
	case int64, float64:
		return 8
	case []any:
		size := int64(sliceBytes + slotBytes*cap(v))
		for _, item := range v {
			size += sizeOf(item)
		}
		return size
	case map[string]any:
		size := mapSize(len(v))
		for key, item := range v {
			size += stringSize(key) + sizeOf(item)
		}
		return size
	}
	return 0
}

// stringSize allows for the allocator's rounding.
func stringSize(s string) int64 { return int64(len(s)+len(s)/16+7) &^ 7 }

func mapSize(keys int) int64 {
	switch {
	case keys == 0:
		return emptyMapBytes
	case keys <= smallMapSlots:
		return smallMapBytes
	}
	slots := int64(1) << bits.Len(uint(keys*8/7-1))
	return 2*emptyMapBytes + slots*mapSlotBytes
}
