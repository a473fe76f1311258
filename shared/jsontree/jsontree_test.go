package jsontree

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

func decode(text string) (any, error) {
	data := []byte(text)
	r := NewReader(data)
	value := r.Value()
	err := r.End()
	clear(data) // The value must not refer to it.
	return value, err
}

func compareWithLibrary(t rapid.TB, text string) {
	var want any
	wantErr := json.UnmarshalCaseSensitivePreserveInts([]byte(text), &want)
	got, err := decode(text)
	if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
		t.Fatalf("%.300q: got %#v (%v), and the library %#v (%v)", text, got, err, want, wantErr)
	}
	skipper := NewReader([]byte(text))
	skipper.Skip()
	if skipErr := skipper.End(); fmt.Sprint(skipErr) != fmt.Sprint(err) {
		t.Fatalf("%.300q: skipping gives %v, and decoding %v", text, skipErr, err)
	}
}

func texts() []string {
	return []string{
		`""`, `"a"`, `"b"`, `"\u0061"`, `"\"\\\/\b\f\n\r\t"`, `"\\"`, `"é日本"`, `"\ud83d\ude00"`, `"\ud83d"`, "\"\xff\xc3\"", "\"\x7f\"",
		`"` + strings.Repeat("w", windowBytes-9) + `"`, `"` + strings.Repeat("x", windowBytes+1) + `"`,
	}
}

func scalars() []string {
	return append(texts(), "null", "true", "false", "0", "-0", "-12", "1.0", "-0.5", "1e3", "1E-2", "2.5e+3",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "1e-999")
}

// documents are valid JSON as text, so that they have white space, escapes and repeated names.
func documents(depth int) *rapid.Generator[string] {
	scalar := rapid.SampledFrom(scalars())
	if depth == 0 {
		return scalar
	}
	inner, space := documents(depth-1), rapid.SampledFrom([]string{"", "", " ", "\r\n\t"})
	names := rapid.OneOf(rapid.SampledFrom(texts()), rapid.Map(rapid.StringMatching("[a-z]{2}"), strconv.Quote))
	return rapid.OneOf(scalar, rapid.Custom(func(t *rapid.T) string {
		items := make([]string, rapid.SampledFrom([]int{0, 1, 2, 3, 8, 9, 15, 16, 17, 20}).Draw(t, "length"))
		gap, isObject := space.Draw(t, "space"), rapid.Bool().Draw(t, "object")
		for i := range items {
			items[i] = gap + inner.Draw(t, "item") + gap
			if isObject {
				items[i] = gap + names.Draw(t, "name") + gap + ":" + items[i]
			}
		}
		if isObject {
			return "{" + strings.Join(items, ",") + gap + "}"
		}
		return "[" + strings.Join(items, ",") + gap + "]"
	}))
}

func TestAgreesWithTheLibrary(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		text := documents(2).Draw(t, "document")
		if _, err := decode(text); err != nil {
			t.Fatal(err)
		}
		compareWithLibrary(t, text)
	})
}

func TestAgreesWithTheLibraryOnEveryDamagedByte(t *testing.T) {
	const text = ` {"a":[1,-0.5e+2,true,false,null,{}],"b\n":{"c":"é\u00e9","d":[]},"a long name":"and a longer value"} `
	for at := range len(text) {
		compareWithLibrary(t, text[:at])
		compareWithLibrary(t, text[:at]+text[at+1:])
		for c := range 256 {
			damage := string([]byte{byte(c)})
			compareWithLibrary(t, text[:at]+damage+text[at:])
			compareWithLibrary(t, text[:at]+damage+text[at+1:])
		}
	}
}

func FuzzAgreesWithTheLibrary(f *testing.F) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, seed := range append(scalars(), `{"a":[1,{"b":null}],"a":2}`, "1e999", "01", nested(maxDepth), nested(maxDepth+1)) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { compareWithLibrary(t, text) })
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1`:                        "unexpected end of JSON input",
		`{"a":1,}`:                      "invalid character '}' at byte 7; expected a name in quotes",
		`[1 2]`:                         "invalid character '2' at byte 3; expected a comma or ]",
		`{} {}`:                         "invalid character '{' at byte 3; expected nothing more",
		`a: 1`:                          "invalid character 'a' at byte 0; expected a value",
		`["\q"]`:                        "in the string at byte 1: invalid character 'q' in string escape code",
		`[1e999]`:                       "the number 1e999 at byte 1 is out of range",
		strings.Repeat("[", maxDepth+1): "it is nested more than the limit of 10000 deep",
	} {
		if _, err := decode(text); err == nil || err.Error() != want {
			t.Errorf("%.20s: got %v, want %s", text, err, want)
		}
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWhatIsCountedCoversWhatIsHeld(t *testing.T) {
	wide := func(members int) string {
		var text strings.Builder
		for i := range members {
			text.WriteString(`,"` + strconv.Itoa(i) + `":null`)
		}
		return "{" + text.String()[1:] + "}"
	}
	for _, item := range []string{"1000", `"a"`, `"\n"`, "[]", "[[[1]]]", "{}", wide(1), wide(9), wide(15), wide(17), wide(29), wide(450)} {
		data := []byte("[" + strings.Repeat(item+",", 200_000/len(item)) + item + "]")
		before, r := liveBytes(), NewReader(data)
		value := r.Value()
		if held := liveBytes() - before; r.End() != nil || r.spent < held*9/10 || r.spent > held*3 {
			t.Errorf("a list of %.20s holds %d bytes, and %d were counted (%v)", item, held, r.spent, r.End())
		}
		runtime.KeepAlive(value)
	}
}

func TestTooManyValuesAreRefused(t *testing.T) {
	if _, err := decode("[" + strings.Repeat(`{"":0},`, MaxBytes/smallObjectBytes) + "0]"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestTheBoundMayBePassedAtAnyByte(t *testing.T) {
	text := []byte(`{"a":["b","\n",1,-2.5,true,null,[],{},{"c":["d"]}],"\t":{` + strings.Repeat(`"e":"f",`, 20) + `"g":0}}`)
	whole := NewReader(text)
	whole.Value()
	for room := range whole.spent {
		r := NewReader(text)
		r.spent = MaxBytes - room
		r.Value()
		if !errors.Is(r.End(), ErrTooLarge) {
			t.Fatalf("with room for %d of %d bytes: %v", room, whole.spent, r.End())
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	const container = `{"name":"app","image":"registry.example/shop/app:1.2.3","ports":[{"containerPort":8080,"protocol":"TCP"}],` +
		`"env":[{"name":"MODE","value":"production"}],"resources":{"limits":{"cpu":"500m","memory":"128Mi"}},"securityContext":{"privileged":false}}`
	data := []byte(`{"kind":"Pod","metadata":{"name":"web","labels":{"app":"web"}},"spec":{"containers":[` + strings.Repeat(container+",", 9) + container + `]}}`)
	b.Run("ours", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			r := NewReader(data)
			r.Value()
			if err := r.End(); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("library", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := json.UnmarshalCaseSensitivePreserveInts(data, new(any)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
