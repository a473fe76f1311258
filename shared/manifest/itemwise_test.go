package manifest

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestItemwiseAgreesWithWhole(t *testing.T) {
	const block = "apiVersion: v1\nitems:\n- kind: Pod\n  metadata:\n    name: a\n# A comment.\n\n- data:\n    text: |\n      - one\n  on: 010\n- kind: List\n  items:\n  - a: b\nkind: PodList\nmetadata: {}\n"
	const flow = "{\n\"apiVersion\": \"v1\",\n\"items\": [\n{\"kind\": \"Pod\"},\n{\n\"n\": 1.0\n}, {\"kind\": \"List\", \"items\": [{}]}\n],\n\"kind\": \"PodList\"\n}\n"
	stray := []string{"- a: \"b\n", "  c\"\n", "z: '\n", "'\n", "items:\n", "- &x {a: b}\n", "- *x\n", "y: *x\n", "-\n", "- 3\n", "- [\n", "]\n", " odd: 1\n", "\t\n", "- a: .inf\n", "\"items\": [],\n", "{},\n", "}\n"}
	random := rand.New(rand.NewPCG(1, 2))
	for _, clean := range []string{block, strings.ReplaceAll(block, "\n", "\r\n"), flow} {
		for round := range 1000 {
			lines := slices.Collect(strings.Lines(clean))
			for range min(round, 1+round%3) {
				lines = slices.Insert(lines, random.IntN(len(lines)+1), stray[random.IntN(len(stray))])
			}
			s := span{[]byte(strings.Join(lines, "")), 5}
			itemwise, whole := parser{bytesLeft: 1 << 20}, parser{bytesLeft: 1 << 20}
			if !itemwise.parseItemwise(s) {
				if round == 0 || len(itemwise.documents) > 0 {
					t.Fatalf("%q was not read itemwise, or only in part", s.text)
				}
				continue
			}
			whole.parse(s)
			if diff := cmp.Diff(whole.documents, itemwise.documents); diff != "" || whole.err != nil {
				t.Fatalf("%q: %v (-whole +itemwise):\n%s", s.text, whole.err, diff)
			}
		}
	}
}
