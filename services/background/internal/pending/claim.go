package pending

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
)

// Claim is what the reviews say of one stored object.
type Claim struct {
	// Updates are in the order of their requests.
	Updates []objectscan.Update
	// IsNew is false if all of them have been written before.
	IsNew bool

	queue   *Queue
	reviews []*review
}

// Finish is called once the report has the updates.
func (c *Claim) Finish() {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	for _, r := range c.reviews {
		c.queue.finish(r, Reported)
	}
}

func (c *Claim) take(r *review) {
	c.reviews, c.IsNew = append(c.reviews, r), c.IsNew || r.isPending()
}

// Awaits reports whether a pending review may be about an object, of which only the metadata is needed.
func (q *Queue) Awaits(object *unstructured.Unstructured) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.concerning(object), (*review).isPending)
}

func (q *Queue) concerning(object *unstructured.Unstructured) (found []*review) {
	subject := Subject{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
	reviews := q.bySubject[subject]
	if object.GetGenerateName() != "" {
		subject.Name = ""
		reviews = slices.Concat(q.bySubject[subject], reviews)
	}
	if len(reviews) == 0 {
		return nil
	}
	// These are read once, since thousands of reviews may be asked.
	metadata := &metav1.ObjectMeta{UID: object.GetUID(), GenerateName: object.GetGenerateName(), CreationTimestamp: object.GetCreationTimestamp()}
	for _, r := range reviews {
		if admitted.Concerns(r.Review, metadata) {
			found = append(found, r)
		}
	}
	return found
}

// Claim finds the reviews whose requests have made an object what it is. For one that was of another API version,
// it calls convert, which returns nil if the object is gone.
func (q *Queue) Claim(object *unstructured.Unstructured, convert func(version string) (map[string]any, error)) (*Claim, error) {
	q.mu.Lock()
	reviews := q.concerning(object)
	q.mu.Unlock()
	claim := &Claim{queue: q}
	if len(reviews) == 0 {
		return claim, nil
	}
	versions := map[string]*admitted.Stored{object.GroupVersionKind().Version: {Object: object.Object}}
	for _, r := range reviews {
		if versions[r.GetVersion()] != nil {
			continue
		}
		converted, err := convert(r.GetVersion())
		if converted == nil {
			return claim, err
		}
		versions[r.GetVersion()] = &admitted.Stored{Object: converted}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	claim.takeCreation(object, slices.DeleteFunc(slices.Clone(reviews), func(r *review) bool { return r.GetUid() != "" }), versions)
	for _, r := range reviews {
		if r.GetUid() != "" {
			claim.takeIfStored(object, r, versions[r.GetVersion()])
		}
	}
	return claim, nil
}

func (c *Claim) takeIfStored(object *unstructured.Unstructured, r *review, stored *admitted.Stored) {
	if r.verdict == admitted.Undecided {
		r.verdict = stored.Judge(r.Review)
	}
	switch r.verdict {
	case admitted.NoEffect:
		c.queue.finish(r, NotStored)
	case admitted.TookEffect:
		c.take(r)
		for _, result := range r.GetResults() {
			if stored.Keeps(result) > 0 {
				c.Updates = append(c.Updates, admitted.UpdateOf(r.Review, result, object.GetName()))
			}
		}
	}
}

// candidate is one rule's result from a mutating webhook that may have seen an object's creation.
type candidate struct {
	review *review
	result *backgroundv1.Result
	// rank is higher for the likelier one.
	rank []float64
}

// takeCreation picks one result for each rule. There can be several: from a second call of the webhook, from a request that
// was refused and sent again, and from other objects with the same generateName.
func (c *Claim) takeCreation(object *unstructured.Unstructured, reviews []*review, versions map[string]*admitted.Stored) {
	uid, best := string(object.GetUID()), map[[3]string]candidate{}
	for _, r := range reviews {
		stored := versions[r.GetVersion()]
		fit := stored.Fit(r.Review)
		for _, result := range r.GetResults() {
			kept, changes := stored.Keeps(result), result.GetChange() != nil
			if kept == 0 || !changes && fit < admitted.LeastFit {
				continue
			}
			next := candidate{r, result, []float64{oneIf(changes) * kept, fit, oneIf(!result.GetKeepsPass()), oneIf(r.owner == uid), oneIf(r.owner == "")}}
			if rule := [3]string{result.GetSource(), result.GetPolicy(), result.GetRule()}; slices.Compare(next.rank, best[rule].rank) >= 0 {
				best[rule] = next
			}
		}
	}
	isChanged := false
	for _, winner := range best {
		c.Updates = append(c.Updates, admitted.UpdateOf(winner.review.Review, winner.result, object.GetName()))
		c.take(winner.review)
		winner.review.owner = cmp.Or(winner.review.owner, uid)
		isChanged = isChanged || winner.result.GetChange() != nil
	}
	for _, r := range reviews {
		// The rest may be another object's, unless they have this one's name or look like its second call.
		isIdle := !slices.ContainsFunc(r.GetResults(), func(result *backgroundv1.Result) bool { return !result.GetKeepsPass() })
		if r.GetName() != "" || isChanged && isIdle && r.isPending() && versions[r.GetVersion()].Fit(r.Review) == 1 {
			c.take(r)
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
