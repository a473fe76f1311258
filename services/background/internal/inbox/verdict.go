package inbox

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube/history"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxRivals bounds the reviews that are compared with one. With more, nobody can tell who made the change.
const maxRivals = 16

// Verdict is what the stored object says of a review.
type Verdict int

const (
	// Undecided means that the change has not been stored so far.
	Undecided Verdict = iota
	// Confirmed means that the review arrived first, and its change was then stored.
	Confirmed
	// Contested is Confirmed, except that a review by another user claims the same change.
	Contested
	// NoEffect means that the change will never be stored, or was stored before the review arrived.
	NoEffect
	// Unproven means that nobody could read the object when the review arrived, and that version is gone.
	Unproven
)

// Request is a review that admission has allowed. The exported fields do not change.
type Request struct {
	Key      forwarded.Key
	Review   []byte
	Rules    []*backgroundv1.Rule
	Received time.Time
	// From is the revision of the object that it starts from, or zero.
	From uint64

	operation   policy.Operation
	subresource string
	arrival     *backgroundv1.Arrival
	verdict     Verdict
	// checked is set once the stored object has been read for a verdict.
	checked bool
	// rivals start from the same version. Only one of them can have made the next.
	rivals        []rival
	tooManyRivals bool
	// covered are the rules that act on an earlier review of the same change.
	covered []*backgroundv1.Rule
	// stored is set if it is in the backlog, and crowding if it takes up scarce room there.
	stored, crowding bool
}

type rival struct {
	*Request

	earlier bool
}

func newRequest(message *backgroundv1.ForwardRequest, decoded *policy.Request) *Request {
	from, _ := strconv.ParseUint(jsonvalue.String(decoded.OldObject, "metadata", "resourceVersion"), 10, 64)
	return &Request{
		Key: forwarded.KeyOf(decoded), Review: message.GetReview(), Rules: message.GetRules(), Received: time.Now(), From: from,
		operation: decoded.Operation, subresource: decoded.Subresource, arrival: message.GetArrival(),
	}
}

// Decode returns a new copy, which the caller may modify.
func (r *Request) Decode() *policy.Request {
	// It was decoded on arrival.
	decoded, _ := policy.DecodeReview(r.Review)
	return decoded
}

// awaitsVerdict is true of a request with rules, whose arrival is proven and whose effect is not.
func (r *Request) awaitsVerdict() bool {
	return r.verdict == Undecided && len(r.Rules) > 0 && r.arrival.GetVerified()
}

func (in *Inbox) hasUndecided(object string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.byObject[object], func(r *Request) bool { return in.pending[r.Key] == r && r.verdict == Undecided })
}

// relate compares a new request with the others about its object. The old object of a later review shows what came of
// an earlier one, whose traces it may soon wipe out.
func (in *Inbox) relate(r *Request) {
	var next *Request
	for _, other := range in.byObject[r.Key.Object()] {
		otherIsOpen := in.pending[other.Key] == other
		switch {
		case other.From == r.From && (r.From != 0 || other.subresource == r.subresource):
			if len(r.Rules) > 0 {
				r.addRival(other, true)
			}
			if otherIsOpen {
				other.addRival(r, false)
			}
		case other.From < r.From && otherIsOpen && other.awaitsVerdict() && r.arrival.GetVerified():
			other.decide(r.Decode().OldObject)
		case other.From > r.From && other.arrival.GetVerified() && (next == nil || other.From < next.From):
			next = other
		}
	}
	if next != nil && r.awaitsVerdict() {
		r.decide(next.Decode().OldObject)
	}
}

func (r *Request) addRival(other *Request, earlier bool) {
	if len(r.rivals) < maxRivals {
		r.rivals = append(r.rivals, rival{other, earlier})
	} else if !reflect.DeepEqual(r.Decode().User, other.Decode().User) {
		r.tooManyRivals = true
	}
}

// decide takes the object as it was stored at some time after the review arrived.
func (r *Request) decide(stored map[string]any) {
	decoded := r.Decode()
	if !forwarded.TookEffect(decoded, stored) {
		if forwarded.IsOvertaken(decoded, stored) {
			r.verdict = NoEffect
		}
		return
	}
	r.verdict = Confirmed
	if r.tooManyRivals {
		r.verdict = Contested
	}
	for _, other := range r.rivals {
		claim := other.Decode()
		if other.verdict == NoEffect || !forwarded.TookEffect(claim, stored) {
			continue
		}
		if !reflect.DeepEqual(claim.User, decoded.User) {
			r.verdict = Contested
		}
		if other.earlier && other.operation == r.operation && other.subresource == r.subresource {
			r.covered = append(r.covered, other.Rules...)
		}
	}
}

// Judge reads what it takes to say whether a request has taken effect. Once that is decided, it stays so.
func (in *Inbox) Judge(ctx context.Context, r *Request) (Verdict, error) {
	if err := in.verify(ctx, r); err != nil {
		return Undecided, err
	}
	if verdict := in.verdictOf(r); verdict != Undecided {
		return verdict, nil
	}
	witness, stores := forwarded.Witness(r.Decode())
	var stored map[string]any
	if stores {
		var err error
		stored, err = history.Current(ctx, in.config.Cluster, witness)
		if err != nil {
			return Undecided, err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	r.checked = true
	switch {
	case !stores:
		r.verdict = Confirmed
	case r.verdict == Undecided:
		r.decide(stored)
	}
	return r.verdict, nil
}

func (in *Inbox) verdictOf(r *Request) Verdict {
	in.mu.Lock()
	defer in.mu.Unlock()
	return r.verdict
}

// verify checks in the API server's history that a review came before its change, if nobody could when it arrived.
func (in *Inbox) verify(ctx context.Context, r *Request) error {
	in.mu.Lock()
	arrival, verdict := r.arrival, r.verdict
	in.mu.Unlock()
	if arrival.GetVerified() || verdict != Undecided {
		return nil
	}
	decoded := r.Decode()
	witness, _ := forwarded.Witness(decoded)
	stored, err := history.At(ctx, in.config.Cluster, witness, arrival.GetRevision())
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case errors.Is(err, history.ErrGone):
		r.verdict = Unproven
	case err != nil:
		return err
	case forwarded.Precedes(decoded, stored):
		r.arrival = &backgroundv1.Arrival{Verified: true}
	default:
		r.verdict = NoEffect
	}
	return nil
}

// Covered returns the rules that act on an earlier review of the same change, and so must not act on this one.
func (in *Inbox) Covered(r *Request) []*backgroundv1.Rule {
	in.mu.Lock()
	defer in.mu.Unlock()
	return r.covered
}
