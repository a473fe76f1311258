package admitted

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/sensitive"
)

const (
	// StoreTime is how long after a review its request may still be stored. The API server gives up before that.
	StoreTime = 40 * time.Second
	// clockSkew is allowed between admission and the API server.
	clockSkew = 10 * time.Second
)

// Concerns reports whether a review may be about an object of its kind, namespace and name or generateName.
func Concerns(review *backgroundv1.Review, object metav1.Object) bool {
	if review.GetUid() != "" {
		return review.GetUid() == string(object.GetUID())
	}
	later := object.GetCreationTimestamp().Sub(time.Unix(0, review.GetTime()))
	return later > -clockSkew && later < StoreTime+clockSkew && (review.GetName() != "" || review.GetGenerateName() == object.GetGenerateName())
}

// Verdict says whether a request was stored.
type Verdict int

// The verdicts. Only Undecided can change.
const (
	Undecided Verdict = iota
	TookEffect
	NoEffect
)

// Stored is one version of an object, to compare reviews with. It is not safe for concurrent use.
type Stored struct {
	Object map[string]any
	fields [lenient + 1]*fields
}

func (s *Stored) read(r reading) *fields {
	if s.fields[r] == nil {
		object := s.Object
		if sensitive.IsKind((&unstructured.Unstructured{Object: object}).GroupVersionKind().GroupKind()) {
			object = masked(object)
		}
		s.fields[r] = &fields{reading: r}
		s.fields[r].collect(0, r.content(object))
		s.fields[r].sort()
	}
	return s.fields[r]
}

// Judge is for a review that has the object's UID.
func (s *Stored) Judge(review *backgroundv1.Review) Verdict {
	from, now := review.GetResourceVersion(), jsonvalue.String(s.Object, "metadata", "resourceVersion")
	switch {
	case from == "":
		return TookEffect
	case from == now || Revision(now) < Revision(from):
		return Undecided
	}
	// The version that the update starts from has been replaced. To try again, the API server would send another review.
	if fit := s.Fit(review); fit == 1 || review.GetStage() == backgroundv1.Stage_STAGE_MUTATION && fit >= LeastFit {
		return TookEffect
	}
	return NoEffect
}

// Revision puts the resourceVersions of one object in order. It is zero for one that is not a number.
func Revision(resourceVersion string) uint64 {
	revision, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return revision
}

// LeastFit is the share of a mutated object that later mutations are taken to leave as it is.
const LeastFit = 0.5

// Fit returns the share of a review's evidence that is true of the object.
func (s *Stored) Fit(review *backgroundv1.Review) float64 {
	evidence := review.GetEvidence()
	if isEmpty(evidence) {
		return 1
	}
	f, present, absent := s.read(readingAt(review.GetStage())), evidence.GetPresent(), evidence.GetAbsent()
	return float64(f.count(present)+len(absent)-f.count(absent)) / float64(len(present)+len(absent))
}

// Keeps returns the share of a mutation's change that the object has. It is 1 for a result that changed nothing.
func (s *Stored) Keeps(result *backgroundv1.Result) float64 {
	switch change := result.GetChange(); {
	case len(change.GetPresent()) > 0:
		return float64(s.read(lenient).count(change.GetPresent())) / float64(len(change.GetPresent()))
	case len(change.GetAbsent()) > 0:
		return 1 - float64(s.read(lenient).count(change.GetAbsent()))/float64(len(change.GetAbsent()))
	}
	return 1
}
