package reports

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Basis is on a report that has results which no scan can give, and is zero for any other. Only the report holds such results.
// While its Basis is what a scan arrives at, the report is current, and need not be read.
type Basis uint64

// Findings are all that decides a report's content, apart from the results that it holds or is given from elsewhere.
type Findings struct {
	Subject kube.ObjectRef
	Scanned []objectscan.Result
	// Unscanned describes the other rules that match the object.
	Unscanned []objectscan.Result
	Keep      []policy.Outcome
}

// Basis counts the report's digest too, because an annotation can outlive the content that it was written with.
func (f Findings) Basis(digest Digest) Basis {
	hash := sha256.New()
	// It is only strings and numbers, which can always be encoded.
	_ = json.NewEncoder(hash).Encode([]any{f, digest})
	return max(Basis(binary.BigEndian.Uint64(hash.Sum(nil))), 1)
}

// ResultsOf returns the results of a whole report.
func ResultsOf(item []byte) ([]objectscan.Result, error) {
	var report struct {
		Results []objectscan.Result `json:"results"`
	}
	err := json.Unmarshal(item, &report)
	return report.Results, err
}
