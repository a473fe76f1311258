package plaintext

import (
	"encoding/json"
	"strings"
	"testing"
)

// read returns the objects of a text as JSON, or its first problem.
func read(text string) string {
	documents, err := Parse([]byte(text))
	if err != nil {
		return err.Error()
	}
	var all []byte
	for _, document := range documents {
		object, err := Object(document)
		if err != nil {
			return err.Error()
		}
		encoded, _ := json.Marshal(object)
		all = append(all, encoded...)
	}
	return string(all)
}

func TestRead(t *testing.T) {
	const (
		secret = "{apiVersion: v1, kind: Secret, "
		named  = secret + "metadata: {name: a}"
		plain  = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"}}`
	)
	for _, c := range [][2]string{
		{"---\n---\n" + named + "}\n---\n", plain},
		{"{apiVersion: V1, kind: LIST, items: [" + named + "}, {apiVersion: v1, kind: list, items: [" + named + "}]}]}", plain + plain},
		{secret + "metadata: {name: a, uid: u, resourceVersion: '1', creationTimestamp: null}, status: {}}", plain},
		{named + `, data: {a: YQ==, b: "Y\ng=="}, stringData: {a: x}}`, `{"apiVersion":"v1","data":{"a":"eA==","b":"Yg=="},"kind":"Secret","metadata":{"name":"a"}}`},
		{"# nothing\n", "the plaintext holds no object"},
		{"{apiVersion: v1, kind: List, items: []}", "line 1 of the plaintext: a List has no items"},
		{named + "}\n---\n{apiVersion: v1, kind: List, item: [" + named + "}]}", "line 3 of the plaintext: a List has no items"},
		{"{apiVersion: v1, kind: List, items: [" + named + "},\n {kind: list, items: null}]}", "line 2 of the plaintext: a List has no items"},
		{strings.Repeat("apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", 2), "line 4 of the plaintext: " + errRepeatedKey.Error()},
		{named + ", stringData: {canary: a, 'canary': b}}", "line 1 of the plaintext: " + errRepeatedKey.Error()},
		{named + ", stringData: {n: a}}", "line 1 of the plaintext: " + errBooleanKey.Error()},
		{named + ", stringData: {<<: {'n': a}, 'n': b}}", `{"apiVersion":"v1","data":{"n":"Yg=="},"kind":"Secret","metadata":{"name":"a"}}`},
		{plain + "\n" + plain, plain + plain},
		{named + "}\n---\na: *canary", "the plaintext is not valid YAML or JSON at or after line 3"},
		{strings.Repeat("{apiVersion: v1, kind: list, items: [", 20) + named + "}" + strings.Repeat("]}", 20), "the plaintext is not valid YAML or JSON, or its Lists are nested too deeply"},
		{"[" + strings.Repeat("a,", maxMarks) + "]", ErrTooComplex.Error()},
		{secret + "metadata: {generateName: a}}", "apiVersion, kind and metadata.name are required"},
		{secret + "metadata: {name: ../a}}", "metadata.name is not a valid name"},
		{secret + "metadata: {name: a, namespace: a/b}}", "metadata.namespace is not a valid name"},
		{secret + "metadata: {name: a, namespace: 2024}}", "metadata.namespace is not a string; put it in quotes"},
		{secret + "metadata: {name: a, namespace: {}}}", "metadata.namespace is not a string; put it in quotes"},
		{"{apiVersion: v1, kind: secret, metadata: {name: a}}", "kind is not valid; mind its spelling and letter case"},
		{"{apiVersion: ../v1, kind: Secret, metadata: {name: a}}", "apiVersion is not valid"},
		{secret + "metadata: {name: a, labels: {deploy.razee.io/Reconcile: false}}}", "metadata.labels must map names to strings; put numbers and booleans in quotes"},
		{named + ", stringData: {pin: 0123}}", "stringData must map names to strings; put numbers and booleans in quotes"},
		{named + ", data: {a: canary}}", "a value in data is not base64; plain text belongs in stringData"},
	} {
		if got := read(c[0]); got != c[1] {
			t.Errorf("%.100s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}
