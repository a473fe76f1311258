package policy

import "github.com/plimsoll-io/plimsoll/shared/jsontree"

// maxPartialBytes is so small that the whole of any such body is within jsontree.MaxBytes.
const maxPartialBytes = 1 << 20

// Partial describes a request whose objects were not decoded in full. The copies of a Request share it.
type Partial struct {
	// Selection is what the objects have.
	Selection *jsontree.Selection
	// Missed is set by an evaluation that needed more, whose results must then be thrown away.
	Missed bool
	body   string
}

// DecodeReviewPartly is DecodeReview for the part of the objects that choose returns, which is nil for all of them.
// It refuses the same bodies. choose is given the fields that come before the objects, and must not keep them.
// A body may change those fields later on, so whoever relies on the selection must check it against the final request.
func DecodeReviewPartly(body []byte, choose func(*Request) *jsontree.Selection) (*Request, error) {
	if len(body) > maxPartialBytes {
		return DecodeReview(body)
	}
	var r review
	reader, isChosen := jsontree.NewReader(body), false
	request, partial := new(Request), &Partial{body: reader.Source()}
	r.read(reader, func(in *reviewRequest) *jsontree.Selection {
		if !isChosen {
			in.copyTo(request)
			partial.Selection, isChosen = choose(request), true
		}
		return partial.Selection
	})
	if reader.End() != nil || r.check() != nil {
		return DecodeReview(body) // It names the fault.
	}
	r.Request.copyTo(request)
	if partial.Selection != nil {
		request.Partial = partial
	}
	return request, nil
}

// Complete gives a partial request its whole objects. Call it before anything reads them that is not in the selection.
func (r *Request) Complete() {
	if r.Partial == nil {
		return
	}
	whole, err := DecodeReview([]byte(r.Partial.body))
	if err != nil {
		panic("a review that was checked cannot be decoded: " + err.Error())
	}
	r.Object, r.OldObject, r.Partial = whole.Object, whole.OldObject, nil
}

// Miss is for an evaluation that is about to read more of the objects than it has declared. It reports whether they
// are partial. If so, the evaluation may end with any result, and is repeated on the whole objects.
func (r *Request) Miss() bool {
	if r.Partial != nil {
		r.Partial.Missed = true
	}
	return r.Partial != nil
}
