// Package run carries out one sweep of one policy, on the caller's goroutine.
//
// It holds one page of candidates at a time, and judges each just before it deletes it. A sweep keeps no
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

// Observer is told of each object that a sweep acts on.
type Observer interface {
	Deleted(*cleanupplan.Candidate)
	WouldDelete(*cleanupplan.Candidate)
	Undecided(c *cleanupplan.Candidate, reason string)
	Failed(*cleanupplan.Candidate, error)
}

// Job is what a sweep needs.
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

type sweeper struct {
	Job
	Tally
	// counted holds what passed the cap. It is nil without one.
	counted map[types.UID]struct{}

	confirmed time.Time
	inBatch   int
}

// Sweep goes on past objects and lists that fail. An error means that it was cut short.
func Sweep(ctx context.Context, job Job) (Tally, error) {
	earlier := Tally{Examined: job.DeletedBefore, Deleted: job.DeletedBefore}
	s := &sweeper{Job: job, Tally: earlier}
	if limit := job.Deletion.MaxDeletions; limit != nil {
		if within, err := s.count(ctx, *limit); !within {
			return s.Tally, err
		}
		s.Tally = earlier
	}
	err := s.each(ctx, func(listing cleanupplan.Listing, c *cleanupplan.Candidate) error {
		if _, found := s.counted[c.GetUID()]; s.counted != nil && !found {
			return nil
		}
		return s.remove(ctx, listing, c)
	}, true)
	return s.Tally, err
}

// count is the first pass under a cap. It remembers what it counted, so that the second cannot exceed it.
func (s *sweeper) count(ctx context.Context, limit int) (within bool, err error) {
	s.counted = map[types.UID]struct{}{}
	selected := s.DeletedBefore
	err = s.each(ctx, func(_ cleanupplan.Listing, c *cleanupplan.Candidate) error {
		selected++
		if selected <= limit {
			s.counted[c.GetUID()] = struct{}{}
		}
		return nil
	}, false)
	switch {
	case err != nil:
		return false, err
	case selected > limit:
		s.OverCap, s.Unfinished = selected, false
		s.Problems = []string{cleanupplan.OverCap(selected, limit)}
		return false, nil
	}
	// A count with holes in it proves nothing.
	return !s.Unfinished, nil
}

// each calls selected for every candidate that is to be deleted. An error from it ends the sweep.
func (s *sweeper) each(ctx context.Context, selected func(cleanupplan.Listing, *cleanupplan.Candidate) error, observed bool) error {
	for _, listing := range s.Listings {
		var stop error
		err := listing.Each(ctx, s.Cluster, s.Selector.MetadataOnly(), func(c *cleanupplan.Candidate) error {
			s.Examined++
			stop = ctx.Err()
			if stop == nil && s.judge(ctx, c, observed) {
				stop = selected(listing, c)
			}
			return stop
		})
		switch {
		case stop != nil:
			return stop
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			s.fail(fmt.Sprintf("listing %s", listing), err)
		}
	}
	return nil
}

func (s *sweeper) judge(ctx context.Context, c *cleanupplan.Candidate, observed bool) (selected bool) {
	verdict := s.Selector.Judge(ctx, c)
	switch verdict.Decision {
	case cleanupplan.Protected:
		s.Protected++
	case cleanupplan.Undecided:
		s.Undecided++
		s.quote(c.String() + ": " + verdict.Reason)
		if err := verdict.Unanswered; err != nil && !errors.Is(err, policy.ErrNotFound) && deleter.IsPassing(err) {
			s.Unfinished = true
		}
		if observed && ctx.Err() == nil {
			s.Observer.Undecided(c, verdict.Reason)
		}
	}
	return verdict.Decision == cleanupplan.Delete
}

func (s *sweeper) fail(doing string, err error) {
	s.Failed++
	s.quote(doing + ": " + err.Error())
	s.Unfinished = s.Unfinished || deleter.IsPassing(err)
}

// remove deletes an object that was just selected, or its later version if that is selected too.
func (s *sweeper) remove(ctx context.Context, listing cleanupplan.Listing, c *cleanupplan.Candidate) error {
	if s.Deletion.DryRun {
		s.Deleted++
		s.Observer.WouldDelete(c)
		return nil
	}
	err := s.delete(ctx, c)
	for try := 1; errors.Is(err, deleter.ErrChanged) && try < deleter.MaxTries; try++ {
		var now *cleanupplan.Candidate
		if now, err = listing.Find(ctx, s.Cluster, s.Selector.MetadataOnly(), c.GetNamespace(), c.GetName()); err != nil {
			break
		}
		// A namesake was not there when the run began, and waits for the next.
		if now == nil || now.GetUID() != c.GetUID() || !s.judge(ctx, now, true) {
			s.Changed++
			return nil
		}
		err = s.delete(ctx, now)
	}
	switch {
	case err == nil:
		s.Deleted++
		s.Observer.Deleted(c)
	case errors.Is(err, deleter.ErrGone):
	case errors.Is(err, errOutdated):
		s.Changed++
	case errors.Is(err, deleter.ErrHeldBack) || ctx.Err() != nil:
		return err
	default:
		s.fail("deleting "+c.String(), err)
		s.Observer.Failed(c, err)
	}
	return nil
}

func (s *sweeper) delete(ctx context.Context, c *cleanupplan.Candidate) error {
	judged := time.Now()
	return s.Deleter.Delete(ctx, c, s.Deletion.Propagation, func() error {
		s.inBatch++
		if s.inBatch >= batchSize || time.Since(s.confirmed) >= batchTime {
			s.confirmed, s.inBatch = time.Now(), 0
			if err := s.Confirm(ctx); err != nil {
				return err
			}
		}
		// Preconditions cover the object, but not the data that the policy looked up.
		if time.Since(judged) >= batchTime && !s.judge(ctx, c, true) {
			return errOutdated
		}
		return s.Current()
	})
}
