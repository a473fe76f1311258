// Package run carries out one attempt at a run of one policy, on the caller's goroutine.
//
// It holds one page of candidates at a time, and judges each just before it deletes it. An attempt keeps no
// position: one that is cut short is started again, and finds only what is left.
package run

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/services/cleanup/internal/deleter"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// A batch ends after this many deletions, or this long, whichever comes first.
	batchSize = 50
	batchTime = time.Second
)

var errOutdated = errors.New("the verdict has waited too long")

// Observer is told of each object that a run acts on.
type Observer interface {
	Deleted(*cleanupplan.Candidate)
	WouldDelete(*cleanupplan.Candidate)
	Undecided(c *cleanupplan.Candidate, reason string)
	Failed(*cleanupplan.Candidate, error)
}

// Job is what an attempt needs.
type Job struct {
	Deletion *policy.Deletion
	Listings []cleanupplan.Listing
	Selector *cleanupplan.Selector
	Cluster  cleanupplan.Scanner
	Deleter  *deleter.Deleter
	Observer Observer
	// Current says, from memory, why the job may be out of date. It is asked before each deletion.
	Current func() error
	// Confirm asks the API server the same. It is called before each batch.
	Confirm func(context.Context) error
	// DeletedBefore counts what earlier attempts at the same run deleted, which the cap covers too.
	DeletedBefore int
}

type runner struct {
	Job
	Tally
	// counted holds what passed the cap. It is nil without one.
	counted map[types.UID]struct{}

	confirmed time.Time
	inBatch   int
}

// Attempt goes on past objects and lists that fail. An error means that it was cut short.
func Attempt(ctx context.Context, job Job) (Tally, error) {
	earlier := Tally{Examined: job.DeletedBefore, Deleted: job.DeletedBefore}
	r := &runner{Job: job, Tally: earlier}
	if limit := job.Deletion.MaxDeletions; limit != nil {
		if within, err := r.count(ctx, *limit); !within {
			return r.Tally, err
		}
		r.Tally = earlier
	}
	err := r.each(ctx, func(listing cleanupplan.Listing, c *cleanupplan.Candidate) error {
		if _, found := r.counted[c.GetUID()]; r.counted != nil && !found {
			return nil
		}
		return r.remove(ctx, listing, c)
	}, true)
	return r.Tally, err
}

// count is the first pass under a cap. It remembers what it counted, so that the second cannot exceed it.
func (r *runner) count(ctx context.Context, limit int) (within bool, err error) {
	r.counted = map[types.UID]struct{}{}
	selected := r.DeletedBefore
	err = r.each(ctx, func(_ cleanupplan.Listing, c *cleanupplan.Candidate) error {
		selected++
		if selected <= limit {
			r.counted[c.GetUID()] = struct{}{}
		}
		return nil
	}, false)
	switch {
	case err != nil:
		return false, err
	case selected > limit:
		r.OverCap, r.Unfinished = selected, false
		r.Problems = []string{cleanupplan.OverCap(selected, limit)}
		return false, nil
	}
	// If a list or a lookup failed, the count may be too low, so nothing is deleted.
	return !r.Unfinished, nil
}

// each calls selected for every candidate that is to be deleted. An error from it ends the attempt.
func (r *runner) each(ctx context.Context, selected func(cleanupplan.Listing, *cleanupplan.Candidate) error, observed bool) error {
	for _, listing := range r.Listings {
		var stopErr error
		err := listing.Each(ctx, r.Cluster, r.Selector.MetadataOnly(), func(c *cleanupplan.Candidate) error {
			r.Examined++
			stopErr = ctx.Err()
			if stopErr == nil && r.judge(ctx, c, observed) {
				stopErr = selected(listing, c)
			}
			return stopErr
		})
		switch {
		case stopErr != nil:
			return stopErr
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.fail(fmt.Sprintf("listing %s", listing), err)
		}
	}
	return nil
}

func (r *runner) judge(ctx context.Context, c *cleanupplan.Candidate, observed bool) (selected bool) {
	verdict := r.Selector.Judge(ctx, c)
	switch verdict.Decision {
	case cleanupplan.Protected:
		r.Protected++
	case cleanupplan.Undecided:
		r.Undecided++
		r.quote(c.String() + ": " + verdict.Reason)
		if err := verdict.Unanswered; err != nil && !errors.Is(err, policy.ErrNotFound) && deleter.IsTransient(err) {
			r.Unfinished = true
		}
		if observed && ctx.Err() == nil {
			r.Observer.Undecided(c, verdict.Reason)
		}
	}
	return verdict.Decision == cleanupplan.Delete
}

func (r *runner) fail(doing string, err error) {
	r.Failed++
	r.quote(doing + ": " + err.Error())
	r.Unfinished = r.Unfinished || deleter.IsTransient(err)
}

// remove deletes an object that was just selected, or its later version if that is selected too.
func (r *runner) remove(ctx context.Context, listing cleanupplan.Listing, c *cleanupplan.Candidate) error {
	if r.Deletion.DryRun {
		r.Deleted++
		r.Observer.WouldDelete(c)
		return nil
	}
	err := r.delete(ctx, c)
	for try := 1; errors.Is(err, deleter.ErrChanged) && try < deleter.MaxTries; try++ {
		var now *cleanupplan.Candidate
		now, err = listing.Find(ctx, r.Cluster, r.Selector.MetadataOnly(), c.GetNamespace(), c.GetName())
		if err != nil {
			break
		}
		// A new object of the same name was not there when the run began, so it waits for the next run.
		if now == nil || now.GetUID() != c.GetUID() || !r.judge(ctx, now, true) {
			r.Changed++
			return nil
		}
		err = r.delete(ctx, now)
	}
	switch {
	case err == nil:
		r.Deleted++
		r.Observer.Deleted(c)
	case errors.Is(err, deleter.ErrGone):
	case errors.Is(err, errOutdated):
		r.Changed++
	case errors.Is(err, deleter.ErrHeldBack) || ctx.Err() != nil:
		return err
	default:
		r.fail("deleting "+c.String(), err)
		r.Observer.Failed(c, err)
	}
	return nil
}

func (r *runner) delete(ctx context.Context, c *cleanupplan.Candidate) error {
	judged := time.Now()
	return r.Deleter.Delete(ctx, c, r.Deletion.Propagation, func() error {
		r.inBatch++
		if r.inBatch >= batchSize || time.Since(r.confirmed) >= batchTime {
			r.confirmed, r.inBatch = time.Now(), 0
			if err := r.Confirm(ctx); err != nil {
				return err
			}
		}
		// Preconditions cover the object, but not the data that the policy looked up.
		if time.Since(judged) >= batchTime && !r.judge(ctx, c, true) {
			return errOutdated
		}
		return r.Current()
	})
}
