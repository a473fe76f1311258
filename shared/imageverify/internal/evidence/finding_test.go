package evidence

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
)

func TestStatementLimit(t *testing.T) {
	half := make(json.RawMessage, MaxStatementBytes/2+1)
	for extra, want := range []string{"", "over the limit of 10485760 bytes"} {
		finding := Each(t.Context(), []int{MaxStatementBytes / 2, MaxStatementBytes/2 + extra}, true, func(_ context.Context, size int) Finding {
			return Finding{Accepted: true, Statements: []json.RawMessage{half[:size]}}
		})
		if reason, err := finding.Conclude("web", "scan"); err != nil || (reason == "") != (want == "") || !strings.Contains(reason, want) {
			t.Errorf("with %d more: %q, %v", extra, reason, err)
		}
	}
}

func TestAPanicHidesNothing(t *testing.T) {
	finding := Each(t.Context(), []bool{false, true}, true, func(_ context.Context, good bool) Finding {
		if !good {
			panic("defect")
		}
		return Finding{Accepted: true}
	})
	if reason, err := finding.Conclude("web", "scan"); reason != "" || err != nil {
		t.Errorf("%q, %v", reason, err)
	}
}

func TestStatementsThatWereNotReachedAreAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	finding := Each(ctx, make([]int, 20), true, func(context.Context, int) Finding {
		cancel()
		return Finding{Accepted: true}
	})
	if reason, err := finding.Conclude("web", "scan"); err == nil {
		t.Errorf("the reason is %q", reason)
	}
}
