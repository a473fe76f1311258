package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

func mustParse(t *testing.T, text string) []Document {
	t.Helper()
	documents, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return documents
}

// summary is each document's line and JSON.
func summary(documents []Document) string {
	var parts []string
	for _, d := range documents {
		parts = append(parts, fmt.Sprintf("%d:%s", d.Line, d.JSON))
	}
	return strings.Join(parts, " ")
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: café\n  namespace: ns\ndata:\n  text: |\n    a\n    ---\n"
		want  = `{"apiVersion":"v1","data":{"text":"a\n---\n"},"kind":"ConfigMap","metadata":{"name":"café","namespace":"ns"}}`
	)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":             clean,
		"CRLF":              "---\r\n" + crlf + "---\r\n",
		"CR, with comment":  "# header\r" + strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-8 mark":        "\ufeff" + clean,
		"joined with cat":   "# header\n\ufeff---\n" + clean,
		"UTF-16LE":          utf16(t, unicode.LittleEndian, crlf),
		"UTF-16BE":          utf16(t, unicode.BigEndian, clean),
		"empty documents":   "---\n---\n# only a comment\n--- # source: chart\n" + clean + "...\n---\nnull\n---",
		"directive":         "%YAML 1.1\n---\n" + clean,
		"on the marker":     "--- " + want,
		"merge key":         strings.Replace(clean, "  name: café", "  <<: {name: &n café, namespace: other}\n  name: *n", 1),
		"JSON with tabs":    strings.NewReplacer(",", ",\n\t", "{", "{\n\t", "é", `\u00e9`).Replace(want),
		"JSON, duplicates":  `{"kind": "Secret", ` + want[1:],
		"JSON and comments": "# a\n" + want + " # b\n",
		"List":              "kind: List\nitems:\n- " + want,
	} {
		documents := mustParse(t, text)
		if len(documents) != 1 || string(documents[0].JSON) != want {
			t.Errorf("%s: got %s", name, summary(documents))
		} else if d := documents[0]; d.File+d.APIVersion+d.Kind+d.Namespace+d.Name != "f.yamlv1ConfigMapnscafé" {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestDocumentsAndTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "",
		"# c\n\na: 1\n---\n\n- b\n...\ntext":   `3:{"a":1} 6:["b"] 8:"text"`,
		"---a: 1":                              `1:{"---a":1}`,
		"{\"a\": 1.0}\n\n{\"b\": \"\\/\"} [2]": `1:{"a":1} 3:{"b":"/"} 3:[2]`,
		"{a: 1}\n---\n[b]":                     `1:{"a":1} 3:["b"]`,
		"kind: List":                           "",
		"kind: PodList\nitems: []":             "",
		"kind: AllowList\nspec: 1":             `1:{"kind":"AllowList","spec":1}`,
		"kind: Basket\nitems: [1]":             `1:{"items":[1],"kind":"Basket"}`,
		"apiVersion: v1\nitems:\n- a: &x 1\n\n- b: *x\nkind: PodList":      `3:{"a":1,"apiVersion":"v1","kind":"Pod"} 5:{"apiVersion":"v1","b":1,"kind":"Pod"}`,
		"kind: List\nitems:\n- kind: List\n  items:\n  - a: 1\n- b: 2":     `5:{"a":1} 6:{"b":2}`,
		"{\"kind\": \"List\", \"items\": [\n\t{\"a\": 1},\n\t{\"a\": 1}]}": `2:{"a":1} 3:{"a":1}`,
	} {
		if got := summary(mustParse(t, text)); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestErrorsNameTheLineInTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: c: d":                  "f.yaml:4: mapping values are not allowed in this context",
		"\ufeff\ufeff@a":                 "f.yaml:3: yaml: found character that cannot start any token",
		"a: b: c":                        "f.yaml:3: mapping values are not allowed in this context",
		"a:\n  b: 1\n c: 2\nd: 3":        "f.yaml:4: did not find expected key",
		"a:\n\tb: 1":                     "f.yaml:4: found character that cannot start any token; line 4 has \"\\t\"",
		"  a: 1\nb: 2":                   "f.yaml:3: did not find expected <document start>",
		"a: 1\nb: {{ request.name }}":    "f.yaml:4: a key is a map or a list; a value that starts with {{ needs quotes",
		"kind:\u00a0Pod\nb: 1":           "f.yaml:4: mapping values are not allowed in this context; line 3 has \"\\u00a0\"",
		"a:\n\u00a0b: 1":                 "f.yaml:4: \u00a0b: a no-break space (U+00A0) stands where YAML needs a plain space",
		"```yaml\na: 1\n```":             "f.yaml:3: found character that cannot start any token; line 3 has \"```\"",
		"a: 1\n```":                      "f.yaml:4: found character that cannot start any token; line 4 has \"```\"",
		"a: 1\nb: *x":                    "f.yaml:3: yaml: unknown anchor 'x' referenced",
		"a: 1\nb: caf\xe9 noir":          "f.yaml:3: yaml: invalid trailing UTF-8 octet",
		"a:\n- b: .inf":                  "f.yaml:4: a[0].b: JSON has no number +Inf",
		"a:\n  1: x\n  '1': y":           "f.yaml:3: a: the key 1 is there both with and without quotes",
		"a: {~: x}":                      "f.yaml:3: a: a key must be a string, a number or a boolean",
		"kind: List\nitems: {}":          "f.yaml:4: items: a List needs a list here",
		"{\n\"a\": \"1\"\n\"b\": 2\n}":   `f.yaml:5: invalid character '"' after object key:value pair`,
		"a: " + strings.Repeat("[", 2e4): "f.yaml:3: exceeded max depth of 10000",
		strings.Repeat("{kind: List, items: [", 9) + strings.Repeat("]}", 9): "f.yaml:3: more than 8 Lists are nested",
	} {
		documents, err := Parse("f.yaml", []byte("first\n---\n"+text+"\n---\nlast\n"))
		if _, ok := errors.AsType[*Error](err); !ok || err.Error() != want {
			t.Errorf("%.50q:\ngot  %v\nwant %s", text, err, want)
		}
		if len(documents) != 2 || string(documents[1].JSON) != `"last"` {
			t.Errorf("%.50q: the good documents are %s", text, summary(documents))
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	repeated := func(size, times int) string {
		return "- &s " + strings.Repeat("x", size) + strings.Repeat("\n- *s", times) + "\n---\n"
	}
	for name, tt := range map[string]struct{ text, want string }{
		"nested aliases":   {laughs, "excessive aliasing"},
		"a long string":    {repeated(1<<20, 5000), errExpands.Error()},
		"across documents": {strings.Repeat(repeated(1<<16, 100), 10), errExpands.Error()},
	} {
		if _, err := Parse("f.yaml", []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := Parse("f.yaml", make([]byte, maxFileBytes+1)); !errors.Is(err, errTooLarge) {
		t.Errorf("a large file: got %v", err)
	}
}

func randomYAML(r *rand.Rand, indent string) string {
	scalars := []string{
		"yes", "No", "on", "~", "", "010", "0x1f", "1_000", "1.0", "1e3", "-.5", "1e21", "0.0000001", "12:30", "2030-01-02", "18446744073709551615",
		"99999999999999999999", "'1'", `"\u00e9<\t"`, "a # b", "!!str 1", "!!binary /w==", "!!timestamp 2030-01-02", "[]", "{a: [n]}",
		"|\n" + indent + "  ---\n", ">-\n" + indent + "  a\n" + indent + "  b",
	}
	keys := []string{"a", "b", "yes", "7", "1.5", "'x y'", "a.b/c"}
	var out strings.Builder
	isList := r.IntN(3) == 0
	for range 1 + r.IntN(4) {
		start := keys[r.IntN(len(keys))] + ":"
		if isList {
			start = "-"
		}
		if len(indent) < 6 && r.IntN(3) == 0 {
			out.WriteString(indent + start + "\n" + randomYAML(r, indent+"  "))
		} else {
			out.WriteString(indent + start + " " + scalars[r.IntN(len(scalars))] + "\n")
		}
	}
	return out.String()
}

func exactValue(t *testing.T, encoded []byte) any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(string(encoded)))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", encoded, err)
	}
	return value
}

func TestValuesAgreeWithKubectlsLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		text := randomYAML(r, "")
		want, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		documents := mustParse(t, text+"---\n"+string(want))
		if len(documents) != 2 {
			t.Fatalf("%s: got %s", text, summary(documents))
		}
		for _, d := range documents {
			if diff := cmp.Diff(exactValue(t, want), exactValue(t, d.JSON)); diff != "" {
				t.Fatalf("%s\n%s", d.Source, diff)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x {b: 1}\nc:\n  <<: *x\n--- # c\n- 1\n...\n", "c.b")
	f.Add("kind: List\nitems: &i\n- a: [1]\n- {kind: List, items: [{a: é}, b]}\nz: *i", "a[0]")
	f.Add(`{"kind":"AList","items":[{"a":1},null]} {}`, `["a"]`)
	f.Fuzz(func(t *testing.T, text, path string) {
		documents, err := Parse("f", []byte(text))
		if located, ok := errors.AsType[*Error](err); err != nil && (!ok || located.Line < 1) {
			t.Errorf("an error without a line: %v", err)
		}
		for _, d := range documents {
			if !json.Valid(d.JSON) || d.Line < 1 || d.LineOf(path) < d.Line {
				t.Errorf("got %s at line %d, and the field at %d", d.JSON, d.Line, d.LineOf(path))
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := []byte(strings.Repeat("---\n"+policyText, 10))
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Parse("f.yaml", text); err != nil {
			b.Fatal(err)
		}
	}
}
