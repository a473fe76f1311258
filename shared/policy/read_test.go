package policy

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

// drawJSON writes a value for a type by its tags, so that a field that read leaves out is noticed.
func drawJSON(t *rapid.T, typ reflect.Type) string {
	if rapid.IntRange(0, 40).Draw(t, "odd") == 20 {
		return rapid.SampledFrom([]string{"null", "null", "null", "1", `"a"`, "true", "[]", "{}"}).Draw(t, "other")
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return drawJSON(t, typ.Elem())
	case reflect.Struct:
		members := []string{`"UID":[{"uid":"other"}]`}
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			members = append(members, `"`+name+`":`+drawJSON(t, field.Type))
		}
		members = rapid.Permutation(members).Draw(t, "order")
		return "{" + strings.Join(members[rapid.IntRange(0, 1).Draw(t, "left out"):], ",") + "}"
	case reflect.Map:
		return `{"key":` + drawJSON(t, typ.Elem()) + "}"
	case reflect.Slice:
		return "[" + strings.Join(slices.Repeat([]string{drawJSON(t, typ.Elem())}, rapid.IntRange(0, 2).Draw(t, "length")), ",") + "]"
	case reflect.Bool:
		return rapid.SampledFrom([]string{"true", "false"}).Draw(t, "bool")
	default:
		return `"` + rapid.StringMatching(`[a-z]{1,3}(\\n)?`).Draw(t, "text") + `"`
	}
}

func TestReadAgreesWithTheTags(t *testing.T) {
	valid := 0
	proptest.Check(t, func(t *rapid.T) {
		data := []byte(drawJSON(t, reflect.TypeFor[review]()))
		var got, want review
		reader := jsontree.NewReader(data)
		got.read(reader, everything)
		err, wantErr := reader.End(), json.UnmarshalCaseSensitivePreserveInts(data, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %+v (%v), want %+v (%v)", data, got.Request, err, want.Request, wantErr)
		}
		if err == nil && got.Request != nil {
			valid++
		}
	})
	if valid == 0 {
		t.Error("no valid review was drawn")
	}
}

func TestDecodingAllocatesOnlyForValues(t *testing.T) {
	const (
		container = `{"name":"app","image":"registry.example/app:1","securityContext":{"privileged":false}}`
		// Two for each map, and one for each string. The list and the rest of the review take twenty.
		ceiling = 10*6 + 20
	)
	body := []byte(strings.Replace(validReview, "9007199254740993", "["+strings.Repeat(container+",", 9)+container+"]", 1))
	if got := testing.AllocsPerRun(10, func() { _, _ = DecodeReview(body) }); got > ceiling {
		t.Errorf("%v allocations, want at most %d", got, ceiling)
	}
}
