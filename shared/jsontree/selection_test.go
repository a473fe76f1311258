package jsontree

import (
	"reflect"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

func TestSelectedObject(t *testing.T) {
	const text = `{"a":{"b":1,"c":[2]},"l":[{"b":1,"c":2},[{"c":3}],4,null],"\u0073":"x","s":"y"}`
	for want, build := range map[string]func(*Selection){
		`{}`:                          func(s *Selection) { s.Key("absent", "b") },
		`{"a":{},"s":"y"}`:            func(s *Selection) { s.Key("a"); s.Key("s", "b") },
		`{"a":{"c":[2]}}`:             func(s *Selection) { s.Key("a", "c").All() },
		`{"l":[{"b":1},[{}],4,null]}`: func(s *Selection) { s.Key("l", "b") },
		`{"a":{"b":1}}`:               func(s *Selection) { s.Key("a").AllBut("c") },
		`{"a":{"b":1,"c":[2]}}`:       func(s *Selection) { s.Key("a", "c"); s.Key("a").AllBut("c") },
		`{"a":{"c":[2],"b":1}}`:       func(s *Selection) { s.Key("a").AllBut("c"); s.Key("a", "c") },
		`{"a":{"b":1,"c":[2]},"l":[{},[{}],4,null]}`: func(s *Selection) { s.Key("a").AllOfObject(); s.Key("l").AllOfObject() },
		text: func(s *Selection) {
			for i := range maxSelectedMembers + 1 {
				s.Key(strconv.Itoa(i))
			}
		},
	} {
		var selection Selection
		build(&selection)
		r := NewReader([]byte(text))
		got := r.SelectedObject(&selection)
		if wanted, _ := decode(want); r.End() != nil || !reflect.DeepEqual(got, wanted) {
			t.Errorf("got %v (%v), want %s", got, r.End(), want)
		}
	}
}

// pruned applies a selection to a value that is decoded in full.
func pruned(value any, s *Selection) any {
	switch v := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for name, item := range v {
			if s.whole {
				kept[name] = item
			} else if member := s.member(name); member != nil {
				kept[name] = pruned(item, member)
			}
		}
		return kept
	case []any:
		items := []any{}
		for _, item := range v {
			items = append(items, pruned(item, s))
		}
		return items
	}
	return value
}

func TestSelectingAgreesWithPruning(t *testing.T) {
	paths := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "é日本"}), 0, 2), 1, 4)
	proptest.Check(t, func(t *rapid.T) {
		var selection Selection
		for _, path := range paths.Draw(t, "paths") {
			if end := selection.Key("root").Key(path...); len(path) > 0 && rapid.Bool().Draw(t, "all") {
				end.All()
			}
		}
		text := `{"root":` + documents(2).Draw(t, "document") + `}`
		whole, _ := decode(text)
		r := NewReader([]byte(text))
		if source := r.Source(); source != text {
			t.Fatalf("the source is %q", source)
		}
		if got, want := r.SelectedObject(&selection), pruned(whole, &selection); r.End() != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v (%v), want %v", got, r.End(), want)
		}
	})
}
