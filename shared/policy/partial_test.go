package policy

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
)

func updateOf(object string) string {
	return `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","kind":{"version":"v1","kind":"Pod"},` +
		`"resource":{"version":"v1","resource":"pods"},"operation":"UPDATE","object":` + object + `,"oldObject":{"read":1,"other":2},"dryRun":true}}`
}

func onlyRead(*Request) *jsontree.Selection {
	selection := new(jsontree.Selection)
	selection.Key("read").All()
	return selection
}

func TestAPartialReviewIsRefusedOrCompletedAsAWholeOne(t *testing.T) {
	text := updateOf(`{"read":[1],"other":{"a":[true,null,-1.5e2,"\n\u00e9"]}}`)
	for at := range len(text) {
		for _, damage := range []string{"", "\"", "\\", "{", "]", ",", "9", "e", "\x00", "\xff"} {
			body := []byte(text[:at] + damage + text[at+1:])
			want, wantErr := DecodeReview(body)
			got, err := DecodeReviewPartly(body, onlyRead)
			if fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("%s: got %v, want %v", body, err, wantErr)
			}
			if err != nil {
				continue
			}
			if got.Object["other"] != nil || got.OldObject["other"] != nil {
				t.Fatalf("%s: more was decoded than was selected", body)
			}
			clear(body) // The webhook reuses its buffer.
			got.Complete()
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
	}
}

func TestTheLargestPartialReviewCanBeCompleted(t *testing.T) {
	// Nothing takes more memory for its text than objects inside each other.
	const depth = 1000
	item := strings.Repeat(`{"":`, depth) + "0" + strings.Repeat("}", depth) + ","
	text := updateOf(`{"other":[` + strings.Repeat(item, maxPartialBytes/len(item)-1) + `0]}`)
	for size, isPartial := range map[int]bool{maxPartialBytes: true, maxPartialBytes + 1: false} {
		request, err := DecodeReviewPartly([]byte(text+strings.Repeat(" ", size-len(text))), onlyRead)
		if err != nil || (request.Partial != nil) != isPartial {
			t.Fatalf("%d bytes: %v, or partial is not %t", size, err, isPartial)
		}
		if request.Complete(); request.Object["other"] == nil {
			t.Errorf("%d bytes: the object is not whole", size)
		}
	}
}
