package patch

import (
	"hash/fnv"
	"io"
	"slices"
	"sort"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// pair is an element's index in two versions of a list.
type pair struct{ before, after int }

// align finds elements that stay, in order, in O(n log n). A wrong pair makes a patch longer,
// never incorrect.
func align(before, after []any) []pair {
	shorter := min(len(before), len(after))
	pairs := make([]pair, 0, shorter+1)
	head, tail := 0, 0
	if len(before) == 1 && len(after) == 1 {
		return pairs // spares nested lists a comparison at every level
	}
	for ; head < shorter && Equal(before[head], after[head]); head++ {
		pairs = append(pairs, pair{head, head})
	}
	for head+tail < shorter && Equal(before[len(before)-1-tail], after[len(after)-1-tail]) {
		tail++
	}
	if oldRest, newRest := before[head:len(before)-tail], after[head:len(after)-tail]; len(oldRest)*len(newRest) > 1 {
		for _, p := range longestIncreasing(candidates(oldRest, newRest)) {
			pairs = append(pairs, pair{head + p.before, head + p.after})
		}
	}
	for ; tail > 0; tail-- {
		pairs = append(pairs, pair{len(before) - tail, len(after) - tail})
	}
	return pairs
}

// candidates pairs the nth element that has some name or content with the nth on the other side.
func candidates(before, after []any) []pair {
	places := make(map[uint64][]int, len(before))
	for i, element := range before {
		mark := identityHash(element)
		places[mark] = append(places[mark], i)
	}
	var pairs []pair
	for j, element := range after {
		if mark := identityHash(element); len(places[mark]) > 0 {
			pairs = append(pairs, pair{places[mark][0], j})
			places[mark] = places[mark][1:]
		}
	}
	return pairs
}

// longestIncreasing keeps the most pairs that are in the same order on both sides.
func longestIncreasing(pairs []pair) []pair {
	// ends[n] ends the run of n+1 pairs that leaves the most room; previous links a run backwards.
	var ends []int
	previous := make([]int, len(pairs))
	for i, p := range pairs {
		n := sort.Search(len(ends), func(n int) bool { return pairs[ends[n]].before > p.before })
		if n > 0 {
			previous[i] = ends[n-1]
		}
		if n == len(ends) {
			ends = append(ends, i)
		}
		ends[n] = i
	}
	if len(ends) == 0 {
		return nil
	}
	run := make([]pair, 0, len(ends))
	for i := ends[len(ends)-1]; len(run) < len(ends); i = previous[i] {
		run = append(run, pairs[i])
	}
	slices.Reverse(run)
	return run
}

func nameOf(element any) string { return jsonvalue.String(element, "name") }

func identityHash(element any) uint64 {
	if name := nameOf(element); name != "" {
		return fingerprint(name)
	}
	return fingerprint(element)
}

// fingerprint is the same for equal values, on every run.
func fingerprint(value any) uint64 {
	const multiplier = 0x9e3779b97f4a7c15
	var sum uint64
	switch v := value.(type) {
	case map[string]any:
		for key, element := range v {
			sum += (fingerprint(key) | 1) * fingerprint(element)
		}
	case []any:
		for _, element := range v {
			sum = (sum + fingerprint(element)) * multiplier
		}
	default:
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, jsonops.ScalarText(v)) // a hash never fails
		sum = hash.Sum64()
	}
	return sum
}
