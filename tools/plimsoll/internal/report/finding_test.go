package report

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

func TestAFindingKeepsTheAuthorsWordsAndEscapesTheObjects(t *testing.T) {
	var out strings.Builder
	p := terminal.NewPrinter(&out, false)
	Finding(p, policy.Result{
		Policy: &policy.Info{Name: "p"}, Rule: &policy.Rule{Name: "tags"}, Outcome: policy.Fail, Actions: policy.Warn,
		Message: "validation failure: validation error: Pin\nthe tag. rule tags failed at path /image/ (the update adds a violation at app)",
		Detail: &policy.Detail{
			Mismatches: []policy.Mismatch{{Container: "app\x1b[2J", Field: "image", Wanted: "a value", Found: "nothing"}},
			NearMisses: []policy.NearMiss{{Exception: "shop/old", Reason: "does not match", Detail: "names wants [api], got web"}},
		},
	})
	const want = `  FAIL p/tags (the request gets a warning)
    Pin the tag. (the update adds a violation at app)
    container app\x1b[2J, image: wanted a value, found nothing
    the exception shop/old does not match: names wants [api], got web
`
	if err := p.Flush(); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, out.String())
	}
}
