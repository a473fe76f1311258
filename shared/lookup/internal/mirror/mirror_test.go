package mirror

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/proptest"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestEntriesAgreeWithAMap(t *testing.T) {
	namespaces := []string{"a", "a-b", "b"}
	keys := rapid.SliceOfDistinct(rapid.Custom(func(t *rapid.T) storeclient.Key {
		return storeclient.Key{Namespace: rapid.SampledFrom(namespaces).Draw(t, "namespace"), Name: rapid.StringMatching("[a-f]").Draw(t, "name")}
	}), rapid.ID)
	proptest.Check(t, func(t *rapid.T) {
		var entries Entries[int]
		model, counted := map[storeclient.Key]int{}, 0
		for step := range 10 {
			update := storeclient.Update[*Entry[int]]{Deleted: keys.Draw(t, "deleted")}
			for _, key := range keys.Draw(t, "changed") {
				update.Changed = append(update.Changed, storeclient.Item[*Entry[int]]{Key: key, Value: &Entry[int]{Key: key, Value: step}})
				model[key] = step
			}
			maps.DeleteFunc(model, func(key storeclient.Key, _ int) bool { return slices.Contains(update.Deleted, key) })
			entries = entries.with(update, func(_ *Entry[int], sign int) { counted += sign })

			var listed []storeclient.Key
			for _, namespace := range namespaces {
				for _, entry := range entries.In(namespace) {
					listed = append(listed, entry.Key)
				}
			}
			if want := slices.SortedFunc(maps.Keys(model), compare); !slices.Equal(listed, want) || counted != len(want) {
				t.Fatalf("listed %v and counted %d, want %v", listed, counted, want)
			}
			for key, want := range model {
				if got, found := entries.Get(key); !found || got != want {
					t.Fatalf("%s is %d, %t; want %d", key, got, found, want)
				}
			}
		}
	})
}

func TestBudgetEvictsTheLargestAndFreesItsShare(t *testing.T) {
	budget := NewBudget(80, 100)
	var evicted []string
	open := func(name string) *account { return budget.open(func(string) { evicted = append(evicted, name) }) }
	large, small := open("large"), open("small")
	budget.settle(large, 70)
	// A new snapshot replaces what is held.
	budget.arrive(large, 70)
	budget.settle(small, 30)
	if evicted != nil {
		t.Fatalf("evicted %v within the budget", evicted)
	}
	budget.arrive(small, 31)
	budget.settle(large, 1000)
	budget.settle(small, 80)
	if !slices.Equal(evicted, []string{"large"}) || budget.used != 80 {
		t.Errorf("evicted %v, and %d bytes are in use", evicted, budget.used)
	}
}
