package admitted

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// maxEvidence bounds each list of an Evidence. The smallest checksums are kept, which is a fair sample.
const maxEvidence = 64

var shortQuantity = regexp.MustCompile(`^[0-9]{1,9}(\.[0-9]{1,3})?(m|k|[MGT]|[KMGT]i)?$`)

// reading is a way to turn an object into the checksums of its fields.
type reading int

const (
	// exact is for an object that is stored just as it is.
	exact reading = iota
	// lenient is for one that others may mutate next, and that the API server then decodes again. So it does not count the
	// order of lists, status, zero values, or the spelling of a quantity.
	lenient
)

func readingAt(stage backgroundv1.Stage) reading {
	if stage == backgroundv1.Stage_STAGE_MUTATION {
		return lenient
	}
	return exact
}

// content leaves out what the API server sets after admission.
func (r reading) content(object map[string]any) map[string]any {
	content := make(map[string]any, len(object))
	for key, value := range object {
		if key != "apiVersion" && key != "kind" && (key != "status" || r == exact) {
			content[key] = value
		}
	}
	metadata := map[string]any{}
	for _, key := range []string{"labels", "annotations", "finalizers", "ownerReferences"} {
		metadata[key] = jsonvalue.Get(object, "metadata", key)
	}
	content["metadata"] = metadata
	return content
}

// diff returns what an object has gained and lost.
func (r reading) diff(before, after map[string]any) *backgroundv1.Evidence {
	was, is := &fields{reading: r}, &fields{reading: r}
	collectChanged(0, r.content(before), r.content(after), was, is)
	was.sort()
	is.sort()
	// A false that is not stored still shows in that the field is not true.
	return &backgroundv1.Evidence{Present: sample(is.sums, was), Absent: sample(append(is.untrue, was.sums...), is)}
}

func collectChanged(path uint64, before, after any, was, is *fields) {
	old, wasObject := before.(map[string]any)
	next, isObject := after.(map[string]any)
	if !wasObject || !isObject {
		if !reflect.DeepEqual(before, after) {
			was.collect(path, before)
			is.collect(path, after)
		}
		return
	}
	for key, value := range next {
		collectChanged(step(path, key), old[key], value, was, is)
	}
	for key, value := range old {
		if _, stays := next[key]; !stays {
			was.collect(step(path, key), value)
		}
	}
}

// sample returns the smallest sums that are not among some fields.
func sample(sums []uint64, not *fields) []uint64 {
	sums = slices.DeleteFunc(slices.Clone(sums), not.has)
	slices.Sort(sums)
	sums = slices.Compact(sums)
	return slices.Clone(sums[:min(len(sums), maxEvidence)])
}

func isEmpty(evidence *backgroundv1.Evidence) bool {
	return len(evidence.GetPresent())+len(evidence.GetAbsent()) == 0
}

// fields holds a checksum for each scalar of an object.
type fields struct {
	reading reading
	sums    []uint64
	// untrue has the sums that the false fields of a lenient reading would have if they were true.
	untrue []uint64
}

// step extends a checksum by a text and an end mark. It is FNV-1a, which hash/fnv cannot resume without allocating.
func step(sum uint64, text string) uint64 {
	const prime, endMark = 1099511628211, 0xff
	for i := range len(text) {
		sum = (sum ^ uint64(text[i])) * prime
	}
	return (sum ^ endMark) * prime
}

func (f *fields) collect(path uint64, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, inner := range value {
			f.collect(step(path, key), inner)
		}
		if len(value) == 0 && f.reading == exact {
			f.sums = append(f.sums, path)
		}
	case []any:
		for i, item := range value {
			place := jsonvalue.String(item, "name")
			if f.reading == exact {
				place = strconv.Itoa(i)
			}
			f.collect(step(path, place), item)
		}
	case string:
		f.add(path, value)
	default:
		f.add(path, fmt.Sprint(value))
	}
}

func (f *fields) add(path uint64, text string) {
	switch {
	case f.reading == exact:
	case text == "false":
		f.untrue = append(f.untrue, step(path, "true"))
		return
	case text == "" || text == "0":
		return
	case shortQuantity.MatchString(text):
		quantity := resource.MustParse(text)
		text = strconv.FormatInt(quantity.MilliValue(), 10)
	}
	f.sums = append(f.sums, step(path, text))
}

func (f *fields) sort() { slices.Sort(f.sums) }

// has needs the fields sorted.
func (f *fields) has(sum uint64) bool {
	_, found := slices.BinarySearch(f.sums, sum)
	return found
}

func (f *fields) count(sums []uint64) (found int) {
	for _, sum := range sums {
		if f.has(sum) {
			found++
		}
	}
	return found
}
